"""Cameras and the points that they see, and the checks that every such model must pass."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from splatbase.capture.capture import Lens
from splatbase.capture.posing.agreement import angles_between
from splatbase.capture.posing.outcome import Fault, Link, Outcome

MIN_LOOPS = 15
MIN_PARALLAX = np.radians(1.5)
PLAUSIBLE_FOCALS = 0.25, 10.0  # of the longer side


@dataclass(frozen=True, eq=False)
class Model:
    poses: dict[int, np.ndarray]
    lenses: dict[int, Lens]
    xyz: np.ndarray
    rgb: np.ndarray
    point: np.ndarray
    photo: np.ndarray
    """With `point`, a row for each time that a photo sees a point."""
    error: float

    def faults(self) -> dict[int, Fault]:
        """Of the photos that fail."""
        looped = np.bincount(self.point)[self.point] >= min(3, len(self.poses))
        parallaxes, faults = self._parallaxes()[self.point], {}
        for photo, lens in self.lenses.items():
            own = self.photo == photo
            if looped[own].sum() < MIN_LOOPS:
                faults[photo] = Fault.UNCONFIRMED
            elif np.quantile(parallaxes[own], 0.75) < MIN_PARALLAX:
                faults[photo] = Fault.ONE_SPOT
            elif not PLAUSIBLE_FOCALS[0] < lens.pinhole.fx / max(lens.pinhole.size) < PLAUSIBLE_FOCALS[1]:
                faults[photo] = Fault.IMPLAUSIBLE
        return faults

    def weakest_link(self) -> Link | None:
        """The fewest shared points that the best route between any two photos must rely on."""
        sees = csr_array((np.ones(len(self.point)), (self.point, self.photo))).sign()
        tree = minimum_spanning_tree(-(sees.T @ sees).toarray()).tocoo()
        if not tree.nnz:
            return None
        edge = tree.data.argmax()
        first, second = sorted((int(tree.row[edge]), int(tree.col[edge])))
        return Link(first, second, int(-tree.data[edge]))

    def outcome(self, faults: dict[int, Fault], shared: np.ndarray) -> Outcome:
        """`shared` [photos, photos] counts the matches of each pair."""
        placed = sorted(self.poses)
        faults = {photo: faults.get(photo, Fault.UNMATCHED) for photo in range(len(shared)) if photo not in self.poses}
        likest = {photo: placed[shared[photo, placed].argmax()] for photo in faults if shared[photo, placed].any()}
        return Outcome(faults, likest, self.poses, self.lenses, self.xyz, self.rgb, self.error, self.weakest_link())

    def _parallaxes(self) -> np.ndarray:
        """For each point, about the widest angle between its rays."""
        centres = np.zeros((max(self.poses) + 1, 3))
        centres[list(self.poses)] = [pose[:, 3] for pose in self.poses.values()]
        rays, widest = self.xyz[self.point] - centres[self.photo], np.zeros(len(self.xyz))
        first = np.unique(self.point, return_index=True)[1]
        np.maximum.at(widest, self.point, angles_between(rays, rays[first][self.point]))
        return widest
