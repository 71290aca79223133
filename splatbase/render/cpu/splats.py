"""The CPU kernels behind the rasterizer's interface and torch's autograd."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatbase.kernels.threads import run
from splatbase.render.cpu import layout
from splatbase.render.cpu.blend import blend
from splatbase.render.cpu.blend_backward import blend_backward
from splatbase.render.cpu.cull import candidates
from splatbase.render.cpu.geometry import CHUNK
from splatbase.render.cpu.layout import ROW, Array
from splatbase.render.cpu.project import project
from splatbase.render.cpu.project_backward import project_backward
from splatbase.render.cpu.tiles import collect_gradients, list_tiles
from splatbase.render.types import Gaussians, Image, ScreenGradient, View


def _array(tensor: Tensor, *shape: int) -> Array:
    """The kernels trust their sizes, so each input is reshaped to the size that they will assume."""
    return np.ascontiguousarray(tensor.detach().numpy(), np.float32).reshape(shape)


def _nothing(dimensions: int) -> Array:
    return np.empty((0,) * dimensions, np.float32)


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, view: View, bands: int, antialiased: bool, factor: Tensor | None, holds: bool, *inputs: Tensor
    ) -> tuple[Tensor, Tensor, Array, Array]:
        means, scales, quats, opacities, dc, rest, pose, origin = inputs
        count = len(means)
        shape = (
            _array(means, count, 3),
            _array(scales, count, 3),
            _array(quats, count, 4),
            _array(opacities, count, 1),
        )
        colours = (_array(dc, count, 3), _array(rest, count, 3 * rest.shape[1]))
        lens = (view.fx, view.fy, view.cx, view.cy, view.width, view.height, view.near, view.blur)
        camera = np.concatenate([_array(pose, 16)[:12], _array(origin, 3), lens], dtype=np.float32)
        ids = candidates(shape, camera)
        rows, radii = torch.empty(len(ids), ROW), torch.zeros(count, dtype=torch.int32)
        tiles_each = np.empty(len(ids), np.int32)
        factors = _nothing(2) if factor is None else _array(factor, count, 1)
        run(project, shape, colours, factors, bands, antialiased, camera, ids, rows.numpy(), radii.numpy(), tiles_each)
        ctx.save_for_backward(rows, *inputs)  # so that torch notices inputs changed in place
        ctx.kernel_inputs = (shape, colours[1], 0 if holds else bands, antialiased, camera, ids)
        ctx.mark_non_differentiable(radii)
        ctx.set_materialize_grads(False)
        return rows, radii, ids, tiles_each

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_rows: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        rows, *inputs = ctx.saved_tensors
        count, bands, moves_camera = len(rows), ctx.kernel_inputs[2], any(ctx.needs_input_grad[-2:])
        gradients: list[Tensor | None] = [torch.empty(tensor.shape) for tensor in inputs[:5]]
        # Without a gradient, the optimizer leaves coefficients that are not in use yet alone.
        gradients.append(torch.empty(inputs[5].shape) if bands and ctx.needs_input_grad[10] else None)
        tables = tuple(_nothing(2) if gradient is None else gradient.flatten(1).numpy() for gradient in gradients)
        d_camera = np.zeros((max(-(-count // CHUNK), 1), 2 * ROW if moves_camera else 0), np.float32)
        row_arrays = (_array(rows, count, ROW), _array(d_rows, count, ROW))
        run(project_backward, *ctx.kernel_inputs, *row_arrays, tables[:4], tables[4:], d_camera)
        d_pose = d_origin = None
        if moves_camera:
            total = torch.from_numpy(d_camera).sum(dim=0)
            d_pose, d_origin = torch.cat([total[:12], torch.zeros(4)]).view(4, 4), total[12:15]
        return *[None] * 5, *gradients, d_pose, d_origin


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        splats: CpuSplats,
        background: Tensor,
        keep: Tensor | None,
        with_depth: bool,
        with_thinned: bool,
        screen_gradient: ScreenGradient,
    ) -> tuple[Tensor | None, ...]:
        view, lists = splats.view, splats.lists
        channels = (3, 1, with_depth, 3 * with_thinned)
        outputs = tuple(torch.empty(int(count), view.height, view.width) if count else None for count in channels)
        kept = (
            np.empty(0, bool)
            if keep is None
            else np.asarray(keep.numpy(), bool).reshape(len(splats.radii)).take(splats.numbers)
        )
        blended = np.zeros_like(lists.blocks)
        images = (_nothing(3) if output is None else output.numpy() for output in outputs)
        run(blend, rows.detach().numpy(), lists, kept, _array(background, 3), blended, *images)
        ctx.save_for_backward(rows, *outputs)
        ctx.context = (lists, splats.slots, splats.numbers, len(splats.radii), kept, blended, screen_gradient)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        rows, *outputs = ctx.saved_tensors
        lists, slots, ids, count, kept, blended, screen_gradient = ctx.context

        # Colours are always peeled; any other output only if it has a gradient.
        d_rgb = torch.zeros_like(outputs[0]) if gradients[0] is None else gradients[0]
        images = [
            (_nothing(3),) * 2 if gradient is None else (_array(output, *output.shape), _array(gradient, *output.shape))
            for output, gradient in zip(outputs, (d_rgb, *gradients[1:]), strict=True)
        ]
        splat_rows = rows.detach().numpy()
        by_slot = torch.empty(len(blended), ROW).numpy(), np.zeros(len(blended), bool)
        run(blend_backward, splat_rows, lists, kept, screen_gradient.absolute, blended, *images, *by_slot)
        d_rows, screen_gradient.value = torch.empty_like(rows), torch.zeros(count, 2)
        run(collect_gradients, slots, *by_slot, ids, d_rows.numpy(), screen_gradient.value.numpy())
        return d_rows, *[None] * 6


class CpuSplats:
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
        shape = (gaussians.means, gaussians.scales, gaussians.quats, gaussians.opacities)
        colours = (gaussians.features_dc, gaussians.features_rest)
        self._rows, self.radii, self.numbers, tiles_each = _Project.apply(
            view,
            (sh_degree + 1) ** 2 - 1,
            antialiased,
            opacity_factor,
            hold_harmonics,
            *shape,
            *colours,
            view.world_to_camera,
            view.origin,
        )
        self.lists, self.slots = list_tiles(self._rows.detach().numpy(), tiles_each, view.width, view.height)

    def composite(
        self, background: Tensor, keep: Tensor | None = None, depth: bool = False, absgrad: bool = False
    ) -> Image:
        return self._blend(self._rows, background, keep, depth, False, absgrad)[0]

    def composite_both(
        self, background: Tensor, keep: Tensor, depth: bool = False, absgrad: bool = False
    ) -> tuple[Image, Tensor]:
        image, thinned = self._blend(self._rows, background, keep, depth, True, absgrad)
        return image, thinned.permute(1, 2, 0)

    def frozen_but_opacities(self) -> CpuSplats:
        frozen = copy(self)
        frozen._rows = self._rows.where(torch.arange(ROW) == layout.LOG_OPACITY, self._rows.detach())
        return frozen

    def weigh(self, pixel_map: Tensor) -> Tensor:
        # The sum wanted is the gradient of ⟨pixel_map, red⟩ by each splat's red. Black is never clamped.
        rows = self._rows.detach().clone()
        rows[:, layout.RED] = 0
        with torch.enable_grad():
            image, _ = self._blend(rows.requires_grad_(), torch.zeros(3), None, False, False, False)
            return self._spread(torch.autograd.grad(image.rgb[..., 0], rows, pixel_map)[0][:, layout.RED])

    def map_ellipses(self, function: Callable[..., Tensor]) -> Tensor:
        x, y, *conic = self._rows.detach()[:, : layout.YY + 1].T.contiguous()
        return self._spread(function(x, y, *(part / layout.CONIC_TO_ROW for part in conic))) * (self.radii > 0)

    def _spread(self, values: Tensor) -> Tensor:
        """From the rows to all the Gaussians."""
        spread = torch.zeros(len(self.radii))
        spread.numpy()[self.numbers] = values.numpy()
        return spread

    def _blend(
        self, rows: Tensor, background: Tensor, keep: Tensor | None, depth: bool, both: bool, absgrad: bool
    ) -> tuple[Image, Tensor]:
        screen_gradient = ScreenGradient(absgrad)
        rgb, alpha, depth_sum, thinned = _Blend.apply(rows, self, background, keep, depth, both, screen_gradient)
        depth_sum = depth_sum.squeeze(0) if depth else None
        return Image(rgb.permute(1, 2, 0), alpha.squeeze(0), depth_sum, screen_gradient), thinned
