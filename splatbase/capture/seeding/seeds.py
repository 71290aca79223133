"""Round Gaussians to start from."""

from dataclasses import dataclass, replace

import numpy as np

from splatbase.capture.capture import Photo
from splatbase.capture.seeding.frames import Frame

_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class Seeds:
    xyz: np.ndarray  # [N, 3] float32
    rgb: np.ndarray  # [N, 3] uint8
    radius: np.ndarray  # [N] float32, a standard deviation
    opacity: float = 0.1
    smear: np.ndarray | None = None
    """[N, 3]: a further standard deviation in one direction, where the depth is in doubt."""
    origin: str = ""
    """Where they come from and why, for the user."""

    @staticmethod
    def from_points(xyz: np.ndarray, rgb: np.ndarray) -> "Seeds":
        """Splatfacto's rule: each is as large as the mean distance to its three nearest neighbours."""
        from scipy.spatial import cKDTree

        distances = cKDTree(xyz).query(xyz, k=[2, 3, 4], workers=-1)[0]
        radius = np.ma.masked_invalid(distances).mean(axis=1).filled(0.01)
        return Seeds(xyz.astype(np.float32), rgb, np.maximum(radius, 1e-7).astype(np.float32))

    def at_most(self, count: int) -> "Seeds":
        """A random choice, enlarged to cover as much."""
        if len(self.xyz) <= count:
            return self
        chosen = np.sort(np.random.default_rng(0).choice(len(self.xyz), count, replace=False))
        radius = self.radius[chosen] * np.float32(np.sqrt(len(self.xyz) / count))
        return replace(
            self,
            xyz=self.xyz[chosen],
            rgb=self.rgb[chosen],
            radius=radius,
            smear=None if self.smear is None else self.smear[chosen],
        )

    def depths_seen(self, photos: list[Photo]) -> np.ndarray:
        """For each photo, the median depth of the seeds in view; NaN if there are none.

        Only the nearest seed in each cell of a coarse grid counts, as those behind it are most likely hidden.
        """
        xyz, found = self.at_most(_SAMPLE).xyz, []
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
