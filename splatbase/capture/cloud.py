"""Making a data set's points fit to seed Gaussians."""

import numpy as np

from splatbase.capture.capture import Points
from splatbase.capture.wording import counted

MIN_POINTS = 16
OUTLIER_FACTOR = 30  # times the radius that holds the cameras and nine tenths of the points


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
