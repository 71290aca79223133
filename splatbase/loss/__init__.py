"""Splatfacto's photometric loss, (1 − λ)·L1 + λ·(1 − SSIM), fused with its gradient on either device."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatbase.loss.ssim import Shares, plain_loss, ssim

__all__ = ["photometric_loss", "ssim"]

Fused = Callable[[Tensor, Tensor, Shares, int], tuple[Tensor, list[Tensor]]]
_SHORTEST_SIDE = 16  # a vector, which is more than a window


def photometric_loss(
    image: Tensor, target: Tensor, ssim_weight: float = 0.2, weight: float = 1.0, squared_weight: float = 0.0
) -> Tensor:
    """The loss between two [H, W, C] images, with that much of the mean squared error added.

    It is multiplied by `weight`, which saves a pass over the gradient. On a CPU it is fastest on permuted views of
    contiguous [C, H, W] tensors.
    """
    if image.shape != target.shape:
        raise ValueError(f"the images differ in shape: {tuple(image.shape)} and {tuple(target.shape)}")
    shares = (weight * (1 - ssim_weight), weight * ssim_weight, weight * squared_weight)
    fused = _fused_on(image.device) if min(image.shape[:2]) >= _SHORTEST_SIDE else None
    if fused is None:
        return plain_loss(image, target, shares)
    return FusedLoss.apply(image.permute(2, 0, 1), target.permute(2, 0, 1), shares, fused)


@cache
def _fused_on(device: torch.device) -> Fused | None:
    """Every ns-* command imports this package, and most need neither Numba nor Triton."""
    if device.type == "cpu":
        from splatbase.loss.cpu import loss_and_gradients

        return loss_and_gradients
    from splatbase.loss.trial import proven_gpu_loss

    return proven_gpu_loss(device)


class FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, target: Tensor, shares: Shares, fused: Fused) -> Tensor:
        loss, gradients = fused(image, target, shares, 2 if ctx.needs_input_grad[1] else int(ctx.needs_input_grad[0]))
        ctx.save_for_backward(*gradients)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        is_unscaled = d_loss.is_cpu and d_loss.item() == 1
        gradients = [gradient if is_unscaled else gradient * d_loss for gradient in ctx.saved_tensors]
        return *gradients, *[None] * (4 - len(gradients))
