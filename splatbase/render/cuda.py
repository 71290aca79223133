"""The CUDA back end: gsplat's own stages, arranged so that several composites share one projection and sort."""

import math
from collections.abc import Callable
from copy import copy

import gsplat
import torch
from torch import Tensor

from splatbase.render.types import FAR_PLANE, GSPLAT_TILE, Gaussians, Image, ScreenGradient, View


class CudaSplats:
    def __init__(
        self,
        gaussians: Gaussians,
        view: View,
        sh_degree: int,
        antialiased: bool,
        opacity_factor: Tensor | None,
        hold_harmonics: bool = False,
    ) -> None:
        self.view = view
        radii, self._centres, self._depths, self._conics, compensations = gsplat.fully_fused_projection(
            gaussians.means,
            None,
            gaussians.quats,
            gaussians.scales.exp(),
            view.world_to_camera[None],
            view.intrinsics[None],
            view.width,
            view.height,
            eps2d=view.blur,
            near_plane=view.near,
            far_plane=FAR_PLANE,
            calc_compensations=antialiased,
        )
        self.radii = radii[0]
        self._opacities = gaussians.opacities.sigmoid().reshape(1, -1)  # [1, N]
        if antialiased:
            self._opacities = self._opacities * compensations
        if opacity_factor is not None:
            self._opacities = self._opacities * opacity_factor.detach()
        rest, directions = gaussians.features_rest[:, : (sh_degree + 1) ** 2 - 1], gaussians.means - view.origin
        if hold_harmonics:
            rest, directions = rest.detach(), directions.detach()
        coefficients = gaussians.features_dc[:, None]
        if sh_degree > 0:
            coefficients = torch.cat([coefficients, rest], dim=1)
        colours = gsplat.spherical_harmonics(sh_degree, directions, coefficients, self.radii > 0)
        self._colours = (colours + 0.5).clamp_min(0)[None]  # [1, N, 3]
        tiles = (math.ceil(view.width / GSPLAT_TILE), math.ceil(view.height / GSPLAT_TILE))
        _, keys, self._sorted_ids = gsplat.isect_tiles(self._centres, radii, self._depths, GSPLAT_TILE, *tiles)
        self._tile_starts = gsplat.isect_offset_encode(keys, 1, *tiles)

    def composite(
        self, background: Tensor, keep: Tensor | None = None, depth: bool = False, absgrad: bool = False
    ) -> Image:
        # gsplat assigns `absgrad` to the tensor that it is given, so each composite needs its own.
        centres = self._centres.view_as(self._centres)
        screen_gradient = ScreenGradient(absgrad)
        if centres.requires_grad:
            _report_gradient(centres, screen_gradient)
        channels = torch.cat([self._colours, self._depths[..., None]], dim=-1) if depth else self._colours
        opacities = self._opacities if keep is None else self._opacities * keep
        blended, alpha = self._rasterize(centres, self._conics, channels, opacities, absgrad)
        rgb = torch.addcmul(blended[..., :3], 1 - alpha, background).clamp(0, 1)
        return Image(rgb, alpha[..., 0], blended[..., 3] if depth else None, screen_gradient)

    def composite_both(
        self, background: Tensor, keep: Tensor, depth: bool = False, absgrad: bool = False
    ) -> tuple[Image, Tensor]:
        return self.composite(background, None, depth, absgrad), self.composite(background, keep).rgb

    def frozen_but_opacities(self) -> CudaSplats:
        frozen = copy(self)
        for name in ("_centres", "_depths", "_conics", "_colours"):
            setattr(frozen, name, getattr(self, name).detach())
        return frozen

    def weigh(self, pixel_map: Tensor) -> Tensor:
        # The sum wanted is the gradient of ⟨pixel_map, image⟩ by each splat's colour.
        with torch.enable_grad():
            grey = torch.zeros_like(self._opacities[..., None], requires_grad=True)
            image, _ = self._rasterize(self._centres.detach(), self._conics.detach(), grey, self._opacities.detach())
            return torch.autograd.grad(image[..., 0], grey, pixel_map)[0].flatten()

    def map_ellipses(self, function: Callable[..., Tensor]) -> Tensor:
        return function(*self._centres[0].detach().T, *self._conics[0].detach().T).where(self.radii > 0, 0)

    def _rasterize(
        self, centres: Tensor, conics: Tensor, channels: Tensor, opacities: Tensor, absgrad: bool = False
    ) -> tuple[Tensor, Tensor]:
        size = (self.view.width, self.view.height, GSPLAT_TILE)
        image, alpha = gsplat.rasterize_to_pixels(
            centres, conics, channels, opacities, *size, self._tile_starts, self._sorted_ids, absgrad=absgrad
        )
        return image.squeeze(0), alpha.squeeze(0)


def _report_gradient(centres: Tensor, report: ScreenGradient) -> None:
    # The hook must not hold `centres`, or the two would keep each other and their GPU memory alive.
    attributes = centres.__dict__

    def record(gradient: Tensor) -> None:
        report.value = (attributes["absgrad"] if report.absolute else gradient)[0]

    centres.register_hook(record)
