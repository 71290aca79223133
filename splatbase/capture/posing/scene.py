"""Some placed cameras with their matches, and the ways to improve and to judge them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from splatbase.capture.posing.adjustment import adjust
from splatbase.capture.posing.cameras import Cameras, Fit, triangulate
from splatbase.capture.posing.overlaps import Overlaps
from splatbase.capture.posing.prediction import Prediction, predict
from splatbase.capture.posing.tracks import Tracks

LOOSE, TIGHT = 3.0, 1.0  # pixels
ENOUGH_LOOPS = 50
MIN_FOUND = 100
MIN_FOUND_SHARE = 0.13
MIN_EXPLAINED_SHARE = 0.25
STEPS = 8


@dataclass(frozen=True, eq=False)
class Scene:
    cameras: Cameras
    overlaps: Overlaps
    unguided: Tracks
    """The matches as they were before any pose could guide them."""

    @cached_property
    def fit(self) -> Fit:
        return triangulate(self.cameras, self.overlaps.tracks, TIGHT)

    def sample_fit(self) -> Fit:
        return triangulate(self.cameras, self.overlaps.sample, TIGHT)

    @property
    def merit(self) -> float:
        """The matches explained, each by how well it correlates and how exactly it fits."""
        return float((self.fit.tracks.weights() / (1 + (3 * self.fit.errors / TIGHT) ** 2)).sum())

    def posed(self, cameras: Cameras) -> Scene:
        return replace(self, cameras=cameras)

    def refined(self) -> Scene:
        """Loops of three come first: a few slipped matches between two photos can hold a pose degrees off."""
        tracks = self.overlaps.sample
        cameras = adjust(_loops(triangulate(self.cameras, tracks, LOOSE)), LOOSE / 4, STEPS)
        return self.posed(adjust(triangulate(cameras, tracks, TIGHT), TIGHT / 4, STEPS))

    def polished(self) -> Scene:
        """Adjusted as tightly as the matches' own error allows."""
        scene = self.refined().refined()
        for _ in range(3):
            fit = scene.sample_fit()
            scene = scene.posed(adjust(fit, fit.typical_error(), STEPS))
        return scene

    def rematched(self, photos: list[int]) -> Scene:
        scene = self
        for photo in photos:
            scene = replace(scene, overlaps=scene.overlaps.rematched(photo, scene.predict(photo)))
        return scene.refined()

    def predict(self, photo: int) -> Prediction:
        return predict(self.cameras, self.overlaps.tracks, self.overlaps.canvases, photo, TIGHT)

    def explained(self, photo: int) -> float:
        """Of the photo's unguided matches with its closest partner, the share that the poses explain."""
        count, tracks = len(self.cameras.placed), self.unguided
        own = tracks[(tracks.source == photo) | (tracks.target == photo)]
        agreeing = triangulate(self.cameras, own, TIGHT).tracks.counts(count)[photo]
        return float(agreeing.max() / max(1, own.counts(count)[photo, agreeing.argmax()]))

    def confirms(self, photo: int, strictness: float = 1.0) -> bool:
        """A pose on a look-alike, such as another wall of the same windows, passes at most one of these tests."""
        if self.explained(photo) < strictness * MIN_EXPLAINED_SHARE:
            return False
        prediction = self.predict(photo)
        return prediction.found >= strictness * max(MIN_FOUND, MIN_FOUND_SHARE * prediction.expected)


def _loops(fit: Fit) -> Fit:
    """The matches of points that three photos see, and all those of photos that have too few such."""
    tracks = fit.tracks
    looped = np.bincount(tracks.point)[tracks.point] > 1
    poor = tracks[looped].counts(len(fit.cameras.placed)).sum(axis=1) < ENOUGH_LOOPS
    return fit[looped | poor[tracks.source] | poor[tracks.target]]
