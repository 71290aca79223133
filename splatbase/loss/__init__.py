"""Splatfacto's photometric loss, (1 − λ)·L1 + λ·(1 − SSIM), as one fused kernel on the CPU."""

from torch import Tensor

from splatbase.loss.ssim import WINDOW, ssim

__all__ = ["photometric_loss", "ssim"]


def photometric_loss(image: Tensor, target: Tensor, ssim_weight: float = 0.2, weight: float = 1.0) -> Tensor:
    """The loss between two [H, W, C] images, times `weight`, which saves a pass over the gradient.

    It is fastest on permuted views of contiguous [C, H, W] tensors.
    """
    if image.shape != target.shape:
        raise ValueError(f"the images differ in shape: {tuple(image.shape)} and {tuple(target.shape)}")
    by_l1, by_ssim = weight * (1 - ssim_weight), weight * ssim_weight
    if image.is_cpu and min(image.shape[:2]) >= WINDOW:
        from splatbase.loss.fused import FusedLoss  # imports Numba

        return FusedLoss.apply(image.permute(2, 0, 1), target.permute(2, 0, 1), (by_l1, by_ssim))
    return by_l1 * (image - target).abs().mean() + by_ssim * (1 - ssim(image, target))
