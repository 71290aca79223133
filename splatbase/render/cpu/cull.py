"""Finding the Gaussians that may be in view, so that all later work is on those alone."""

from typing import Any

import numpy as np

from splatbase.kernels.maths import dot, exp
from splatbase.kernels.memory import load_columns, scratch
from splatbase.kernels.threads import kernel, on_all_threads, run, take, worker
from splatbase.kernels.vector import LANES, at_least, mask_bits, sqrt
from splatbase.render.cpu.geometry import CHUNK, CX, CY, FX, FY, centre_of, is_in_view
from splatbase.render.cpu.layout import Array
from splatbase.render.types import ABSENT

_MARGIN = 4.0  # pixels: for the blur, and for rounding the radius up


def candidates(shape: Any, camera: Array) -> Array:
    """Their numbers, in order."""
    count = len(shape[0])
    bits = np.zeros(-(-count // LANES), "<u2")
    run(_cull, shape, camera, bits)
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), count=count, bitorder="little").view(bool)).astype(
        np.uint32
    )


@worker
def _cull_chunks(queue: Array, shape: Any, camera: Array, bits: Array) -> None:
    ids, count = scratch(LANES, np.uint32), len(shape[0])
    while True:
        first = take(queue) * CHUNK
        if first >= count:
            return
        for start in range(first, min(first + CHUNK, count), LANES):
            for lane in range(LANES):
                ids[lane] = min(start + lane, count - 1)
            depth, slope_x, slope_y, _, _, to_x, to_y = centre_of(load_columns(shape[0], ids, 0, 0, 3), camera)
            (a, b, c), (logit,) = load_columns(shape[1], ids, 0, 0, 3), load_columns(shape[3], ids, 0, 0, 1)
            # Of a ball round the Gaussian, stretched as far as the projection can.
            radius = 3.0 * exp(at_least(at_least(a, b), c)) * sqrt(dot(to_x, to_x) + dot(to_y, to_y)) + _MARGIN
            x, y = camera[FX] * slope_x + camera[CX], camera[FY] * slope_y + camera[CY]
            bits[start // LANES] = mask_bits(is_in_view(depth, x, y, radius, camera) & (logit > ABSENT))


@kernel
def _cull(threads: int, args: Any) -> None:
    on_all_threads(threads, _cull_chunks, args)
