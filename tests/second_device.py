"""Runs a command as if there were a GPU: `python -m tests.second_device -m nerfstudio.scripts.train dropoutgs …`.

Tensors on it refuse what CUDA's refuse, and gsplat's own wrappers run on stand-ins for its compiled kernels. `COUNTS`
tallies kernels, bytes and waits.
"""

import os
import runpy
import sys
import types
from collections import Counter
from functools import partial
from importlib.machinery import ModuleSpec

import torch
from gsplat.cuda import _torch_impl as reference
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "second"
_MEMORY = 2**33
COUNTS: Counter[str] = Counter()
_LIBRARY = torch.library.Library("aten", "IMPL")
_TAKE_HOST_TENSORS = {"copy_", "index", "_index_put_impl_"}
_TAKE_HOST_SCALARS = {"fill_", "masked_fill_", "index_fill_"}
_LAUNCH_NOTHING = {"empty", "empty_strided", "set_", "resize_", "_local_scalar_dense"}

# The device: torch's spare back end, whose tensors point into host memory.


def _is_ours(value):
    return isinstance(value, torch.Tensor | torch.UntypedStorage) and value.device.type == NAME


def _alias(storage, device):
    return torch._C._construct_storage_from_data_pointer(storage.data_ptr(), device, storage.nbytes())


def _to_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not _is_ours(value):
        return value
    if isinstance(value, torch.UntypedStorage):
        return value.host if hasattr(value, "host") else _alias(value, torch.device("cpu"))
    layout = (value.storage_offset(), value.shape, value.stride())
    return torch.empty(0, dtype=value.dtype).set_(_to_host(value.untyped_storage()), *layout)


def _to_device(host, into=None):
    storage = _alias(host.untyped_storage(), torch.device(NAME, 0))
    storage.host = host.untyped_storage()  # keeps the memory alive
    into = torch._C._acc.create_empty_tensor((0,), host.dtype) if into is None else into
    layout = (host.storage_offset(), host.shape, host.stride())
    return torch.ops.aten.set_.source_Storage_storage_offset._op_dk(torch._C.DispatchKey.CPU, into, storage, *layout)


def _check(op, name, args, tensors):
    """Refuses what CUDA refuses, and notes what makes the host wait."""
    on_host = [tensor for tensor in tensors if not _is_ours(tensor)]
    takes_scalars = torch.Tag.pointwise in op.tags or name in _TAKE_HOST_SCALARS
    if name in _TAKE_HOST_TENSORS:
        by_mask = name != "copy_" and any(index is not None and index.dtype == torch.bool for index in args[1])
        is_queued = name == "copy_" and _is_ours(args[0]) and args[2:] == (True,)  # non_blocking
        if by_mask or (not is_queued and any(tensor.ndim or name == "copy_" for tensor in on_host)):
            COUNTS[f"wait: {name}"] += 1
        if name != "copy_" and not _is_ours(args[0]):
            raise RuntimeError(f"{op}: indices on the device for a tensor on the host")
    elif any(tensor.ndim or not takes_scalars or (tensor is args[0] and name[-1] == "_") for tensor in on_host):
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    if name in ("_local_scalar_dense", "nonzero", "masked_select", "equal"):
        COUNTS[f"wait: {name}"] += 1
    if name == "_fused_adam_":
        for group in zip(*args[:4], strict=True):
            if len({tuple(s for s, n in zip(t.stride(), t.shape, strict=True) if n != 1) for t in group}) > 1:
                raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout")


def _count_kernel(*arguments):
    moved = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    COUNTS.update(kernels=1, bytes=sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in moved))


def _run(op, *args, **kwargs):
    name = op.overloadpacket.__name__
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    _check(op, name, args, tensors)
    hosts = {id(tensor): _to_host(tensor) for tensor in tensors}
    args, kwargs = tree_map(lambda leaf: hosts[id(leaf)] if id(leaf) in hosts else _to_host(leaf), (args, kwargs))
    if not torch._C._should_allow_numbers_as_tensors(name):  # the dispatcher has unwrapped them
        kinds = (str(argument.type) for argument in op._schema.arguments)
        args = [torch.as_tensor(arg) if kind == "Tensor" else arg for arg, kind in zip(args, kinds, strict=False)]
    result = op(*args, **kwargs)
    if not op.is_view and name not in _LAUNCH_NOTHING:
        _count_kernel(tensors, result)

    def returned(host):
        given = next((tensor for tensor in tensors if hosts[id(tensor)] is host), None)
        return _to_device(host, given) if given is None or _is_ours(given) else given

    return tree_map_only(torch.Tensor, returned, result)


class _CudaMeansOurs(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        def ours(value):
            return f"{NAME}:0" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value

        if function is torch.Tensor.cuda:
            return args[0].to(NAME)
        return function(*map(ours, args), **{key: ours(value) for key, value in (kwargs or {}).items()})


class _HostGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")


# gsplat's compiled module, under its own Python wrappers. What it leaves unwritten is NaN.


def _kernel(function):
    def call(*args):
        for tensor in (arg for arg in args if isinstance(arg, torch.Tensor)):
            assert _is_ours(tensor) and tensor.is_contiguous(), f"{function.__name__} needs contiguous CUDA tensors"
            assert tensor.dtype == torch.float32 or not tensor.is_floating_point()
        with torch.utils._python_dispatch._disable_current_modes():
            result = function(*map(_to_host, args))
            _count_kernel(args, result)
            return tree_map_only(torch.Tensor, lambda t: _to_device(t.contiguous()), result)

    return call


def _pull_back(function, inputs, gradients):
    with torch.enable_grad():
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        total = sum((out * back).sum() for out, back in zip(function(*leaves), gradients, strict=True))
        return torch.autograd.grad(total, leaves, materialize_grads=True)


def _spread(rows, kept):
    return rows.new_zeros(len(kept), *rows.shape[1:]).index_put((kept,), rows)


def _project(means, quats, scales, viewmats, Ks, *settings):
    covariances, _ = reference._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    return reference._fully_fused_projection(means, covariances, viewmats, Ks, *settings, calc_compensations=True)


def fully_fused_projection_fwd(means, _covars, *rest):
    radii, centres, depths, conics, compensations = _project(means, *rest[:-3])
    for unwritten in (centres, depths, conics):
        unwritten[radii <= 0] = torch.nan
    return radii, centres, depths, conics, torch.where(radii > 0, compensations, 0)


def fully_fused_projection_bwd(means, _covars, quats, scales, viewmats, Ks, width, height, eps2d, _model, radii, *rest):
    seen, gradients = radii[0] > 0, [gradient for gradient in rest[2:6] if gradient is not None]
    *rows, by_pose = _pull_back(
        lambda *leaves: _project(*leaves, Ks, width, height, eps2d)[1 : 1 + len(gradients)],
        (means[seen], quats[seen], scales[seen], viewmats),
        [gradient[:, seen] for gradient in gradients],
    )
    by_means, by_quats, by_scales = (_spread(gradient, seen) for gradient in rows)
    return by_means, None, by_quats, by_scales, by_pose


def compute_sh_fwd(degree, directions, coefficients, masks):
    return torch.where(masks[..., None], reference._spherical_harmonics(degree, directions, coefficients), torch.nan)


def compute_sh_bwd(_count, degree, directions, coefficients, masks, gradient, _wanted):
    inputs = (coefficients[masks], directions[masks])
    found = _pull_back(lambda c, d: [reference._spherical_harmonics(degree, d, c)], inputs, [gradient[masks]])
    by_coefficients, by_directions = (_spread(rows, masks.flatten()) for rows in found)
    return by_coefficients.view_as(coefficients), by_directions.view_as(directions)


def isect_tiles(centres, radii, depths, _cameras, _gaussians, _count, size, across, down, *_):
    corners = torch.cartesian_prod(torch.arange(down), torch.arange(across)).flip(1)[:, None]
    low, high = ((centres[0] - radii.T) / size).floor(), ((centres[0] + radii.T) / size).ceil()
    listed = ((corners >= low) & (corners < high)).all(dim=2) & (radii > 0)
    tiles, ids = listed.nonzero().T
    keys, order = (tiles << 32 | depths[0, ids].view(torch.int32)).sort(stable=True)
    return listed.sum(dim=0, dtype=torch.int32)[None], keys, ids[order].int()


def _isect_tiles_and_wait(*args):
    counts, keys, ids = _kernel(isect_tiles)(*args)
    counts.flatten().cumsum(0)[-1].item()  # as isect_tiles.cu does
    return counts, keys, ids


def isect_offset_encode(keys, _cameras, across, down):
    return torch.searchsorted(keys >> 32, torch.arange(down * across)).int().view(1, down, across)


def _tiles(width, height, size, starts, ids):
    """Each tile's area, splats and pixel centres."""
    pixels = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=2) + 0.5
    for tile, listed in enumerate(ids.long().tensor_split(starts.flatten()[1:].tolist())):
        area = tuple(slice(size * index, size * index + size) for index in divmod(tile, starts.shape[2]))
        yield (0, *area), (0, listed), pixels[area]


def _blend(offsets, conics, colours, opacities):
    (dx, dy), (a, b, c) = offsets.unbind(-1), conics[:, :, None, None].unbind(1)
    alpha = (opacities[:, None, None] * torch.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)).clamp(max=0.999)
    alpha = torch.where(alpha >= 1 / 255, alpha, 0)
    after = torch.cumprod(1 - alpha, dim=0)
    weights = torch.where(after > 1e-4, alpha * after / (1 - alpha), 0)
    return torch.einsum("nhw,nc->hwc", weights, colours), weights.sum(dim=0)[..., None]


def rasterize_to_pixels_fwd(centres, conics, colours, opacities, _background, _masks, width, height, *tiling):
    image, alpha = torch.empty(1, height, width, colours.shape[2]), torch.empty(1, height, width, 1)
    for area, at, pixels in _tiles(width, height, *tiling):
        image[area], alpha[area] = _blend(centres[at][:, None, None] - pixels, conics[at], colours[at], opacities[at])
    return image, alpha, torch.zeros(1, height, width, dtype=torch.int32)


def rasterize_to_pixels_bwd(centres, conics, colours, opacities, _background, _masks, *rest):
    totals = [torch.zeros_like(tensor) for tensor in (centres, centres, conics, colours, opacities)]
    for area, at, pixels in _tiles(*rest[:5]):
        inputs = (centres[at][:, None, None] - pixels, conics[at], colours[at], opacities[at])
        by_pixel, *others = _pull_back(_blend, inputs, (rest[7][area], rest[8][area]))
        for total, part in zip(totals, (by_pixel.abs().sum((1, 2)), by_pixel.sum((1, 2)), *others), strict=True):
            total[at] += part
    return totals


def _interpret_triton():
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.runtime.interpreter import InterpretedFunction

    from splatbase.loss import gpu

    def run(function, *args, **options):
        return _kernel(lambda *hosts: interpret(function, *hosts, **options))(*args)

    interpret, InterpretedFunction.run = InterpretedFunction.run, run
    gpu.TILE.update(ROWS=64, COLUMNS=128)  # the interpreter is slow to start each program


def install():
    _interpret_triton()
    _setup_privateuseone_for_python_backend(NAME)
    for full_name in torch._C._dispatch_get_all_op_names():
        space, _, name = full_name.partition("::")
        on_cuda = torch._C._dispatch_has_kernel_for_dispatch_key(full_name, "CUDA")
        if space == "aten" and (on_cuda or name in ("copy_", "convolution", "convolution_backward")):
            packet, _, overload = name.partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            _LIBRARY.impl(name, partial(_run, op), "PrivateUse1")

    compiled = sys.modules["gsplat.csrc"] = types.ModuleType("gsplat.csrc")
    compiled.__spec__ = ModuleSpec("gsplat.csrc", None)
    vars(compiled).update({name: _kernel(f) for name, f in globals().items() if name.endswith(("wd", "_encode"))})
    compiled.isect_tiles, compiled.CameraModelType, compiled.PINHOLE = _isect_tiles_and_wait, None, 0

    torch.Tensor.is_cuda = property(_is_ours)
    torch.Generator = _HostGenerator
    torch.cuda.is_available = lambda: True
    torch.cuda.get_device_capability, torch.cuda.get_arch_list = lambda *_: (9, 0), lambda: ["sm_90"]
    torch.cuda.mem_get_info = lambda *_: (_MEMORY, _MEMORY)
    torch.cuda.synchronize = lambda *_: None
    torch.cuda.get_rng_state, torch.cuda.set_rng_state = torch.get_rng_state, torch.set_rng_state
    torch.autograd.set_multithreading_enabled(False)
    _CudaMeansOurs().__enter__()


if __name__ == "__main__":
    sys.modules["tests.second_device"] = sys.modules[__name__]
    install()
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
