"""What a report shows of one run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nerfstudio.utils.colormaps import apply_float_colormap
from PIL import Image

from splatbase.errors import Refusal
from splatbase.host import scoring
from splatbase.host.stored import open_run
from splatbase.ply import visible_count

_PICTURE_SIDE = 640


@dataclass(frozen=True)
class Shot:
    """A photo and what a run makes of it."""

    psnr: float
    pictures: dict[str, Image.Image]  # photo, render, depth, error


@dataclass(frozen=True)
class RunSummary:
    label: str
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
    config, pipeline, checkpoint = open_run(config_path)
    photos, prefix = pipeline.scored_photos()
    shown = np.unique(np.linspace(0, len(photos) - 1, max(photos_shown, 0)).round().astype(int)).tolist()
    return RunSummary(
        f"{config.method_name} · {Path(config.experiment_name).name} · {config.timestamp}",
        photos.root,
        not prefix,
        pipeline.get_average_eval_image_metrics(),
        visible_count(pipeline.model.gaussians()),
        checkpoint["step"] + 1,
        checkpoint["history"],
        {
            _shareable(photos.photos[index].name): _shot(scoring.compare(pipeline.model, *photos[index]))
            for index in shown
        },
    )


def _shareable(name: str) -> str:
    """A photo outside the data folder is named in full, which would tell where it lies."""
    return Path(name).name if Path(name).is_absolute() or name.startswith("..") else name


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
