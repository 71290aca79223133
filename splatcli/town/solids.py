"""The shapes that the town is made of, and the grid that finds them along a ray."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

Vec = tuple[float, float, float]

CELL = 3.0


class Material(IntEnum):
    PAINT = 0
    BRICK = 1
    PLASTER = 2
    TILES = 3
    PLOT = 4
    LEAVES = 5
    CABIN = 6
    AWNING = 7


# A box whose top is inset by (inset_x, inset_y), which gives roofs and windscreens; if round, the ellipsoid inside it.
SOLID = np.dtype(
    [(name, "f8") for name in ("x0", "y0", "z0", "x1", "y1", "z1", "inset_x", "inset_y", "red", "green", "blue")]
    + [("material", "i8"), ("round", "i8")]
)


class Grid(NamedTuple):
    """Square columns over the ground plan, centred on the origin."""

    tops: np.ndarray  # [columns along x, along y]: the height of the tallest solid
    starts: np.ndarray  # [columns + 1]: each column's slice of members
    members: np.ndarray  # indices of solids
    ceiling: float


def build_grid(solids: np.ndarray) -> Grid:
    half_x, half_y = (int(max(-solids[f"{a}0"].min(), solids[f"{a}1"].max()) / CELL) + 2 for a in "xy")
    tops = np.zeros((2 * half_x, 2 * half_y))
    columns: list[list[int]] = [[] for _ in range(tops.size)]
    for index, (x0, y0, _, x1, y1, top, *_) in enumerate(solids.tolist()):
        for i in range(int(x0 / CELL + half_x), int(x1 / CELL + half_x) + 1):
            for j in range(int(y0 / CELL + half_y), int(y1 / CELL + half_y) + 1):
                columns[i * 2 * half_y + j].append(index)
                tops[i, j] = max(tops[i, j], top)
    starts = np.cumsum([0, *map(len, columns)])
    return Grid(tops, starts, np.array([index for column in columns for index in column]), float(tops.max()))
