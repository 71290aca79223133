"""Making a data set's points fit to seed Gaussians."""

import numpy as np

from splatbase.capture.capture import Capture, Photo, Points
from splatbase.capture.geometry.cameras import Verdict
from splatbase.capture.geometry.points import why_unfit, without_masked
from splatbase.capture.listing import Cloud
from splatbase.capture.messages import counted

MIN_POINTS = 16
OUTLIER_FACTOR = 30  # times the radius that holds the cameras and nine tenths of the points


def usable_points(capture: Capture, cloud: Cloud, hidden: list[Photo], verdict: Verdict | None) -> Points | None:
    """`hidden` are photos that are masked whole. Without a `verdict` on the cameras, the points' place is trusted."""
    notes, photos = capture.notes, capture.train + capture.held_out + hidden
    points = clean_points(*cloud, np.array([photo.camera_to_world[:, 3] for photo in capture.train]), notes)
    if points and verdict and (cause := why_unfit(capture.root, points, capture.train, verdict.matches)):
        notes.append(f"The data set's points are not used, as {cause}. Their coordinates may not be the poses'.")
        return None
    if points is None or not any(photo.mask for photo in photos):
        return points
    unmasked = without_masked(capture.root, points, photos)
    if dropped := len(points.xyz) - len(unmasked.xyz):
        notes.append(f"Dropped {counted(dropped, 'point')} that the masks cover or that no photo shows.")
    return unmasked if len(unmasked.xyz) >= MIN_POINTS else None


def clean_points(xyz: np.ndarray, rgb: np.ndarray, camera_positions: np.ndarray, notes: list[str]) -> Points | None:
    """Without non-finite, repeated and far-outlying points. All positions are in scene coordinates."""
    listed = len(xyz)
    kept = np.flatnonzero((np.abs(xyz) < np.finfo(np.float32).max).all(axis=1))
    # Repeats are judged at the precision that training sees. Adding zero makes -0 and 0 the same bytes.
    rows = np.ascontiguousarray(xyz[kept], dtype=np.float32) + np.float32(0)
    kept = kept[np.sort(np.unique(rows.view("V12").ravel(), return_index=True)[1])]
    distinct = len(kept)
    if distinct:
        centre = np.median(xyz[kept], axis=0)
        distances = np.linalg.norm(xyz[kept] - centre, axis=1)
        radius = max(np.quantile(distances, 0.9), np.linalg.norm(camera_positions - centre, axis=1).max())
        kept = kept[distances <= OUTLIER_FACTOR * radius]
    if len(kept) < MIN_POINTS:
        notes.append(f"The data set has {counted(len(kept), 'usable point')}, too few to start from.")
        return None
    if len(kept) < distinct or len(kept) < 0.9 * listed:  # every COLMAP model has a few repeats
        notes.append(f"Dropped {listed - len(kept):,} of {listed:,} points as repeated, far out or not finite.")
    return Points(xyz[kept].astype(np.float32), rgb[kept])
