"""Every flag takes effect or is refused, and config.yml tells the truth."""

import shutil

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from splatbase.host.checkpoint import checkpoints_in
from splatbase.host.stored import read_config
from tests.runs import flags, ns_train, prepare, train

START = {"data__max_photo_size": 48, "data__seeding": "points", "model__rasterize_mode": "antialiased"}


@pytest.fixture(scope="module")
def original(town, tmp_path_factory):
    return train("crossgrad", town, tmp_path_factory.mktemp("original"), 10, **START)


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original.base_dir, tmp_path / "run")


def test_changed_learning_rates_are_used(original, town, tmp_path):
    rates = {"optimizers__quats__optimizer__lr": 0, "optimizers__means__optimizer__lr": 0.5}
    trainer = prepare("crossgrad", town, tmp_path, 20, load_dir=original.base_dir, model__stop_split_at=0, **rates)
    (means,) = trainer.optimizers.optimizers["means"].param_groups
    assert means["lr"] == pytest.approx(0.5 * 0.01 ** (10 / 20))
    trainer.train()
    model, before = trainer.pipeline.model, original.pipeline.model
    trained = slice(-model.get_extra_state()["backdrop"])  # each run ends by making its own
    assert torch.equal(model.quats[trained], before.quats[trained])
    assert not torch.equal(model.scales[trained], before.scales[trained])


def test_what_was_settled_at_the_start_is_inherited_and_recorded(original, town, tmp_path):
    trainer = prepare("crossgrad", town, tmp_path, 12, load_dir=original.base_dir)
    assert read_config(trainer.base_dir / "config.yml").pipeline.datamanager.max_photo_size == 48


@pytest.mark.parametrize(
    "change",
    [
        "--pipeline.datamanager.max-photo-size 32",
        "--pipeline.datamanager.max-photo-size 1600",  # the default, but asked for
        "--pipeline.datamanager.grouping radial",
        "--pipeline.datamanager.depth-folder depth",
        "--pipeline.datamanager.hold-out-every 3",
        "--pipeline.datamanager.seeding stereo",
        "--pipeline.model.sh-degree 1",
        "--pipeline.model.use-bilateral-grid True",
        "--max-num-iterations 5",
        "--data .",
    ],
)
def test_what_cannot_change_is_refused_by_name(run, town, tmp_path, change):
    before = (run / "config.yml").read_bytes()
    for way in (["--load-config", run / "config.yml"], flags(town, tmp_path / "new", 12, load_dir=run)):
        with pytest.raises(SystemExit, match=change.split()[0]):
            ns_train("crossgrad", *way, *change.split())
    assert (run / "config.yml").read_bytes() == before and not (tmp_path / "new").exists()


def test_editing_what_cannot_change_is_refused(run):
    config = run / "config.yml"
    config.write_text(config.read_text().replace("max_photo_size: 48", "max_photo_size: 32"))
    with pytest.raises(SystemExit, match="max-photo-size is 32, but the run was started with 48"):
        ns_train("crossgrad", "--load-config", config)


def test_flags_beside_load_config_take_effect(run):
    changes = "--max-num-iterations 13 --pipeline.model.rasterize-mode classic --pipeline.model.max-gaussians 200"
    ns_train("crossgrad", "--load-config", run / "config.yml", *changes.split())
    config, pipeline, _, step = eval_setup(run / "config.yml")
    assert (step, config.pipeline.model.rasterize_mode) == (12, "classic") and pipeline.model.num_points <= 200
    with pytest.raises(SystemExit, match="is of a crossgrad run"):
        ns_train("dropoutgs", "--load-config", run / "config.yml")


@pytest.mark.parametrize("way", ["copy beside it", "copy elsewhere", "in place", "flag"])
def test_a_new_timestamp_makes_a_new_run(town, tmp_path, way):
    run = train("crossgrad", town, tmp_path, 3).base_dir
    own, before = run / "config.yml", {path: path.read_bytes() for path in run.rglob("*.[cp]*")}
    config = {"copy beside it": run / "second.yml", "copy elsewhere": tmp_path / "config.yml"}.get(way, own)
    if way != "flag":
        config.write_text(own.read_text().replace("timestamp: t\n", "timestamp: u\n"))
        before |= {own: own.read_bytes()}
    ns_train("crossgrad", "--load-config", config, "--max-num-iterations", 4, *["--timestamp", "u"] * (way == "flag"))
    assert before == {path: path.read_bytes() for path in before}
    assert list(checkpoints_in(run.with_name("u") / "nerfstudio_models")) == [3]


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("crossgrad", {"data__far_pattern": "x*"}),
        ("dropoutgs", {"model__max_gauss_ratio": 3}),
        ("dropoutgs", {"model__split_screen_size": 0.1, "model__stop_screen_size_at": 0}),
        ("dropoutgs", {"model__eval_num_rays_per_chunk": 7}),
        ("dropoutgs", {"optimizers__camera_opt__optimizer__lr": 0.1}),
    ],
)
def test_a_flag_that_would_change_nothing_is_refused(town, tmp_path, method, settings):
    flag = next(iter(settings)).rpartition("__")[2].replace("_", "-")
    with pytest.raises(SystemExit, match=f"{flag} would change nothing"):
        prepare(method, town, tmp_path, **settings)


def test_whoever_turns_a_feature_off_may_leave_its_flags(town, tmp_path, capsys):
    prepare("crossgrad", town, tmp_path, model__reconciler="sum", data__pairing="single", steps_per_eval_image=0)
    assert "--pipeline.model.reconciler changes nothing, as pairing is single" in capsys.readouterr().out


@pytest.mark.parametrize("weight", [0, 0.1])
def test_depth_maps_are_read_only_for_the_depth_term(method, town, tmp_path, weight):
    data = shutil.copytree(town, tmp_path / "town")
    listing = data / "transforms.json"
    depth = '"depth_file_path": "depth/street/001.npy", "file_path": "images/street/001.png"'
    listing.write_text(listing.read_text().replace('"file_path": "images/street/001.png"', depth))
    batches = [
        batch
        for _, batch in prepare(method, data, tmp_path, model__depth_weight=weight).pipeline.datamanager.train_photos
    ]
    assert sum("depth_image" in batch for batch in batches) == (weight > 0)


def test_sizes_on_screen_split_and_cull(town, tmp_path):
    def count(**settings):
        fixed = {"model__densify_grad_thresh": "inf", "model__max_gaussians": 10**4}
        return train("crossgrad", town, tmp_path / str(settings), 20, **fixed, **settings).pipeline.model.num_points

    assert count(model__cull_screen_size=0.15) < 0.9 * count() < 0.8 * count(model__split_screen_size=0.05)
