"""Splatfacto's photometric loss, (1 − λ)·L1 + λ·(1 − SSIM), as one fused kernel on the CPU."""

from torch import Tensor

from splatbase.loss.ssim import WINDOW, ssim

__all__ = ["photometric_loss", "ssim"]


def photometric_loss(image: Tensor, target: Tensor, ssim_weight: float = 0.2) -> Tensor:
    """The loss between two [H, W, C] images. It is fastest on permuted views of contiguous [C, H, W] tensors."""
    if image.shape != target.shape:
        raise ValueError(f"the images differ in shape: {tuple(image.shape)} and {tuple(target.shape)}")
    if image.is_cpu and min(image.shape[:2]) >= WINDOW:
        from splatbase.loss.fused import FusedLoss  # imports Numba

        return FusedLoss.apply(image.permute(2, 0, 1), target.permute(2, 0, 1), ssim_weight)
    return (1 - ssim_weight) * (image - target).abs().mean() + ssim_weight * (1 - ssim(image, target))
