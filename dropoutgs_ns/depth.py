"""The depth term of DNGaussian (Li et al., CVPR 2024), for priors that are right only up to scale and shift."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from splatbase.render import Gaussians
from splatbase.render.types import ABSENT

__all__ = ["depth_loss", "hard"]

_HARD_LOGIT = math.log(0.95 / 0.05)


def hard(gaussians: Gaussians) -> Gaussians:
    """All nearly opaque, and only the means can move."""
    opacities = torch.where(gaussians.opacities > ABSENT, _HARD_LOGIT, ABSENT)
    frozen = Gaussians(*(tensor.detach() for tensor in vars(gaussians).values()))
    return replace(frozen, means=gaussians.means, opacities=opacities)


def depth_loss(rendered: Tensor, prior: Tensor, known: Tensor, patch: int, tolerance: float) -> Tensor:
    """0.1 × local + global, between two [H, W] maps, over the pixels that are `known`."""
    weight = known.float()
    ours, theirs = _normalised(rendered, weight, patch), _normalised(prior, weight, patch)
    local, overall = (_tolerant_mse(a - b, tolerance) for a, b in zip(ours, theirs, strict=True))
    return 0.1 * local + overall


def _patch_means(values: Tensor, weight: Tensor, patch: int) -> Tensor:
    """Each pixel's patch's mean. Patches at the right and bottom borders are smaller."""
    height, width = values.shape
    padded = pad(torch.stack([values * weight, weight]), (0, -width % patch, 0, -height % patch))
    total, count = avg_pool2d(padded, patch)
    means = total / count.clamp_min(1e-6)
    return means[:, None, :, None].expand(-1, patch, -1, patch).reshape(padded.shape[1:])[:height, :width]


def _normalised(values: Tensor, weight: Tensor, patch: int) -> tuple[Tensor, Tensor]:
    """Less its patch's mean, over the patch's spread and over the image's. 0 where the weight is."""
    count = weight.sum().clamp_min(1)
    mean = (values * weight).sum() / count
    # The floor keeps a flat map, and its gradient, finite.
    floor = (1e-5 * mean.detach()).square() + 1e-20
    spread = (((values - mean).square() * weight).sum() / count + floor).sqrt().detach()
    centred = (values - _patch_means(values, weight, patch)) * weight
    patch_spread = (_patch_means(centred.square(), weight, patch) + floor).sqrt()
    return centred / (patch_spread + 0.01 * spread), centred / spread


def _tolerant_mse(difference: Tensor, tolerance: float) -> Tensor:
    counted = difference.abs() > tolerance
    return (difference.square() * counted).sum() / counted.sum().clamp_min(1)
