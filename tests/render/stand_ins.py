"""Torch equivalents of gsplat's CUDA calls, so that the CUDA back end's own logic is tested without a GPU."""

import inspect

import gsplat
import torch
from gsplat.cuda import _torch_impl as reference

from tests.render.oracle import dense_weights, pixel_centres


def fully_fused_projection(means, quats, scales, viewmats, Ks, width, height, covars, packed, **rest):
    assert covars is None and not packed and viewmats.shape == (1, 4, 4) and Ks.shape == (1, 3, 3)
    options = {name: rest[name] for name in ("eps2d", "near_plane", "far_plane", "calc_compensations")}
    covariances, _ = reference._quat_scale_to_covar_preci(quats.double(), scales.double(), compute_preci=False)
    radii, *floats = reference._fully_fused_projection(
        means.double(), covariances, viewmats.double(), Ks.double(), width, height, **options
    )
    return radii, *(None if tensor is None else tensor.float() for tensor in floats)


def spherical_harmonics(degrees_to_use, dirs, coeffs, masks):
    assert dirs.shape[:-1] == coeffs.shape[:-2] == masks.shape
    return reference._spherical_harmonics(degrees_to_use, dirs, coeffs) * masks[..., None]


def isect_tiles(means2d, radii, depths, tile_size, tile_width, tile_height, sort, **_):
    return reference._isect_tiles(means2d, radii, depths, tile_size, tile_width, tile_height, sort)


def isect_offset_encode(isect_ids, n_cameras, tile_width, tile_height):
    return reference._isect_offset_encode(isect_ids, n_cameras, tile_width, tile_height)


class Offsets(torch.autograd.Function):
    """From every pixel to every splat. As in gsplat, `absgrad` is assigned to the saved tensor."""

    @staticmethod
    def forward(ctx, means2d, pixels, absgrad):
        ctx.save_for_backward(means2d)
        ctx.absgrad = absgrad
        return means2d[0, :, None, None].double() - pixels

    @staticmethod
    def backward(ctx, gradient):
        if ctx.absgrad:
            ctx.saved_tensors[0].absgrad = gradient.abs().sum((1, 2))[None].float()
        return gradient.sum((1, 2))[None].float(), None, None


def rasterize_to_pixels(
    means2d, conics, colors, opacities, image_width, image_height, tile_size, isect_offsets, flatten_ids, absgrad, **_
):
    count = means2d.shape[1]
    assert conics.shape == (1, count, 3) and colors.shape[:2] == opacities.shape == (1, count)
    offsets = Offsets.apply(means2d, pixel_centres(image_width, image_height, means2d), absgrad)
    weights = offsets[..., 0] * 0
    starts = [*isect_offsets.flatten().tolist(), len(flatten_ids)]
    for tile in range(isect_offsets.numel()):
        ids = flatten_ids[starts[tile] : starts[tile + 1]].long()
        top, left = (tile_size * index for index in divmod(tile, isect_offsets.shape[2]))
        area = (ids, slice(top, top + tile_size), slice(left, left + tile_size))
        weights[area] = dense_weights(offsets[area], conics[0, ids], opacities[0, ids], True)
    image = torch.einsum("nhw,nc->hwc", weights, colors[0].double())
    return image[None].float(), weights.sum(0)[None, ..., None].float()


def install(monkeypatch):
    """Each call is bound against the real function's signature before its stand-in runs."""
    for stand_in in (
        fully_fused_projection,
        spherical_harmonics,
        isect_tiles,
        isect_offset_encode,
        rasterize_to_pixels,
    ):
        signature = inspect.signature(getattr(gsplat, stand_in.__name__))

        def call(*args, signature=signature, stand_in=stand_in, **kwargs):
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return stand_in(**bound.arguments)

        monkeypatch.setattr(gsplat, stand_in.__name__, call)
