"""Telling a step from a turn, without poses."""

import numpy as np

STILL = 1.0  # pixels of parallax, below which two photos are from one spot
SWAY = 4.0  # what a hand-held camera adds, or a lens's distortion


def parallax(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How far matching rays [N, 3] move after the best turn, in focal lengths, at whichever zoom leaves the least."""
    # No longer: through a long enough lens, a step along a flat wall looks like a turn.
    zooms = np.geomspace(0.4, 2.2, 80)[:, None, None] ** [0, 0, 1]
    ours, theirs = (rays / np.linalg.norm(rays, axis=2, keepdims=True) for rays in (ours * zooms, theirs * zooms))
    weights = np.ones(ours.shape[:2])
    for _ in range(3):
        left, _, right = np.linalg.svd((ours * weights[..., None]).transpose(0, 2, 1) @ theirs)
        misses = np.linalg.norm(ours @ left @ right - theirs, axis=2) * zooms[..., 2]
        weights = 1 / (0.002 + misses) ** 2
    return float(np.quantile(misses, 0.75, axis=1).min())
