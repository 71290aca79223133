"""How far two sets of poses differ, whatever their worlds."""

import numpy as np

NEAR = 0.1  # of the longest baseline


def disagreements(poses: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Degrees [N, N], for poses [N, 3, 4]: how differently one camera sees another's heading, or its direction.

    The direction to a very near camera means little, so it does not count.
    """
    turns = others[:, :, :3] @ poses[:, :, :3].transpose(0, 2, 1)
    headings = np.arccos(((np.einsum("iab,jab->ij", turns, turns) - 1) / 2).clip(-1, 1))
    ours, theirs = (
        np.einsum("iab,ija->ijb", p[:, :, :3], p[None, :, :, 3] - p[:, None, :, 3]) for p in (poses, others)
    )
    baselines = np.linalg.norm(ours, axis=2)
    return np.degrees(np.maximum(headings, angles_between(ours, theirs) * (baselines > NEAR * baselines.max())))


def angles_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(axis=-1))
