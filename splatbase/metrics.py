"""Scores of a render against a photo, both [H, W, 3] in [0, 1]. Pixels outside `mask` ([H, W, 1] bool) never count."""

import math
from typing import Literal

import torch
from torch import Tensor

from splatbase.loss.ssim import ssim_map


def psnr(image: Tensor, photo: Tensor, mask: Tensor | None = None) -> Tensor:
    """At most 100 dB, so that a perfect render still has a finite score."""
    return -10 * _masked_mean((image - photo).square().permute(2, 0, 1), mask).clamp_min(1e-10).log10()


def ssim(image: Tensor, photo: Tensor, mask: Tensor | None = None, padded: bool = False) -> Tensor:
    """Splatfacto's SSIM or, `padded`, that of the sparse-view papers."""
    return _masked_mean(ssim_map(*_blacked_out(image, photo, mask), padded), mask)


def avge(psnr: float, padded_ssim: float, lpips_vgg: float) -> float:
    """The geometric mean of MSE, √(1 − SSIM) and LPIPS (RegNeRF's average error)."""
    return (10 ** (-psnr / 10) * math.sqrt(max(1 - padded_ssim, 0)) * lpips_vgg) ** (1 / 3)


class Lpips:
    """LPIPS (Zhang et al. 2018). Building it downloads the network's weights once."""

    SMALLEST_SIDE = 32

    def __init__(self, net: Literal["alex", "vgg"], device: torch.device) -> None:
        from torchmetrics.functional.image.lpips import _LPIPS  # slow to import

        self._network = _LPIPS(net=net, pnet_rand=net == "vgg")
        if net == "vgg":
            from huggingface_hub import hf_hub_download
            from safetensors.torch import load_file

            # torchvision's own weights. LPIPS has the same layers under the same numbers, dealt into slices.
            weights = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
            layers = self._network.net
            layers.load_state_dict({key: weights["features." + key.split(".", 1)[1]] for key in layers.state_dict()})
        self._network.to(device)

    @torch.no_grad()
    def __call__(self, image: Tensor, photo: Tensor, mask: Tensor | None = None, rescale: bool = True) -> Tensor:
        """Splatfacto rescales to the [-1, 1] that the network expects. The sparse-view papers do not."""
        self._network.spatial = mask is not None
        batches = (side.contiguous()[None].permute(0, 3, 1, 2) for side in _blacked_out(image, photo, mask))
        return _masked_mean(self._network(*batches, normalize=rescale)[0], mask)


def _blacked_out(image: Tensor, photo: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    return (image, photo) if mask is None else (image * mask, photo * mask)


def _masked_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """`values` ([C, H', W']) may lack an equal margin on each side. If it then holds no masked pixel, all count."""
    if mask is None:
        return values.mean()
    top, left = (mask.shape[0] - values.shape[1]) // 2, (mask.shape[1] - values.shape[2]) // 2
    inside = mask[top : top + values.shape[1], left : left + values.shape[2], 0]
    return values[:, inside | ~inside.any()].mean()
