"""The real commands, as a user runs them."""

import json
import os
import shlex
import shutil
import signal
import time

import numpy as np
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from tests.runs import flags, read_ply, run_commands, start_command


def test_train_then_evaluate_export_and_render_after_moving_the_run(town, tmp_path):
    method = "crossgrad"  # one serves, as the commands reach both through the same classes
    before = sorted(town.rglob("*"))
    (output,) = run_commands(["ns-train", method, *flags(town, "outputs", 80, vis="viewer")], cwd=tmp_path)
    assert "by stereo" in output and "http://127.0.0.1:" in output and "ns-eval --load-config outputs/town" in output
    assert sorted(town.rglob("*")) == before

    run = (tmp_path / "outputs" / "town" / method / "t").rename(tmp_path / "moved [run]")
    for stray in (".DS_Store", "step-000000999.ckpt.bak", "step-final.ckpt"):
        (run / "nerfstudio_models" / stray).write_text("stray")
    config = ["--load-config", run / "config.yml"]
    run_commands(
        ["ns-eval", *config, "--output-path", tmp_path / "scores.json"],
        ["ns-export", "gaussian-splat", *config, "--output-dir", tmp_path],
        ["ns-render", "dataset", *config, "--output-path", tmp_path / "renders"],
        ["ns-render", "interpolate", *config, "--output-path", tmp_path / "tour.mp4", "--interpolation-steps", 2],
        cwd=town.parent,
    )

    scores = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert scores["psnr"] > 15 and "lpips" not in scores
    assert scores["psnr"] == pytest.approx(json.loads((run / "history.json").read_text())[-1]["psnr"], abs=0.01)
    assert {"psnr_near", "count_far"} <= scores.keys()
    assert read_ply(tmp_path / "splat.ply") == read_ply(run / "splat.ply")
    rendered, photo = (
        np.asarray(Image.open(tmp_path / "renders" / "test" / kind / "street" / "000.jpg")) / 255
        for kind in ("rgb", "gt-rgb")
    )
    assert np.abs(rendered - photo).mean() < 0.15
    assert (tmp_path / "tour.mp4").stat().st_size > 0


@pytest.mark.parametrize(("name", "number"), [("dropoutgs", signal.SIGINT), ("crossgrad", signal.SIGTERM)])
def test_a_signal_saves_and_the_printed_command_finishes_the_run_exactly(name, number, town, tmp_path):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    data = shutil.copytree(town, tmp_path / "town")
    whole, broken = (
        start_command(
            "ns-train",
            name,
            *flags(data, tmp_path / folder, 150, steps_per_save=20, data__seeding="points"),
            env=environment,
        )
        for folder in ("whole", "broken run")
    )
    while not list(tmp_path.glob("broken run/**/*.ckpt")) and broken.poll() is None:
        time.sleep(0.02)
    broken.send_signal(number)
    output = broken.communicate()[0]
    assert broken.returncode == 128 + number and "Traceback" not in output, output
    assert whole.communicate() and whole.returncode == 0

    shutil.copy(data / "images/street/001.png", data / "images/street/000a.png")
    run_commands(shlex.split(output.strip().splitlines()[-1]), env=environment)
    first, second = (
        torch.load(next(tmp_path.glob(f"{folder}/**/step-000000149.ckpt")), weights_only=True)["pipeline"]
        for folder in ("whole", "broken run")
    )
    assert all(torch.equal(value, second[key]) for key, value in first.items() if torch.is_tensor(value))


def test_a_stock_dataparser_can_be_named_and_a_refusal_has_no_traceback(town, tmp_path):
    refused = start_command("ns-train", "dropoutgs", *flags(tmp_path / "nowhere", tmp_path, 5))
    (output,) = run_commands(
        ["ns-train", "crossgrad", *flags(town, tmp_path, 5, data__seeding="points"), "nerfstudio-data"]
    )
    assert "from the data set's points" in output
    message = refused.communicate()[0]
    assert refused.returncode == 1 and "nowhere" in message and "Traceback" not in message


def test_a_kill_while_saving_leaves_a_run_that_opens(town, tmp_path):
    process = start_command(
        "ns-train", "dropoutgs", *flags(town, tmp_path, 100_000, steps_per_save=1, data__seeding="points")
    )
    folder = tmp_path / "town/dropoutgs/t/nerfstudio_models"
    while not (list(folder.glob("*.ckpt")) and list(folder.glob(".draft*"))) and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.communicate()
    assert eval_setup(folder.parent / "config.yml")[1].get_average_eval_image_metrics()["psnr"] > 10


def test_the_entry_points_load_no_kernels_and_change_nothing_of_the_hosts():
    script = """
import sys, torch, gsplat.strategy.default, gsplat.strategy.ops
from nerfstudio.engine import trainer
from nerfstudio.models import splatfacto
watched = [trainer.Trainer, splatfacto, splatfacto.SplatfactoModel, gsplat.strategy.ops, gsplat.DefaultStrategy]
def state():
    return [{key: id(value) for key, value in vars(one).items()} for one in watched], torch.get_num_threads()
before = state()
import crossgrad_ns.config, dropoutgs_ns.config
assert state() == before
assert not {"numba", "open3d", "gsplat.cuda._backend"} & set(sys.modules)
"""
    assert run_commands(["python", "-W", "ignore", "-c", script]) == [""]
