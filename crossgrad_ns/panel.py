"""CrossGrad-GS in the viewer: the Gaussians that near and far photos disagree on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor
from torch.nn.functional import normalize

from splatbase.viewer.shows import Key, Show

if TYPE_CHECKING:
    from crossgrad_ns.model import CrossGradModel

_PHOTOS_PER_GROUP = 6
_KEY = Key(((255, 60, 30), (80, 80, 80), (20, 200, 190)), "pull apart", "pull together")


def opposed_gradients(model: CrossGradModel) -> Show:
    colours: dict[tuple[int, int], Tensor] = {}

    def draw(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
        if (state := (model.step // 100, model.num_points)) not in colours:
            near, far = (_directions(model.sample_gradients(side, _PHOTOS_PER_GROUP)) for side in (False, True))
            colours.clear()
            colours[state] = _KEY.paint(0.5 + 0.6 * (near * far).sum(dim=1, keepdim=True))
        return {"rgb": model.paint(camera, colours[state])}

    return Show("opposed gradients", "How near and far photos pull on each Gaussian.", draw, _KEY)


def _directions(gradients: Iterator[list[Tensor]]) -> Tensor:
    """[N, D] of unit length: each Gaussian's summed gradient, with an equal say for each parameter tensor."""
    total: list[Tensor] = []
    for sample in gradients:
        total = [a + b for a, b in zip(total, sample, strict=True)] if total else sample
    parts = [normalize(part.flatten(1), dim=1, eps=1e-30) for part in total]
    return normalize(torch.cat(parts, dim=1), dim=1)
