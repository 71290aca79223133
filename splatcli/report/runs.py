"""What a report shows of one run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nerfstudio.utils.colormaps import apply_float_colormap
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from splatbase.errors import Refusal
from splatbase.host import scoring
from splatbase.host.messages import host_is_quiet
from splatbase.host.pipeline import SplatPipeline

_PICTURE_SIDE = 640


@dataclass(frozen=True)
class Shot:
    """A photo and what a run makes of it."""

    psnr: float
    pictures: dict[str, Image.Image]  # photo, render, depth, error


@dataclass(frozen=True)
class RunSummary:
    label: str
    folder: Path
    data: Path
    is_held_out: bool
    scores: dict[str, float]
    gaussians: int
    steps: int
    history: list[dict[str, float]]
    shots: dict[str, Shot]  # by photo name

    @property
    def seconds(self) -> float:
        return self.history[-1]["seconds"]


def summarise_run(path: Path, photos_shown: int) -> RunSummary:
    config_path = path / "config.yml" if path.is_dir() else path
    if not config_path.is_file() or config_path.suffix != ".yml":
        raise Refusal(f"{path} is neither a run's folder nor its config.yml.")
    with host_is_quiet():
        config, pipeline, checkpoint, step = eval_setup(config_path, update_config_callback=_only_ours)
    assert isinstance(pipeline, SplatPipeline)
    photos, prefix = pipeline.scored_photos()
    shown = np.unique(np.linspace(0, len(photos) - 1, max(photos_shown, 0)).round().astype(int)).tolist()
    return RunSummary(
        f"{config.method_name} · {config.experiment_name} · {config.timestamp}",
        config_path.parent,
        photos.root,
        not prefix,
        pipeline.get_average_eval_image_metrics(),
        pipeline.model.num_points,
        step + 1,
        torch.load(checkpoint, map_location="cpu", weights_only=True, mmap=True)["history"],
        {photos.photos[index].name: _shot(scoring.compare(pipeline.model, *photos[index])) for index in shown},
    )


def _only_ours(config: Any) -> Any:
    if not hasattr(config, "format_version"):
        raise Refusal(
            f"Only runs of dropoutgs and crossgrad can be reported on, and this is one of {config.method_name}."
        )
    return config


def _shot(comparison: scoring.Comparison) -> Shot:
    render, mask = comparison.outputs["rgb"], comparison.mask
    error = (render - comparison.photo).abs().mean(dim=2, keepdim=True) * (1 if mask is None else mask)
    nearness = 1 / comparison.outputs["depth"].clamp_min(1e-6)
    far, near = np.quantile(nearness.cpu().numpy(), [0.02, 0.98]).tolist()
    tensors = {
        "photo": comparison.photo,
        "render": render,
        "depth": apply_float_colormap(((nearness - far) / (near - far + 1e-12)).clamp(0, 1), "turbo"),
        "error": apply_float_colormap((4 * error).clamp(max=1), "inferno"),
    }
    pictures = {name: scoring.as_picture(tensor) for name, tensor in tensors.items()}
    for picture in pictures.values():
        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    return Shot(scoring.score(comparison)["psnr"], pictures)
