"""What COLMAP's text and binary files have in common.

pycolmap's reader is not used: it needs all three files, loads every keypoint, and does not name a faulty line.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

FIX = "Export the model from COLMAP again."

Y_DOWN_TO_Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0]])
"""COLMAP's world usually has y down. nerfstudio's colmap parser turns it the same way."""


@dataclass(frozen=True, eq=False)
class PosedImage:
    name: str
    camera_id: int
    camera_to_world: np.ndarray


def posed_image(name: str, camera_id: int, quaternion: Sequence[float], translation: Sequence[float]) -> PosedImage:
    """From COLMAP's world-to-camera pose in OpenCV axes, whose quaternion is (w, x, y, z)."""
    if not np.isfinite([*quaternion, *translation]).all() or not any(quaternion):
        return PosedImage(name, camera_id, np.full((3, 4), np.nan))
    to_world = Rotation.from_quat([*quaternion[1:], quaternion[0]]).as_matrix().T
    return PosedImage(name, camera_id, np.column_stack([to_world * [1, -1, -1], -to_world @ translation]))
