"""Edge strength of photos, and each Gaussian's share of it."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import pad

from splatbase.render import Splats
from splatbase.render.coverage import covered_pixels

__all__ = ["edge_scores", "edge_strength"]


def edge_strength(photo: Tensor) -> Tensor:
    """[H, W] in [0, 1]: the Sobel magnitude of an [H, W, 3] photo's brightness, over the largest possible."""
    grey = pad(photo.mean(dim=2)[None], (1, 1, 1, 1), mode="replicate")[0]
    down, across = grey[:-2] + 2 * grey[1:-1] + grey[2:], grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]
    return torch.hypot(down[:, 2:] - down[:, :-2], across[2:] - across[:-2]) / math.sqrt(20)


@torch.no_grad()
def edge_scores(views: Iterable[tuple[Splats, Tensor]]) -> tuple[Tensor, Tensor]:
    """Each Gaussian's score, and its largest radius in pixels, over views given as splats and edge strengths.

    The score is Σ weight × edge strength over the number of pixels covered. Both are pooled over the views, so that a
    threshold holds for any number of photos.
    """
    per_view = [(splats.weigh(edges), covered_pixels(splats), splats.radii) for splats, edges in views]
    sums, pixels, radii = map(torch.stack, zip(*per_view, strict=True))
    return sums.sum(dim=0) / pixels.sum(dim=0).clamp_min(1), radii.amax(dim=0)
