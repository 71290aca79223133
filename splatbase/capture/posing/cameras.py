"""The cameras of a few photos while they are being placed, and the depths that they give to matches."""

from dataclasses import dataclass, replace

import numpy as np

from splatbase.capture.posing.agreement import angles_between
from splatbase.capture.posing.tracks import Tracks
from splatbase.kernels.threads import kernel


@dataclass(frozen=True, eq=False)
class Cameras:
    """In OpenCV axes. A lens is (log focal length, cx, cy, k), as in COLMAP's SIMPLE_DIVISION."""

    placed: np.ndarray  # [photos] bool
    rotations: np.ndarray  # [photos, 3, 3], camera to world
    centres: np.ndarray  # [photos, 3]
    lens_of: np.ndarray  # [photos]
    lenses: np.ndarray  # [lenses, 4]
    expected: np.ndarray  # [lenses, 4]: what is known of the lenses beforehand
    leeway: np.ndarray  # [lenses, 4]: its standard deviation

    def with_pose(self, photo: int, rotation: np.ndarray, centre: np.ndarray) -> Cameras:
        new = replace(self, placed=self.placed.copy(), rotations=self.rotations.copy(), centres=self.centres.copy())
        new.placed[photo], new.rotations[photo], new.centres[photo] = True, rotation, centre
        return new

    def without(self, *photos: int) -> Cameras:
        return replace(self, placed=self.placed & ~np.isin(np.arange(len(self.placed)), photos))

    def zoomed(self, zoom: float, lens: int | slice = slice(None)) -> Cameras:
        """With `zoom` times the expected focal length."""
        lenses = self.lenses.copy()
        lenses[lens, 0] = self.expected[lens, 0] + np.log(zoom)
        return replace(self, lenses=lenses)

    @property
    def photos(self) -> list[int]:
        return np.flatnonzero(self.placed).tolist()

    @property
    def unplaced(self) -> list[int]:
        return np.flatnonzero(~self.placed).tolist()

    def poses(self) -> np.ndarray:
        """[placed, 3, 4], camera to world."""
        return np.concatenate([self.rotations, self.centres[:, :, None]], axis=2)[self.placed]

    @property
    def focals(self) -> np.ndarray:
        return np.exp(self.lenses[self.lens_of, 0])

    def rays(self, photos: np.ndarray | int, pixels: np.ndarray) -> np.ndarray:
        """[N, 3], in the photos' own axes."""
        lenses = self.lenses[self.lens_of[photos]]
        offsets = (pixels - lenses[..., 1:3]) * np.exp(-lenses[..., :1])
        return np.column_stack([offsets, 1 + lenses[..., 3] * (offsets[:, 0] ** 2 + offsets[:, 1] ** 2)])

    def world_rays(self, photos: np.ndarray | int, pixels: np.ndarray) -> np.ndarray:
        return np.einsum("...ij,...j->...i", self.rotations[photos], self.rays(photos, pixels))

    def project(self, photo: int, directions: np.ndarray) -> np.ndarray:
        """The pixels [N, 2] that look along directions of the world; NaN if there is none."""
        log_focal, cx, cy, k = self.lenses[self.lens_of[photo]]
        local = directions @ self.rotations[photo]
        with np.errstate(invalid="ignore", divide="ignore"):
            flat = local[:, :2] / np.where(local[:, 2:] > 0, local[:, 2:], np.nan)
            bent = 2 * flat / (1 + np.sqrt(1 - 4 * k * np.square(flat).sum(axis=1, keepdims=True)))
        return np.exp(log_focal) * bent + (cx, cy)


@dataclass(frozen=True, eq=False)
class Fit:
    """The matches that agree with some cameras."""

    cameras: Cameras
    tracks: Tracks
    nearness: np.ndarray  # for each match: the inverse depth of its point, along the anchor's ray
    errors: np.ndarray  # for each match, in pixels

    def __getitem__(self, rows: np.ndarray) -> Fit:
        return Fit(self.cameras, self.tracks[rows], self.nearness[rows], self.errors[rows])

    def points(self) -> np.ndarray:
        """[N, 3], for each match."""
        rays = self.cameras.world_rays(self.tracks.source, self.tracks.anchor)
        return self.cameras.centres[self.tracks.source] + rays / self.nearness[:, None]

    def parallaxes(self) -> np.ndarray:
        """For each match, the angle between its two rays."""
        points, centres = self.points(), self.cameras.centres
        return angles_between(points - centres[self.tracks.source], points - centres[self.tracks.target])

    def typical_error(self) -> float:
        """In pixels: what right matches err by."""
        return max(0.05, 1.5 * float(np.median(self.errors))) if len(self.errors) else 1.0


def triangulate(cameras: Cameras, tracks: Tracks, tolerance: float) -> Fit:
    """Gives each point the depth that the most of its matches agree on, to within `tolerance` pixels."""
    tracks = tracks.among(cameras.placed)
    nearness, errors = _best_depths(
        tracks.point,
        cameras.world_rays(tracks.source, tracks.anchor),
        cameras.world_rays(tracks.target, tracks.pixel),
        cameras.centres[tracks.source] - cameras.centres[tracks.target],
        cameras.focals[tracks.target] * tracks.precision,
        tolerance,
    )
    return Fit(cameras, tracks, nearness, errors)[errors < tolerance]


@kernel
def _best_depths(
    point: np.ndarray, rays: np.ndarray, sights: np.ndarray, baselines: np.ndarray, focals: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    # A match's squared error, times the squared length of ray + nearness * baseline, is a quadratic in nearness.
    misses, lengths, ahead = np.empty((len(point), 3)), np.empty((len(point), 3)), np.empty((len(point), 2))
    for i in range(len(point)):
        ray, sight, baseline = rays[i], sights[i], baselines[i]
        size = np.sqrt(dot(sight, sight))
        a, b = dot(ray, sight) / size, dot(baseline, sight) / size
        rr, rb, bb, gain = dot(ray, ray), dot(ray, baseline), dot(baseline, baseline), (focals[i] * size) ** 2
        misses[i, 0], misses[i, 1], misses[i, 2] = gain * (rr - a * a), gain * (rb - a * b), gain * (bb - b * b)
        lengths[i, 0], lengths[i, 1], lengths[i, 2], ahead[i, 0], ahead[i, 1] = rr, rb, bb, a, b
    nearness, errors = np.zeros(len(point)), np.zeros(len(point))
    start = 0
    while start < len(point):
        stop = start + 1
        while stop < len(point) and point[stop] == point[start]:
            stop += 1
        best, least = 0.0, np.inf
        for proposer in range(start, stop):
            guess, cost, pull, weight = max(-misses[proposer, 1] / (misses[proposer, 2] + 1e-30), 1e-6), 0.0, 0.0, 1e-30
            for i in range(start, stop):
                error = _squared_error(misses[i], lengths[i], ahead[i], guess)
                cost += min(error, tolerance**2)
                if error < 4 * tolerance**2:
                    pull, weight = pull - misses[i, 1], weight + misses[i, 2]
            if cost < least:
                best, least = max(pull / weight, 1e-6), cost
        for i in range(start, stop):
            nearness[i], errors[i] = best, np.sqrt(_squared_error(misses[i], lengths[i], ahead[i], best))
        start = stop
    return nearness, errors


@kernel
def _squared_error(miss: np.ndarray, length: np.ndarray, ahead: np.ndarray, nearness: float) -> float:
    if ahead[0] + nearness * ahead[1] <= 0:
        return np.inf
    squared_miss = miss[0] + nearness * (2 * miss[1] + nearness * miss[2])
    return max(0.0, squared_miss / (length[0] + nearness * (2 * length[1] + nearness * length[2])))


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
