"""The binary PLY format."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

_TYPES = {"<f4": "float", "|u1": "uchar"}
_POINT = np.dtype([*((axis, "<f4") for axis in "xyz"), *((channel, "u1") for channel in ("red", "green", "blue"))])


def write_header(file: BinaryIO, count: int, vertex: np.dtype, comments: Sequence[str] = ()) -> None:
    """Each field of `vertex` becomes a property."""
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    header += [f"element vertex {count}"]
    header += [f"property {_TYPES[vertex[name].str]} {name}" for name in vertex.names or ()]
    file.write("\n".join([*header, "end_header\n"]).encode())


def write_points(file: BinaryIO, xyz: np.ndarray, rgb: np.ndarray) -> None:
    write_header(file, len(xyz), _POINT)
    file.write(np.rec.fromarrays([*xyz.T, *rgb.T], _POINT).tobytes())
