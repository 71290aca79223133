"""The surfaces that stereo confirmed, as a guide for training."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from splatbase.render import Image, View

_CLEARANCE = 0.9  # of a surface's depth


def surface_loss(image: Image, inverse_depth: Tensor) -> Tensor:
    """The mean |log| of rendered over matched depth. `inverse_depth` ([h, w], any size) is 0 where nothing matched.

    What shows through a surface counts against it too, so surfaces stay solid.
    """
    matched = interpolate(inverse_depth[None, None], image.alpha.shape, mode="nearest-exact")[0, 0]
    ratio = image.depth * matched
    return torch.where(ratio > 0, ratio, 1).log().abs().mean()


@torch.no_grad()
def floaters(means: Tensor, views: Iterable[tuple[View, Tensor]]) -> Tensor:
    """[N] bool: the Gaussians in the space between a camera and the surfaces (inverse depths) that it matched."""
    found = torch.zeros_like(means[:, 0], dtype=torch.bool)
    for view, inverse_depth in views:
        height, width = inverse_depth.shape
        # Near an outline, or a pixel without a match, the space is not known to be empty.
        nearest = max_pool2d(torch.where(inverse_depth > 0, inverse_depth, torch.inf)[None], 5, 1, 2)[0]
        x, y, depth, inside = view.pixels_of(means)
        column = (x * (width / view.width)).where(inside, 0).long().clamp(max=width - 1)
        row = (y * (height / view.height)).where(inside, 0).long().clamp(max=height - 1)
        found |= inside & (depth * nearest[row, column] < _CLEARANCE)
    return found
