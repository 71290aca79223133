"""What a few photos have in common: grown first from their features, then again through known geometry."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from splatbase.capture.posing.features import Features
from splatbase.capture.posing.growth import Canvas, Matches, grow
from splatbase.capture.posing.matching import mutual_matches
from splatbase.capture.posing.prediction import Prediction
from splatbase.capture.posing.tracks import Tracks, tracks_of
from splatbase.capture.progress import in_threads

MOST_STARTS = 1000  # growth weeds out the wrong ones, so there is no ratio test
MOST_RESTARTS = 200
MOST_MATCHES = 500  # for each pair, in the sample


@dataclass(frozen=True, eq=False)
class Overlaps:
    canvases: list[Canvas]
    matches: dict[tuple[int, int], Matches]
    """By source and target."""

    @cached_property
    def tracks(self) -> Tracks:
        return tracks_of(self.canvases, self.matches)

    @cached_property
    def sample(self) -> Tracks:
        """Without the surplus of well-matched pairs. All keep the same points, which so still link three photos."""
        tracks = self.tracks
        lot = tracks.point * (np.sqrt(5) - 1) / 2 % 1
        return tracks[lot * tracks.counts(len(self.canvases))[tracks.source, tracks.target] < MOST_MATCHES]

    def rematched(self, photo: int, prediction: Prediction) -> Overlaps:
        """This finds what features missed, and corrects matches that slipped along a repeating pattern."""

        def regrow(source: int) -> dict[tuple[int, int], Matches]:
            rows = np.flatnonzero(prediction.source == source)
            rows = rows[:: 1 + len(rows) // MOST_RESTARTS]
            ours = np.concatenate([np.tile(np.eye(2), (len(rows), 1, 1)), prediction.anchor[rows, :, None]], axis=2)
            return _grow_both_ways(self.canvases, {source: ours, photo: prediction.warp[rows]})

        grown = in_threads(regrow, np.unique(prediction.source).tolist(), "Matching again")
        merged = {pair: new.or_else(self.matches[pair]) for both in grown for pair, new in both.items()}
        return Overlaps(self.canvases, self.matches | merged)


def find_overlaps(canvases: list[Canvas], features: list[Features]) -> Overlaps:
    pairs = list(combinations(range(len(canvases)), 2))
    starts = [mutual_matches(features[i].descriptors, features[j].descriptors, 1.0)[:MOST_STARTS] for i, j in pairs]
    frames = [
        {i: features[i].frames[found[:, 0]], j: features[j].frames[found[:, 1]]}
        for (i, j), found in zip(pairs, starts, strict=True)
    ]
    grown = in_threads(lambda both: _grow_both_ways(canvases, both), frames, "Matching")
    return Overlaps(canvases, {pair: matches for both in grown for pair, matches in both.items()})


def _grow_both_ways(canvases: list[Canvas], frames: dict[int, np.ndarray]) -> dict[tuple[int, int], Matches]:
    """`frames` has, for each of two photos, the affine frames [N, 2, 3] of the same patches."""
    grown = {}
    for source, target in (tuple(frames), tuple(frames)[::-1]):
        ours, theirs = frames[source], frames[target]
        warps = np.concatenate([theirs[:, :, :2] @ np.linalg.inv(ours[:, :, :2]), theirs[:, :, 2:]], axis=2)
        grown[source, target] = grow(canvases[source], canvases[target], ours[:, :, 2].copy(), warps.reshape(-1, 6))
    return grown
