"""Testing a pose: the surfaces that *other* photos share must appear in the photo where the pose puts them."""

from dataclasses import dataclass

import numpy as np

from splatbase.capture.posing.cameras import Cameras, Fit, triangulate
from splatbase.capture.posing.growth import Canvas
from splatbase.capture.posing.patches import RADIUS, align
from splatbase.capture.posing.tracks import Tracks
from splatbase.kernels.threads import kernel

MIN_PARALLAX = np.radians(1)  # below this, the slant of a patch is unknown
MAX_DISTORTION = 2.5
MOST_TESTED = 3000
MIN_CORRELATION = 0.6
MAX_MISS = 1.5  # pixels


@dataclass(frozen=True, eq=False)
class Prediction:
    expected: int
    """How many patches face the photo and lie in it. Some may be hidden."""
    found: int
    source: np.ndarray  # [N]: for a sample of those found, the photo that holds the anchor
    anchor: np.ndarray  # [N, 2]
    warp: np.ndarray  # [N, 2, 3]


def predict(cameras: Cameras, tracks: Tracks, canvases: list[Canvas], photo: int, tolerance: float) -> Prediction:
    """Uses none of the photo's own matches."""
    patches = _widest(triangulate(cameras.without(photo), tracks, tolerance))
    corners = [_meet(cameras, patches, offset) for offset in np.array([[0.0, 0], [1, 0], [0, 1]])]
    centre, right, below = (cameras.project(photo, corner - cameras.centres[photo]) for corner in corners)
    warps = np.stack([right - centre, below - centre, centre], axis=2)
    seen = np.flatnonzero(_in_plain_view(warps, canvases[photo]))
    step = 1 + len(seen) // MOST_TESTED
    patches, warps = patches[seen[::step]], warps[seen[::step]]
    aligned, correlations = warps.reshape(-1, 6).copy(), np.zeros(len(warps))
    for source in np.unique(patches.source):
        rows = patches.source == source
        aligned[rows], correlations[rows] = _align_all(
            canvases[source].levels, canvases[photo].levels, patches.anchor[rows], aligned[rows]
        )
    misses = np.linalg.norm(aligned[:, 2::3] - warps[:, :, 2], axis=1) / np.linalg.det(warps[:, :, :2]).clip(1) ** 0.5
    found = (correlations > MIN_CORRELATION) & (misses < MAX_MISS)
    sample = patches.source[found], patches.anchor[found], aligned[found].reshape(-1, 2, 3)
    return Prediction(len(seen), min(len(seen), step * int(found.sum())), *sample)


def _widest(fit: Fit) -> Tracks:
    """Each point's match with the most parallax."""
    angles = fit.parallaxes()
    order = np.lexsort((-angles, fit.tracks.point))
    widest = order[np.unique(fit.tracks.point[order], return_index=True)[1]]
    return fit.tracks[widest[angles[widest] > MIN_PARALLAX]]


def _meet(cameras: Cameras, tracks: Tracks, offset: np.ndarray) -> np.ndarray:
    """The points [N, 3] that lie `offset` pixels from each anchor, on the plane of its patch."""
    rays = cameras.world_rays(tracks.source, tracks.anchor + offset)
    sights = cameras.world_rays(tracks.target, tracks.pixel + tracks.shape @ offset)
    across = np.cross(sights, np.cross(rays, sights))
    origins = cameras.centres[tracks.source]
    depths = ((cameras.centres[tracks.target] - origins) * across).sum(axis=1) / (rays * across).sum(axis=1)
    return origins + depths[:, None] * rays


def _in_plain_view(warps: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Inside the photo, from the front, and neither so slanted nor so resized that no match could be expected."""
    (a, b, x), (c, d, y) = warps.transpose(1, 2, 0)
    even, odd = np.hypot(a + d, b - c) / 2, np.hypot(a - d, b + c) / 2
    most, least = even + odd, even - odd  # the singular values; a mirrored patch's second is negative
    height, width = canvas.levels.shape[1:]
    inside = np.minimum.reduce([x, y, width - x, height - y]) > 2 * RADIUS
    return inside & (np.maximum(most, 1) < MAX_DISTORTION * np.minimum(least, 1))


@kernel
def _align_all(
    source: np.ndarray, target: np.ndarray, anchors: np.ndarray, warps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    scratch, correlations = np.empty((9, 256), np.float32), np.empty(len(anchors))
    for i in range(len(anchors)):
        correlations[i] = align(source, target, anchors[i, 0], anchors[i, 1], warps[i], scratch)
    return warps, correlations
