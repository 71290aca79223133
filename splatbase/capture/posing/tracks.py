"""All matches of a few photos, as one table."""

from dataclasses import dataclass, fields

import numpy as np

from splatbase.capture.posing.growth import Canvas, Matches


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each match of a *point*, which is an anchor of its source photo. Rows are sorted by point."""

    point: np.ndarray
    source: np.ndarray
    target: np.ndarray
    anchor: np.ndarray  # [N, 2], in the source
    pixel: np.ndarray  # [N, 2], in the target
    shape: np.ndarray  # [N, 2, 2]: takes offsets from the anchor to offsets from the pixel
    precision: np.ndarray  # turns the target's pixels into those of the coarser of the two views
    correlation: np.ndarray

    def __len__(self) -> int:
        return len(self.point)

    def __getitem__(self, rows: np.ndarray) -> Tracks:
        numbers = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Tracks(*(getattr(self, field.name).take(numbers, axis=0) for field in fields(self)))

    def among(self, photos: np.ndarray) -> Tracks:
        """The matches between the photos of a mask."""
        return self[photos[self.source] & photos[self.target]]

    def between(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The matching pixels of two photos, whichever holds the anchor."""
        forth = (self.source == first) & (self.target == second)
        back = (self.source == second) & (self.target == first)
        return np.vstack([self.anchor[forth], self.pixel[back]]), np.vstack([self.pixel[forth], self.anchor[back]])

    def weights(self) -> np.ndarray:
        """A pattern's repeats correlate well, but the same thing seen twice correlates better."""
        return self.correlation - 0.6

    def counts(self, photos: int) -> np.ndarray:
        """[photos, photos], symmetric: the matches of each pair."""
        counts = np.bincount(self.source * photos + self.target, minlength=photos**2).reshape(photos, photos)
        return counts + counts.T


def tracks_of(canvases: list[Canvas], matches: dict[tuple[int, int], Matches]) -> Tracks:
    first_points = np.cumsum([0, *(len(canvas.anchors) for canvas in canvases)])
    point = np.concatenate([first_points[source] + found.anchors for (source, _), found in matches.items()])
    sources, targets = np.repeat(list(matches), [len(found.anchors) for found in matches.values()], axis=0).T
    warps = np.concatenate([found.warps for found in matches.values()]).reshape(-1, 2, 3)
    tracks = Tracks(
        point,
        sources,
        targets,
        np.concatenate([canvas.anchors for canvas in canvases])[point],
        warps[:, :, 2],
        warps[:, :, :2],
        np.linalg.det(warps[:, :, :2]).clip(min=1) ** -0.5,
        np.concatenate([found.correlations for found in matches.values()]),
    )
    return tracks[np.argsort(point, kind="stable")]
