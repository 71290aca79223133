"""A point cloud in a PLY file."""

from pathlib import Path

import numpy as np

from splatbase.capture.listing import Cloud
from splatbase.capture.messages import refusing

GREY = 128


def read_ply(path: Path) -> Cloud:
    from trimesh.exchange.ply import load_ply

    with refusing(path, "Export the point cloud again, or delete it.", LookupError, TypeError), path.open("rb") as file:
        content = load_ply(file, skip_materials=True, fix_texture=False)
        xyz = np.asarray(content.get("vertices", ()), dtype=np.float64).reshape(-1, 3)
        if len(xyz) != content["metadata"]["_ply_raw"]["vertex"]["length"]:
            raise ValueError("it is cut short")
        colours = content.get("vertex_colors")
        return xyz, np.full(xyz.shape, GREY, np.uint8) if colours is None else _as_bytes(np.asarray(colours)[:, :3])


def _as_bytes(colours: np.ndarray) -> np.ndarray:
    rgb = np.nan_to_num(colours)
    if rgb.dtype.kind == "f" and rgb.max(initial=0) <= 1:
        rgb = np.round(rgb * 255)
    elif rgb.max(initial=0) > 255:
        rgb = rgb // 256
    return rgb.astype(np.uint8)
