"""The ways in which programs write the same pose."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

_OPENCV = np.diag([1.0, -1, -1])
_DIRECTIONS = [("right", "left"), ("up", "down"), ("backward", "forward")]


@dataclass(frozen=True, eq=False)
class Convention:
    kind: Literal["camera to world", "world to camera", "camera to world, with the rotation transposed"]
    axes: np.ndarray  # [3, 3]: OpenGL's axes in the camera's

    def read(self, poses: np.ndarray) -> np.ndarray:
        """[N, 3, 4] as written, to camera to world in OpenGL axes."""
        rotations, positions = poses[..., :3], poses[..., 3:]
        if self.kind != "camera to world":
            rotations = rotations.swapaxes(1, 2)
        if self.kind == "world to camera":
            positions = -rotations @ positions
        return np.concatenate([rotations @ self.axes, positions], axis=2)

    def __str__(self) -> str:
        words = (_DIRECTIONS[np.abs(row).argmax()][int(row.sum() < 0)] for row in self.axes)
        axes = ", ".join(f"{axis} {word}" for axis, word in zip("xyz", words, strict=True))
        name = "OpenCV's " if (self.axes == _OPENCV).all() else "OpenGL's " if self.axes.trace() == 3 else ""
        return f"{self.kind}, in {name}axes ({axes})"


_ALL_AXES = [np.eye(3), _OPENCV]
_ALL_AXES += [
    axes
    for axes in Rotation.create_group("O").as_matrix().round()
    if not any((axes == usual).all() for usual in (np.eye(3), _OPENCV))
]
CONVENTIONS = [
    Convention(kind, axes)
    for axes in _ALL_AXES
    for kind in ("camera to world", "world to camera", "camera to world, with the rotation transposed")
]
"""The likeliest first, starting with the one that every layout is read in."""
