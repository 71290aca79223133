"""Whether two pixel grids can show the same picture."""

from pathlib import Path

import numpy as np

from splatbase.capture.messages import dimensions
from splatbase.errors import Refusal

MAP_STRETCH = 0.03  # networks round their output to a multiple of their patch size


def same_shape(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Whether the smaller is the larger scaled, with each side rounded up or down."""
    return abs(a[0] * b[1] - a[1] * b[0]) < max(sum(a), sum(b))


def check_covers(values: np.ndarray, path: Path, photo: str, size: tuple[int, int]) -> None:
    """Refuses a mask or depth map that is not the whole photo at some scale."""
    height, width = values.shape
    if (
        not same_shape((width, height), size)
        and abs(width * size[1] - height * size[0]) > MAP_STRETCH * width * size[1]
    ):
        raise Refusal(
            f"{path} is {dimensions((width, height))}, but {photo} is {dimensions(size)}. "
            "Save it with the photo's proportions and rotation."
        )
