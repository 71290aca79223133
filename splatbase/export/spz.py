"""Niantic's SPZ format, version 3 (https://github.com/nianticlabs/spz): quantised attributes under gzip.

Values are rounded more coarsely than the format asks wherever the picture allows, which gzip turns into room.
"""

import gzip
import math
import struct

import numpy as np

from splatbase.render import Gaussians
from splatbase.spatial import morton_order

_HEADER = struct.Struct("<4sIIBBBx")
_COLOUR_SCALE = 0.15
_FARTHEST = 4096  # over the median distance from the origin
_POSITION_STEP = 0.25  # at most this share of the pixel that a Gaussian lies in, or of its thickness
_TURN_STEP, _HARMONIC_STEP = 8, 8


def encode_spz(gaussians: Gaussians, pixel_sizes: np.ndarray, antialiased: bool = False) -> bytes:
    """`pixel_sizes` ([N]) are the widths that a pixel of the nearest photo has at each Gaussian."""
    order = morton_order(gaussians.means)
    means, scales, quats, opacities, colours, rest = (values[order].numpy() for values in vars(gaussians).values())
    # Strays are drawn in, and shrunk to look the same, or they would take all the positions' range.
    distances = np.linalg.norm(means, axis=1, keepdims=True).clip(min=1e-12)
    shrinking = np.minimum(_FARTHEST * np.median(distances) / distances, 1)
    means, scales = means * shrinking, scales + np.log(shrinking)
    bits = int(np.clip(math.floor(22.9 - math.log2(max(np.abs(means).max(), 1e-9))), 0, 23))
    sizes = np.maximum(pixel_sizes[order.numpy()], np.exp(scales.min(axis=1)))
    planes = [
        _positions(means * 2.0**bits, _POSITION_STEP * sizes * 2.0**bits),
        _bytes(255 / (1 + np.exp(-opacities))),
        _bytes(255 * (_COLOUR_SCALE * colours + 0.5)),
        _bytes(16 * (scales + 10)),
        _smallest_three(np.roll(quats, -1, axis=1)),
        _bytes(128 * rest + 128, _HARMONIC_STEP),
    ]
    header = _HEADER.pack(b"NGSP", 3, len(means), gaussians.sh_degree, bits, antialiased)
    return gzip.compress(b"".join([header, *(plane.tobytes() for plane in planes)]), 6, mtime=0)


def _bytes(values: np.ndarray, step: int = 1) -> np.ndarray:
    return (np.round(values / step) * step).clip(0, 255).astype(np.uint8)


def _positions(fixed: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """Three bytes each, as multiples of a power of two."""
    steps = 2 ** np.floor(np.log2(tolerances.clip(1, 2**16)))[:, None]
    return (np.round(fixed / steps) * steps).astype("<i4", order="C")[..., None].view(np.uint8)[..., :3]


def _smallest_three(xyzw: np.ndarray) -> np.ndarray:
    """From the top: two bits for the largest component's index, then a sign and nine bits for each other one."""
    largest = np.abs(xyzw).argmax(axis=1)
    is_largest = np.arange(4) == largest[:, None]
    others = (xyzw * np.sign(xyzw[is_largest])[:, None])[~is_largest].reshape(-1, 3)
    sizes = (np.round(np.abs(others) * math.sqrt(2) * 511 / _TURN_STEP) * _TURN_STEP).clip(max=511).astype(np.int64)
    return (largest << 30 | ((sizes | (others < 0) << 9) << [20, 10, 0]).sum(axis=1)).astype("<u4")
