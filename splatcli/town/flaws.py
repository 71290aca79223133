"""What real captures have and a ray caster lacks."""

import numpy as np
from scipy.spatial.transform import Rotation

from splatcli.town.cameras import Photo

_DRONE_GAINS = np.array([1.15, 1.05, 0.92])
_EXPOSURE, _TINT = 0.06, 0.02  # standard deviations of the gains' logarithms
_TURN, _SHIFT = 0.2, 0.005  # likewise, in pixels and metres


def exposed(image: np.ndarray, photo: Photo, generator: np.random.Generator) -> np.ndarray:
    gains = np.exp(generator.normal(0, _EXPOSURE) + generator.normal(0, _TINT, 3))
    gains *= 1 if photo.name.startswith("street") else _DRONE_GAINS
    return (image * gains).round().clip(0, 255).astype(np.uint8)


def misplaced(photo: Photo, focal: float, generator: np.random.Generator) -> Photo:
    pose = photo.pose.copy()
    pose[:3, :3] = Rotation.from_rotvec(generator.normal(0, _TURN / focal, 3)).as_matrix() @ pose[:3, :3]
    pose[:3, 3] += generator.normal(0, _SHIFT, 3)
    return Photo(photo.name, pose)
