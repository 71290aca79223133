"""Matching SIFT descriptors exactly.

COLMAP's matcher does not repeat: its threads share a build of OpenBLAS that hands out its buffers without a lock.
Here every sum is of whole numbers that float32 holds exactly, so no order of summing changes a bit.
"""

import numpy as np

from splatbase.kernels.threads import kernel

ROWS_AT_ONCE = 512


def mutual_matches(first: np.ndarray, second: np.ndarray, max_ratio: float) -> np.ndarray:
    """[N, 2] numbers of descriptors that are each other's nearest, and clearly so. The clearest come first."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), np.int64)
    first, second = first.astype(np.float32), second.astype(np.float32)
    lengths = [np.square(descriptors).sum(axis=1) for descriptors in (first, second)]
    partners, rows = np.empty(len(first), np.int64), np.empty((len(first), 2), np.int32)
    columns = np.full((2, len(second)), np.iinfo(np.int32).max, np.int32)
    for start in range(0, len(first), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        _nearest_two(first[part] @ second.T, lengths[0][part], lengths[1], partners[part], rows[part], columns)
    ratios = np.sqrt((rows[:, 0] + 1) / (np.minimum(rows[:, 1], columns[1, partners]) + 1))
    kept = np.flatnonzero((rows[:, 0] == columns[0, partners]) & (ratios < max_ratio))
    kept = kept[np.argsort(ratios[kept], kind="stable")]
    return np.column_stack([kept, partners[kept]])


@kernel
def _nearest_two(
    products: np.ndarray,
    row_lengths: np.ndarray,
    column_lengths: np.ndarray,
    partners: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Keeps the two least squared distances of each row and column, in loops that vectorise."""
    distances, most = np.empty(len(column_lengths), np.int32), np.int32(2**31 - 1)
    least, next_least = columns[0], columns[1]
    for row in range(len(products)):
        best, length, line = most, row_lengths[row], products[row]
        for j in range(len(distances)):
            distance = np.int32(length + column_lengths[j] - line[j] - line[j])
            distances[j], best = distance, min(best, distance)
            next_least[j] = min(next_least[j], max(least[j], distance))
            least[j] = min(least[j], distance)
        partner = 0
        while distances[partner] != best:
            partner += 1
        distances[partner], second = most, most
        for j in range(len(distances)):
            second = min(second, distances[j])
        partners[row], rows[row, 0], rows[row, 1] = partner, best, second
