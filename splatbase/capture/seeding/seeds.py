"""Gaussians to start from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from splatbase.capture.capture import Photo
from splatbase.capture.seeding.frames import Frame

SKY_DISTANCE = 30  # over the scene's depth
_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class Seeds:
    xyz: np.ndarray  # [N, 3] float32
    rgb: np.ndarray  # [N, 3] uint8
    scales: np.ndarray  # [N, 3] float32, standard deviations
    opacity: float = 0.1
    quats: np.ndarray | None = None
    """[N, 4] float32, wxyz. Round seeds have none."""
    guessed: np.ndarray | None = None
    """[N] bool: the sky, and what lies far from anything that stereo confirmed."""
    surfaces: dict[int, np.ndarray] = field(default_factory=dict)
    """By a training photo's index, the inverse depths that stereo confirmed, and 0 elsewhere."""
    is_random: bool = False
    origin: str = ""
    """Where they come from and why, for the user."""

    @staticmethod
    def from_points(xyz: np.ndarray, rgb: np.ndarray) -> Seeds:
        """Splatfacto's rule: each is as large as the mean distance to its three nearest neighbours."""
        from scipy.spatial import cKDTree

        distances = cKDTree(xyz).query(xyz, k=[2, 3, 4], workers=-1)[0]
        radius = np.ma.masked_invalid(distances).mean(axis=1).filled(0.01)
        return Seeds(xyz.astype(np.float32), rgb, np.maximum(radius, 1e-7).astype(np.float32)[:, None].repeat(3, 1))

    @staticmethod
    def from_covariances(
        xyz: np.ndarray, rgb: np.ndarray, covariances: np.ndarray, opacity: float, guessed: np.ndarray
    ) -> Seeds:
        from scipy.spatial.transform import Rotation

        variances, axes = np.linalg.eigh(covariances)
        quats = np.roll(Rotation.from_matrix(axes * np.linalg.det(axes)[:, None, None]).as_quat(), 1, axis=1)
        xyz, scales, quats = (values.astype(np.float32) for values in (xyz, np.sqrt(variances), quats))
        return Seeds(xyz, rgb, scales, opacity, quats, guessed)

    def at_most(self, count: int) -> Seeds:
        """A random choice, enlarged to cover as much."""
        if len(self.xyz) <= count:
            return self
        chosen = np.sort(np.random.default_rng(0).choice(len(self.xyz), count, replace=False))
        rows: dict[str, Any] = {
            name: values[chosen] for name, values in vars(self).items() if isinstance(values, np.ndarray)
        }
        rows["scales"] *= np.float32(np.sqrt(len(self.xyz) / count))
        return replace(self, **rows)

    @property
    def measured(self) -> np.ndarray:
        """The positions that tell the scene's size and shape: not the sky's, nor mere guesses."""
        return self.xyz if self.guessed is None or self.guessed.all() else self.xyz[~self.guessed]

    def depths_seen(self, photos: list[Photo]) -> np.ndarray:
        """For each photo, the median depth of the seeds in view; NaN if there are none.

        Only the nearest seed in each cell of a coarse grid counts, as those behind it are most likely hidden.
        """
        xyz, found = self.at_most(_SAMPLE).measured, []
        for photo in photos:
            frame = Frame.of(photo, longer_side=12)
            pixels, depths, inside = frame.project(xyz)
            nearest = np.full(frame.camera.size, np.inf, np.float32)
            np.minimum.at(nearest, tuple(pixels[inside].astype(int).T), depths[inside].astype(np.float32))
            found.append(np.median(nearest[np.isfinite(nearest)]) if inside.any() else np.nan)
        return np.array(found)

    def scene_depth(self, photos: list[Photo]) -> float:
        """The typical distance from a camera to what it sees."""
        depths = self.depths_seen(photos[:: max(len(photos) // 100, 1)])
        return float(np.nanmedian(depths)) if np.isfinite(depths).any() else 1.0
