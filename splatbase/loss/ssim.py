"""SSIM (Wang et al. 2004) in plain torch, with an 11×11 Gaussian window of σ 1.5."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW = 11
C1 = 0.01**2
C2 = 0.03**2
Shares = tuple[float, float, float]
"""A loss's weights of L1, of 1 − SSIM and of the squared error."""


@cache
def window_weights(device: torch.device, dtype: torch.dtype) -> Tensor:
    offsets = torch.arange(WINDOW, dtype=torch.float64) - WINDOW // 2
    return torch.softmax(-(offsets**2) / (2 * 1.5**2), dim=0).to(device, dtype)


def _blur(planes: Tensor, padded: bool) -> Tensor:
    weights = window_weights(planes.device, planes.dtype).repeat(len(planes), 1, 1)
    pad = WINDOW // 2 if padded else 0
    # As in splatfacto's SSIM, an axis shorter than the window is left as it is.
    if padded or planes.shape[1] >= WINDOW:
        planes = conv2d(planes, weights[..., None], padding=(pad, 0), groups=len(planes))
    if padded or planes.shape[2] >= WINDOW:
        planes = conv2d(planes, weights[:, None], padding=(0, pad), groups=len(planes))
    return planes


def ssim_map(image: Tensor, target: Tensor, padded: bool = False) -> Tensor:
    """[C, H', W'] from two [H, W, C] images: at every window inside them, or, padded with zeros, at every pixel."""
    x, y = image.permute(2, 0, 1), target.permute(2, 0, 1)
    mean_x, mean_y, squares, products = _blur(torch.cat([x, y, x * x + y * y, x * y]), padded).chunk(4)
    mean_product, mean_squares = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    luminance = (2 * mean_product + C1) / (mean_squares + C1)
    return luminance * (2 * (products - mean_product) + C2) / (squares - mean_squares + C2)


def ssim(image: Tensor, target: Tensor, padded: bool = False) -> Tensor:
    return ssim_map(image, target, padded).mean()


def shares_of_each(shares: Shares, shape: torch.Size) -> Shares:
    """Of each value or window of a [C, H, W] image."""
    channels, height, width = shape
    windows = channels * (height - WINDOW + 1) * (width - WINDOW + 1)
    return shares[0] / shape.numel(), shares[1] / windows, shares[2] / shape.numel()


def plain_loss(image: Tensor, target: Tensor, shares: Shares) -> Tensor:
    error = image - target
    loss = shares[0] * error.abs().mean() + shares[1] * (1 - ssim(image, target))
    return loss + shares[2] * error.square().mean() if shares[2] else loss
