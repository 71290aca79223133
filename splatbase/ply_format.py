"""The binary PLY format."""

from typing import BinaryIO

import numpy as np

_TYPES = {"<f4": "float", "|u1": "uchar"}
_POINT = np.dtype([*((axis, "<f4") for axis in "xyz"), *((channel, "u1") for channel in ("red", "green", "blue"))])


def write_vertices(file: BinaryIO, vertices: np.ndarray, *comments: str) -> None:
    """Each field of the structured array becomes a property."""
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    header += [f"element vertex {len(vertices)}"]
    header += [f"property {_TYPES[vertices.dtype[name].str]} {name}" for name in vertices.dtype.names or ()]
    file.write("\n".join([*header, "end_header\n"]).encode())
    file.write(np.ascontiguousarray(vertices).data)


def write_points(file: BinaryIO, xyz: np.ndarray, rgb: np.ndarray) -> None:
    write_vertices(file, np.rec.fromarrays([*xyz.T, *rgb.T], _POINT))
