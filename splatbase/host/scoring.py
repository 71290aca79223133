"""Scoring a model on photos."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.model_components.lib_bilagrid import color_correct
from PIL import Image
from torch import Tensor

from splatbase import metrics
from splatbase.host.photos import Batch, Photos, reduce_batch
from splatbase.render import View
from splatbase.step.view_pass import Target

Scores = dict[str, float]
_BY_GROUP = ("psnr", "ssim", "lpips")


class Renderer(Protocol):
    scoring_background: Tensor

    @property
    def device(self) -> torch.device: ...

    def view_of(self, camera: Cameras) -> View: ...

    def render(self, view: View, background: Tensor) -> dict[str, Tensor]: ...


@dataclass(frozen=True)
class Comparison:
    """A photo beside the model's render of it."""

    photo: Tensor
    outputs: dict[str, Tensor]
    mask: Tensor | None
    seconds: float

    @property
    def side_by_side(self) -> Tensor:
        return torch.cat([self.photo, self.outputs["rgb"]], dim=1)

    @property
    def is_empty(self) -> bool:
        return self.mask is not None and not self.mask.any()


def as_picture(image: Tensor) -> Image.Image:
    return Image.fromarray((image * 255).round().byte().cpu().numpy())


@torch.no_grad()
def compare(model: Renderer, camera: Cameras, batch: Batch) -> Comparison:
    """Whatever crop, background and view have been chosen in the viewer, the model is rendered as it is."""
    background = model.scoring_background.to(model.device)
    started = time.perf_counter()
    outputs = model.render(model.view_of(camera), background)
    outputs["rgb"][0, 0, 0].item()  # waits for a GPU
    return compare_outputs(outputs | {"background": background}, batch, time.perf_counter() - started)


def compare_outputs(outputs: dict[str, Tensor], batch: Batch, seconds: float = 0.0) -> Comparison:
    target = Target.of(reduce_batch(batch, 1, outputs["rgb"].device), outputs["background"])
    return Comparison(target.photo, outputs, target.used, seconds)


def compare_all(model: Renderer, photos: Photos) -> Iterator[tuple[int, Comparison]]:
    """Leaves out photos that are masked out entirely."""
    for index in range(len(photos)):
        camera, batch = photos[index]
        photos.expect([index + 1, index + 2])
        comparison = compare(model, camera, batch)
        if not comparison.is_empty:
            yield index, comparison


def score(comparison: Comparison, lpips: metrics.Lpips | None = None, colour_corrected: bool = False) -> Scores:
    photo, image, mask = comparison.photo, comparison.outputs["rgb"], comparison.mask
    if min(photo.shape[:2]) < metrics.Lpips.SMALLEST_SIDE:
        lpips = None

    def of(image: Tensor, prefix: str) -> Scores:
        measures = {"psnr": metrics.psnr, "ssim": metrics.ssim} | ({"lpips": lpips} if lpips else {})
        return {prefix + name: float(measure(image, photo, mask)) for name, measure in measures.items()}

    scores = of(image, "")
    if colour_corrected:
        used = torch.ones_like(photo[..., 0], dtype=torch.bool) if mask is None else mask[..., 0]
        scores |= of(image.index_put((used,), color_correct(image[used], photo[used])), "cc_")
    return scores


def score_as_papers(comparison: Comparison, lpips_vgg: metrics.Lpips | None) -> Scores:
    """The sparse-view papers' variants."""
    pair = (comparison.outputs["rgb"], comparison.photo, comparison.mask)
    scores = {"ssim_padded": float(metrics.ssim(*pair, padded=True))}
    if lpips_vgg and min(comparison.photo.shape[:2]) >= metrics.Lpips.SMALLEST_SIDE:
        scores["lpips_vgg"] = float(lpips_vgg(*pair, rescale=False))
        scores["avge"] = metrics.avge(float(metrics.psnr(*pair)), scores["ssim_padded"], scores["lpips_vgg"])
    return scores


def summarise(by_photo: dict[str, Scores], groups: dict[str, str], with_spread: bool = False) -> Scores:
    """Means over the photos and over each group's, and each group's count."""

    def values(key: str, names: list[str]) -> list[float]:
        return [by_photo[name][key] for name in names if key in by_photo[name]]

    summary = {}
    for key in dict.fromkeys(key for scores in by_photo.values() for key in scores):
        found = values(key, list(by_photo))
        summary[key] = statistics.fmean(found)
        if with_spread:
            summary[f"{key}_std"] = statistics.stdev(found) if len(found) > 1 else 0.0
    for group in ("near", "far") if groups else ():
        members = [name for name in by_photo if groups[name] == group]
        summary[f"count_{group}"] = len(members)
        summary |= {f"{key}_{group}": statistics.fmean(found) for key in _BY_GROUP if (found := values(key, members))}
    return summary
