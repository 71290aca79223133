"""How far a run has come, in words for the terminal, the viewer and the report."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from splatbase.host.checkpoint import choose_checkpoint
from splatbase.host.results import HISTORY
from splatbase.host.stored import read_config
from splatbase.ply import visible_count

_RECENT_ROWS = 2


@dataclass(frozen=True)
class Standing:
    state: Literal["Training", "Paused", "Stopped", "Finished"]
    steps: int
    total: int
    gaussians: int
    rows: list[dict[str, float]]
    """The history so far."""
    seconds_left: float | None = None

    @property
    def headline(self) -> str:
        if self.state == "Finished":
            return f"Finished after {self.steps:,} steps and {duration(self.rows[-1]['seconds'])}"
        return f"{self.state}: step {self.steps:,} of {self.total:,}"

    @property
    def details(self) -> list[str]:
        left = [] if self.seconds_left is None else [f"{duration(self.seconds_left)} left"]
        scored = [row for row in self.rows if "psnr" in row or "train_psnr" in row][-1:]
        recent = [row["step_psnr"] for row in self.rows[-4 * _RECENT_ROWS :] if "step_psnr" in row][-_RECENT_ROWS:]
        scores = [] if self.state == "Finished" or not recent else [f"training PSNR {sum(recent) / len(recent):.1f} dB"]
        for row in scored:
            prefix, photos = ("", "held-out") if "psnr" in row else ("train_", "training")
            scores += [f"{photos} PSNR {row[prefix + 'psnr']:.2f} dB"]
            scores += [f"{photos} SSIM {row[prefix + 'ssim']:.3f}"] if self.state == "Finished" else []
        return [*left, *scores, f"{self.gaussians:,} Gaussians"]


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def stored_standing(folder: Path, model: Any) -> Standing:
    """Of the run in a folder, whose model is loaded."""
    config, steps = read_config(folder / "config.yml"), model.step + 1
    rows = json.loads((folder / HISTORY).read_bytes()) if (folder / HISTORY).is_file() else []
    if not rows or rows[-1]["step"] != model.step:  # only a finished run's file has its last scores
        path = choose_checkpoint(folder / config.relative_model_dir, model.step)
        rows = torch.load(path, map_location="cpu", weights_only=True, mmap=True)["history"]
    state: Any = "Finished" if steps >= config.max_num_iterations else "Stopped"
    return Standing(state, steps, config.max_num_iterations, visible_count(model.gaussians()), rows)
