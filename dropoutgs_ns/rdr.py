"""Random Dropout Regularization: the render of a random sub-model should look like the full render."""

import torch
from torch import Tensor

from splatbase.loss import photometric_loss

__all__ = ["draw_survivors", "rdr_loss"]


def draw_survivors(count: int, rate: float, device: torch.device, generator: torch.Generator | None = None) -> Tensor:
    """[count] bool, each set with probability 1 − rate."""
    return torch.rand(count, device=device, generator=generator) >= rate


def rdr_loss(
    full: Tensor, thinned: Tensor, ssim_weight: float = 0.2, detach: bool = False, weight: float = 1.0
) -> Tensor:
    """L1 + SSIM between two [H, W, 3] renders. As they differ only where a Gaussian was dropped, so does the gradient.

    Both get a gradient, as in the authors' code, unless `detach` makes the full render the paper's fixed target.
    """
    return photometric_loss(thinned, full.detach() if detach else full, ssim_weight, weight)
