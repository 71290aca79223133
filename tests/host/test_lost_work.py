"""However a run ends, what can be saved is."""

import errno
import json
import os
import re
import shutil
import signal
import threading
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from splatbase.capture import lens
from splatbase.host.checkpoint import checkpoints_in
from splatcli.main import main
from tests.runs import ns_train, prepare, read_ply, start_command, train


@pytest.fixture
def data(town, tmp_path):
    return shutil.copytree(town, tmp_path / "town")


def test_runs_started_in_the_same_second_get_a_folder_each(town, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "nerfstudio.configs.experiment_config.datetime", SimpleNamespace(now=lambda: datetime(2020, 1, 1))
    )
    first, second = (prepare("crossgrad", town, tmp_path, steps, timestamp="{timestamp}") for steps in (2, 3))
    first.train()
    second.train()
    third = train("crossgrad", town, tmp_path, 4, timestamp="{timestamp}")
    assert [eval_setup(run.base_dir / "config.yml")[3] for run in (first, second, third)] == [1, 2, 3]


def test_a_folder_that_another_process_trains_in_is_refused(town, tmp_path):
    folder = tmp_path / "town/crossgrad/t"
    folder.mkdir(parents=True)
    script = "import filelock, time\nwith filelock.FileLock('.lock'): print(); time.sleep(99)"
    other = start_command("python", "-c", script, cwd=folder)
    try:
        other.stdout.readline()
        with pytest.raises(SystemExit, match="Another process is training"):
            prepare("crossgrad", town, tmp_path)
    finally:
        other.kill()
        other.communicate()
    assert train("crossgrad", town, tmp_path, 2).steps_done == 2


def test_with_room_for_the_splat_alone_it_is_written(town, tmp_path, monkeypatch):
    def fill_the_disk(state, file):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(SystemExit, match=r"No space left.*no earlier one.*splat is saved"):
        train("crossgrad", town, tmp_path, 3)
    assert len(read_ply(tmp_path / "town/crossgrad/t/splat.ply")[1]) > 10_000


@pytest.mark.parametrize("ending", ["hang-up", "error"])
def test_a_hang_up_or_an_error_saves(town, tmp_path, ending):
    trainer = prepare("crossgrad", town, tmp_path, 50)
    step = trainer.take_step

    def step_and_end():
        step()
        if trainer.steps_done == 3:
            os.kill(os.getpid(), signal.SIGHUP) if ending == "hang-up" else 1 / 0

    trainer.take_step, usual = step_and_end, signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with pytest.raises(SystemExit if ending == "hang-up" else ZeroDivisionError):
        trainer.train()
    signal.signal(signal.SIGHUP, usual)
    assert list(checkpoints_in(trainer.checkpoint_dir)) == [2]


def test_a_held_out_photo_that_is_removed_costs_only_the_scores(data, tmp_path, capsys):
    trainer = prepare("dropoutgs", data, tmp_path, 6, steps_per_eval_all_images=2)
    (data / "images/street/000.png").unlink()
    trainer.train()
    assert re.search(r"Not scored.*000\.png", capsys.readouterr().out)
    assert trainer.steps_done == 6 and (trainer.base_dir / "splat.ply").exists()


def test_replaced_photos_are_neither_scored_nor_resumed_on(data, tmp_path):
    config = train("crossgrad", data, tmp_path, 3).base_dir / "config.yml"
    for photo in data.glob("images/*/*.png"):
        Image.open(photo).rotate(180).save(photo)
    for command in (
        lambda: eval_setup(config)[1].get_average_eval_image_metrics(),
        lambda: main(["report", str(config), "--output", str(tmp_path / "page.html")]),
        lambda: ns_train("crossgrad", "--load-config", config),
    ):
        with pytest.raises(SystemExit, match="have changed since the run was started"):
            command()


def test_the_printed_count_is_the_files(town, tmp_path, capsys):
    trainer = prepare("crossgrad", town, tmp_path, 2)
    trainer.pipeline.model.opacities.data[:100] = -9
    trainer.train()
    count = trainer.pipeline.model.num_points - 100
    assert f"element vertex {count}" in read_ply(trainer.base_dir / "splat.ply")[0]
    assert f"{count} Gaussians after" in capsys.readouterr().out


def test_a_pause_is_not_training_time(town, tmp_path):
    trainer = prepare("crossgrad", town, tmp_path, 2)
    trainer.training_state = "paused"
    threading.Timer(1.0, setattr, (trainer, "training_state", "training")).start()
    started = time.perf_counter()
    trainer.history.add(0, {})
    trainer.train()
    rows = json.loads((trainer.base_dir / "history.json").read_text())
    paused = time.perf_counter() - started - (rows[-1]["seconds"] - rows[0]["seconds"])
    assert paused > 0.5


@pytest.mark.parametrize("content", ["", "method_name: [", "a: 1", "half"])
def test_a_broken_config_is_refused_by_name(finished, tmp_path, content):
    config = shutil.copytree(finished.base_dir, tmp_path / "run") / "config.yml"
    config.write_text(config.read_text()[:3000] if content == "half" else content)
    for command in (main, lambda words: ns_train("dropoutgs", "--load-config", words[1])):
        with pytest.raises(SystemExit, match=r"config\.yml"):
            command(["report", str(config)])


def test_a_folder_name_that_is_not_utf_8(town, tmp_path, capsys):
    data = shutil.copytree(town, tmp_path / os.fsdecode(b"caf\xe9"))
    main(["inspect", str(data), "--picture", str(tmp_path / "cameras.png")])
    trainer = train("crossgrad", data, tmp_path, 2, vis="tensorboard")
    main(["report", str(trainer.base_dir), "--output", str(tmp_path / "page.html")])
    assert "caf" in capsys.readouterr().out and "caf" in (tmp_path / "page.html").read_text()


def test_ctrl_c_ends_inspect_quietly(town, monkeypatch):
    monkeypatch.setattr("splatcli.inspection.read_capture", lambda *_: signal.raise_signal(signal.SIGINT))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(SystemExit, match="130"):
        main(["inspect", str(town)])
    signal.signal(signal.SIGINT, usual)


def test_pycolmap_is_loaded_before_training_handles_signals_as_its_import_takes_sigterm(town, tmp_path, monkeypatch):
    poses = shutil.copytree(town, tmp_path / "town") / "transforms.json"
    poses.write_text(json.dumps(json.loads(poses.read_text()) | {"k1": 0.05}))
    trainer, handlers = prepare("crossgrad", poses.parent, tmp_path, 1, data__seeding="points"), []
    template = lens._template
    monkeypatch.setattr(
        lens, "_template", lambda model: handlers.append(signal.getsignal(signal.SIGTERM)) or template(model)
    )
    usual = signal.getsignal(signal.SIGTERM)
    trainer.train()
    assert handlers[0] == usual
