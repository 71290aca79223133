"""Runs that earlier releases wrote. Those in 0.1.0 were stopped midway, and expected.json has how it finished them."""

import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from nerfstudio.utils.eval_utils import eval_setup

from splatbase.host.settings import leaves
from splatbase.host.stored import open_run, read_config
from tests.runs import ns_train, train

STORED = Path(__file__).parents[1] / "stored"
RUNS = [path.parent.relative_to(STORED).as_posix() for path in sorted(STORED.rglob("config.yml"))]
RELEASED = [run for run in RUNS if (STORED / run / "expected.json").exists()]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_with_its_scores_and_can_be_made_longer(name, stored, tmp_path):
    run = stored / name
    if name in RELEASED:
        expected = json.loads((run / "expected.json").read_text())["stopped"]
    else:
        expected = json.loads((run / "history.json").read_text())[-1]
    config, pipeline, _, step = eval_setup(run / "config.yml")
    for opened in (pipeline, open_run(run / "config.yml")[1]):
        assert opened.scores()["psnr"] == pytest.approx(expected["psnr"], abs=0.005)
    assert train(config.method_name, stored / "photos", tmp_path, step + 4, load_dir=run).steps_done == step + 4


@pytest.mark.parametrize("name", RELEASED)
def test_a_stopped_run_ends_as_its_release_would_have_ended_it(name, stored):
    run = stored / name
    before = read_config(run / "config.yml")
    ns_train(before.method_name, "--load-config", run / "config.yml")
    config, pipeline, _, step = eval_setup(run / "config.yml")
    expected = json.loads((run / "expected.json").read_text())["finished"]
    assert step + 1 == before.max_num_iterations
    assert pipeline.model.num_points == pytest.approx(expected["gaussians"], rel=0.02)
    assert pipeline.scores()["psnr"] == pytest.approx(expected["psnr"], abs=0.05)
    assert dict(leaves(config.pipeline.model)) == dict(leaves(before.pipeline.model))


@pytest.mark.parametrize("name", RUNS)
def test_every_field_added_since_says_what_the_run_had(name):
    def undecided(config):
        for field in fields(config):
            if field.name not in vars(config):
                yield field.name
            elif is_dataclass(inner := getattr(config, field.name)) and not isinstance(inner, type):
                yield from undecided(inner)

    assert not list(undecided(read_config(STORED / name / "config.yml")))
