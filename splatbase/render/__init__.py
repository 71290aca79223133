"""The rasterizer: gsplat for CUDA tensors and Numba kernels for CPU tensors, with the same picture and gradients.

splats = project(gaussians, view, sh_degree)
image = splats.composite(background, keep=mask)
"""

from functools import cache

import torch
from torch import Tensor

from splatbase.errors import Refusal
from splatbase.render.types import MAX_SH_DEGREE, Gaussians, Image, ScreenGradient, Splats, View

__all__ = ["MAX_SH_DEGREE", "Gaussians", "Image", "ScreenGradient", "Splats", "View", "check_device", "project"]


def check_device(device: torch.device) -> None:
    """Refuses a device that cannot render, and readies one that can."""
    if device.type in ("mps", "xpu"):
        raise Refusal(f"The device type '{device.type}' is not supported. Use --machine.device-type cpu or cuda.")
    if device.type != "cpu":
        _ready_gpu()


@cache
def _ready_gpu() -> None:
    from splatbase.render import build, driver, toolkit

    if cause := driver.why_unusable():
        raise Refusal(f"{cause}\n{toolkit.USE_THE_CPU}")
    build.build_gsplat()


def project(
    gaussians: Gaussians,
    view: View,
    sh_degree: int,
    antialiased: bool = False,
    opacity_factor: Tensor | None = None,
    hold_harmonics: bool = False,
) -> Splats:
    """Activates, projects, colours, culls and sorts. `opacity_factor` ([N]) scales opacities, as a constant.

    With `hold_harmonics`, the view-dependent part of the colours is a constant too.
    """
    if not 0 <= sh_degree <= MAX_SH_DEGREE:
        raise Refusal(f"SH degree {sh_degree} is not supported: it must lie between 0 and {MAX_SH_DEGREE}.")
    if gaussians.sh_degree < sh_degree:
        raise ValueError(f"features_rest has too few coefficients for SH degree {sh_degree}")
    # Every ns-* command imports this package, and most need neither back end.
    if gaussians.means.is_cuda:
        from splatbase.render.cuda import CudaSplats

        _ready_gpu()
        return CudaSplats(gaussians, view, sh_degree, antialiased, opacity_factor, hold_harmonics)
    from splatbase.render.cpu.splats import CpuSplats

    return CpuSplats(gaussians, view, sh_degree, antialiased, opacity_factor, hold_harmonics)
