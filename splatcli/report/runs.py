"""What a report shows of one run."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from splatbase.capture.capture import Photo
from splatbase.capture.digests import digest
from splatbase.host import scoring
from splatbase.host.photos import cameras_of
from splatbase.host.pipeline import SplatPipeline
from splatbase.host.settings import as_text, leaves
from splatbase.host.standing import Standing, stored_standing
from splatbase.host.stored import config_of, open_run
from splatbase.viewer.shows import DEPTH_KEY, displayed_depth, painted_difference
from splatcli.report.perceptual import Networks
from splatcli.report.viewpoints import Viewpoint, choose_viewpoints

_PICTURE_SIDE = 1024
_NOT_OF_THE_MODEL = re.compile(
    r"(logging|viewer)\..*|(load|steps_per|saved)_.*|.*\b(data|record|output_dir|timestamp|typed|vis|lpips_net)"
    r"|(experiment|project|method)_name|pipeline\.datamanager\.(seed|depth_is_used)"
)


class Task(NamedTuple):
    """Scores compare only between runs whose tasks are equal."""

    scored: frozenset[str]  # digests
    trained: tuple[str, ...]  # names
    sizes: tuple[tuple[int, int], ...]
    masks: frozenset[str]


@dataclass(frozen=True)
class Shot:
    """What a run makes of a photo, or of a viewpoint that has none."""

    psnr: float | None
    pictures: dict[str, Image.Image]


@dataclass(frozen=True, eq=False)
class RunSummary:
    method: str
    name: str
    data: Path
    task: Task
    held_out: int
    scores: dict[str, float]
    lpips_net: str
    without_lpips: str | None
    """Why it was left out."""
    standing: Standing
    settings: dict[str, str]
    typed: tuple[str, ...]
    shots: dict[str, Shot]  # by photo name
    viewpoints: list[Viewpoint]
    novel: list[Shot]


def summarise_run(path: Path, photos_shown: int, earlier: list[RunSummary], networks: Networks) -> RunSummary:
    config, pipeline = open_run(config_of(path))
    model, capture, (photos, prefix) = pipeline.model, pipeline.datamanager.capture, pipeline.scored_photos()
    pipeline.lpips, without_lpips = networks.get(model.config.lpips_net, pipeline.device)
    scores = {key.removeprefix(prefix): value for key, value in pipeline.scores().items()}
    if pipeline.lpips and "lpips" not in scores:
        without_lpips = "the photos are too small for it"

    def digests(names: Any) -> frozenset[str]:
        return frozenset(capture.digests.get(name) or digest(capture.root / name) for name in names if name)

    task = Task(
        digests(photo.name for photo in photos.photos),
        tuple(photo.name for photo in capture.train),
        tuple(photo.camera.size for photo in photos.photos),
        digests(photo.mask for photo in photos.photos),
    )
    alike = next((run for run in earlier if run.task[:2] == task[:2]), None)
    viewpoints = alike.viewpoints if alike else choose_viewpoints(model)
    shown = np.unique(np.linspace(0, len(photos) - 1, max(photos_shown, 0)).round().astype(int)).tolist()
    return RunSummary(
        config.method_name,
        _shareable(f"{config.experiment_name} · {config.timestamp}"),
        capture.root,
        task,
        len(capture.held_out),
        scores,
        model.config.lpips_net,
        without_lpips,
        stored_standing(config.get_base_dir(), model),
        {name: _shareable(as_text(value)) for name, value in leaves(config) if not _NOT_OF_THE_MODEL.fullmatch(name)},
        config.typed,
        {_shareable(photos.photos[i].name): _of_photo(scoring.compare(model, *photos[i])) for i in shown},
        viewpoints,
        [_of_viewpoint(pipeline, viewpoint.in_scene(capture)) for viewpoint in viewpoints],
    )


def _shareable(text: str) -> str:
    """Without the folders of absolute paths, which would tell where things lie."""
    return re.sub(r"(?<![^ =(])(?:\.\.)?/[^,=]*/", "", text)


def _of_photo(comparison: scoring.Comparison) -> Shot:
    render, mask = comparison.outputs["rgb"], comparison.mask
    error = painted_difference(render if mask is None else render * mask, comparison.photo)
    tensors = {"photo": comparison.photo, "render": render, "depth": _depth(comparison.outputs), "error": error}
    return Shot(scoring.score(comparison)["psnr"], _as_pictures(tensors))


@torch.no_grad()
def _of_viewpoint(pipeline: SplatPipeline, photo: Photo) -> Shot:
    model = pipeline.model
    outputs = model.render(model.view_of(cameras_of([photo])), model.scoring_background.to(model.device))
    return Shot(None, _as_pictures({"render": outputs["rgb"]}))


def _depth(outputs: dict[str, torch.Tensor]) -> torch.Tensor:
    return DEPTH_KEY.paint(displayed_depth(outputs["depth"], outputs["accumulation"]))


def _as_pictures(tensors: dict[str, torch.Tensor]) -> dict[str, Image.Image]:
    pictures = {name: scoring.as_picture(tensor) for name, tensor in tensors.items()}
    for picture in pictures.values():
        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    return pictures
