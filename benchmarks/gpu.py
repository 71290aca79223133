"""Both methods beside the stock splatfacto on a GPU."""

import contextlib
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import tyro
from nerfstudio.engine.callbacks import TrainingCallbackLocation

from benchmarks.jobs import print_table
from benchmarks.launch import ready_trainer
from splatbase import metrics
from splatbase.host.messages import refusals_end_the_command
from splatbase.render import check_device
from splatbase.render.driver import why_no_gpu
from splatcli.town import TOWNS, write_town

EQUAL_WORK = "--pipeline.model.num-downscales 0 --pipeline.model.stop-split-at 0 --pipeline.model.sh-degree 3"
EQUAL_WORK += " --pipeline.model.sh-degree-interval 1 --pipeline.model.random-init True --pipeline.model.random-scale 2"
_FIXED = EQUAL_WORK + " --pipeline.model.num-random 100000"
# The stock parser's split, so that all are scored on the same photos.
_SPLIT = ["nerfstudio-data", "--eval-mode", "interval", "--load-3D-points", "True"]


def trainer_on(method: str, data: Path, scratch: Path, flags: str) -> Any:
    words = ["--data", data, "--output-dir", tempfile.mkdtemp(dir=scratch), "--vis", "tensorboard", *flags.split()]
    # splatfacto would download a network that is never used here.
    with patch("torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity", torch.nn.Identity):
        return ready_trainer(method, [*words, *_SPLIT])


def timed_steps(trainer: Any, steps: range) -> float:
    """Seconds for steps with their densification, driven the same way for every method."""
    trainer.pipeline.train()
    torch.cuda.synchronize()
    started = time.perf_counter()
    for step in steps:
        for callback in trainer.callbacks:
            callback.run_callback_at_location(step, TrainingCallbackLocation.BEFORE_TRAIN_ITERATION)
        trainer.train_iteration(step)
        for callback in trainer.callbacks:
            callback.run_callback_at_location(step, TrainingCallbackLocation.AFTER_TRAIN_ITERATION)
    torch.cuda.synchronize()
    return time.perf_counter() - started


def _held_out_psnr(pipeline: Any) -> float:
    pipeline.eval()
    scores = [
        metrics.psnr(pipeline.model.get_outputs_for_camera(camera)["rgb"], batch["image"].to(pipeline.device) / 255)
        for camera, batch in pipeline.datamanager.fixed_indices_eval_dataloader
    ]
    return float(torch.stack(scores).mean())


def _curve(trainer: Any) -> list[tuple[float, float]]:
    """Seconds and held-out PSNR after each tenth of a default run."""
    total, seconds, curve = trainer.config.max_num_iterations, 0.0, []
    for tenth in range(10):
        seconds += timed_steps(trainer, range(total * tenth // 10, total * (tenth + 1) // 10))
        curve.append((seconds, _held_out_psnr(trainer.pipeline)))
        print(f"{trainer.config.method_name}: {curve[-1][1]:.2f} dB after {seconds:.1f} s")
    return curve


def main(data: Path | None = None, steps: int = 300, build_only: bool = False) -> None:
    """`data` has a transforms.json with points; by default it is the demo town. With `build_only`, it only checks the
    GPU and compiles gsplat."""
    if not torch.cuda.is_available():
        raise SystemExit(why_no_gpu() or "There is no GPU.")
    with refusals_end_the_command():
        check_device(torch.device("cuda"))
    if build_only:
        return
    methods = ["splatfacto", "dropoutgs", "crossgrad"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(sys.stderr):
        if data is None:
            write_town(data := Path(scratch) / "town", TOWNS["demo"])
        ready = partial(trainer_on, data=data, scratch=Path(scratch))
        trainers = {name: ready(name, flags=_FIXED) for name in methods}
        trainers["a plain step"] = ready("crossgrad", flags=_FIXED + " --pipeline.datamanager.pairing single")
        for trainer in trainers.values():
            timed_steps(trainer, range(20))
        times = {name: timed_steps(trainer, range(20, 20 + steps)) for name, trainer in trainers.items()}
        curves = {name: _curve(ready(name, flags="")) for name in methods}

    rows = [[name, f"{1000 * t / steps:.2f}", f"{t / times['splatfacto']:.2f}×"] for name, t in times.items()]
    print_table(f"100,000 Gaussians on {torch.cuda.get_device_name()}", ["", "ms a step", "against splatfacto"], rows)
    stock_seconds, stock_psnr = curves["splatfacto"][-1]
    rows = []
    for name, curve in curves.items():
        reached = [f"{seconds / stock_seconds:.2f}×" for seconds, psnr in curve if psnr >= stock_psnr]
        rows.append([name, f"{curve[-1][1]:.2f}", f"{curve[-1][0]:.0f}", (reached or ["never"])[0]])
    print_table("Default runs", ["", "PSNR", "seconds", "time to splatfacto's final PSNR"], rows)


if __name__ == "__main__":
    tyro.cli(main)
