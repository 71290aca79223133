"""Growing a few matches into thousands, after Kannala and Brandt, "Quasi-dense wide baseline matching" (2007).

A right match spreads over its surface, and a chance one does not. Growth knows nothing of the cameras.
"""

import heapq
from dataclasses import dataclass

import cv2
import numpy as np

from splatbase.capture.posing.patches import RADIUS, align, detail
from splatbase.kernels.threads import kernel

CELLS = 4500
MIN_CORNERNESS = 0.004  # mean squared slope along a patch's flattest direction
MIN_ROUNDNESS = 0.06  # that over the steepest direction's; a patch on an edge would slide along it
MIN_CORRELATION = 0.7
MAX_SLIDE = 2.5
TRIES = 3
REACH = 2  # in cells
MAX_BEND = 0.3
SMALLEST_REGION = 8


@dataclass(frozen=True, eq=False)
class Canvas:
    """A photo, ready for growth. Its *anchors* are the best-textured pixel of each cell of a grid."""

    levels: np.ndarray
    cell: int
    grid: np.ndarray  # [rows, columns]: an anchor's number, or -1
    anchors: np.ndarray  # [N, 2]


@dataclass(frozen=True, eq=False)
class Matches:
    """Where anchors of one photo lie in another."""

    anchors: np.ndarray  # [N] numbers
    warps: np.ndarray  # [N, 6]
    correlations: np.ndarray  # [N]

    def or_else(self, others: Matches) -> Matches:
        """With those of `others` for the anchors that have none."""
        anchors, rows = np.unique(np.concatenate([self.anchors, others.anchors]), return_index=True)
        correlations = np.concatenate([self.correlations, others.correlations])
        return Matches(anchors, np.concatenate([self.warps, others.warps])[rows], correlations[rows])


def canvas(picture: np.ndarray) -> Canvas:
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    levels = detail(grey)
    dy, dx = np.gradient(levels[0])
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), RADIUS / 2) for product in (dx * dx, dx * dy, dy * dy))
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    flattest, margin = mean - spread, RADIUS + 2
    usable = np.zeros(grey.shape, bool)
    usable[margin:-margin, margin:-margin] = True
    usable &= flattest > np.maximum(MIN_CORNERNESS, MIN_ROUNDNESS * (mean + spread))
    cell = max(RADIUS, round(np.sqrt(grey.size / CELLS)))
    rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
    cells = np.where(usable, flattest, 0)[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    # Without a cell's first row and column, two anchors cannot sit on one corner.
    scores = cells[:, 1:, :, 1:].transpose(0, 2, 1, 3).reshape(rows, columns, (cell - 1) ** 2)
    row, column = np.nonzero(scores.max(axis=2))
    down, across = np.divmod(scores[row, column].argmax(axis=1), cell - 1)
    grid = np.full((rows, columns), -1)
    grid[row, column] = np.arange(len(row))
    return Canvas(levels, cell, grid, np.column_stack([column * cell + across, row * cell + down]) + 1.5)


def grow(source: Canvas, target: Canvas, starts: np.ndarray, warps: np.ndarray) -> Matches:
    """From guesses at the warps [N, 6] of the pixels `starts` [N, 2]."""
    found, correlations = _spread(source.levels, target.levels, source.cell, source.grid, source.anchors, starts, warps)
    regions = _regions(source.cell, source.grid, source.anchors, found, correlations > 0)
    kept = np.flatnonzero((correlations > 0) & (np.bincount(regions)[regions] >= SMALLEST_REGION))
    return Matches(kept, found[kept], correlations[kept])


@kernel
def _spread(
    source: np.ndarray,
    target: np.ndarray,
    cell: int,
    grid: np.ndarray,
    anchors: np.ndarray,
    starts: np.ndarray,
    guesses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each anchor's warp and correlation, or 0. The best match spreads first, and may displace a worse one."""
    warps, correlations = np.zeros((len(anchors), 6)), np.zeros(len(anchors))
    tries, scratch, warp = np.zeros(len(anchors), np.int64), np.empty((9, 256), np.float32), np.empty(6)
    # Entries from len(anchors) up are starts.
    places, states = np.concatenate((anchors, starts)), np.concatenate((warps, guesses))
    queue = [(0.0, 0)][:0]
    for start in range(len(anchors), len(places)):
        correlation = align(source, target, places[start, 0], places[start, 1], states[start], scratch)
        if correlation > MIN_CORRELATION - 0.1:
            heapq.heappush(queue, (-correlation, start))
    while queue:
        priority, parent = heapq.heappop(queue)
        if parent < len(anchors) and -priority < correlations[parent]:
            continue
        for anchor in _around(grid, cell, places[parent]):
            if anchor < 0 or anchor == parent or tries[anchor] >= TRIES:
                continue
            x, y = _landing(states[parent], places[parent], places[anchor])
            if correlations[anchor] and np.hypot(x - states[anchor, 2], y - states[anchor, 5]) < 2 * MAX_SLIDE:
                continue
            tries[anchor] += 1
            for i in range(6):
                warp[i] = states[parent, i]
            warp[2], warp[5] = x, y
            correlation = align(source, target, places[anchor, 0], places[anchor, 1], warp, scratch)
            if correlation > max(MIN_CORRELATION, correlations[anchor]) and _agree(warp, x, y):
                for i in range(6):
                    states[anchor, i] = warp[i]
                correlations[anchor], tries[anchor] = correlation, tries[anchor] - 1
                heapq.heappush(queue, (-correlation, anchor))
    return states[: len(anchors)], correlations


@kernel
def _regions(cell: int, grid: np.ndarray, anchors: np.ndarray, warps: np.ndarray, found: np.ndarray) -> np.ndarray:
    """A label for each anchor, shared by neighbours whose warps predict each other."""
    labels = np.arange(len(anchors))
    for first in range(len(anchors)):
        pending = [first]
        while found[first] and labels[first] == first and pending:
            parent = pending.pop()
            for anchor in _around(grid, cell, anchors[parent]):
                if anchor > first and found[anchor] and labels[anchor] == anchor:
                    x, y = _landing(warps[parent], anchors[parent], anchors[anchor])
                    if _agree(warps[anchor], x, y) and _alike(warps[anchor], warps[parent]):
                        labels[anchor] = first
                        pending.append(anchor)
    return labels


@kernel
def _around(grid: np.ndarray, cell: int, pixel: np.ndarray) -> np.ndarray:
    column, row = int(pixel[0] // cell), int(pixel[1] // cell)
    return grid[max(0, row - REACH) : row + REACH + 1, max(0, column - REACH) : column + REACH + 1].flatten()


@kernel
def _landing(warp: np.ndarray, centre: np.ndarray, pixel: np.ndarray) -> tuple[float, float]:
    u, v = pixel[0] - centre[0], pixel[1] - centre[1]
    return warp[0] * u + warp[1] * v + warp[2], warp[3] * u + warp[4] * v + warp[5]


@kernel
def _agree(warp: np.ndarray, x: float, y: float) -> bool:
    return (warp[2] - x) ** 2 + (warp[5] - y) ** 2 < MAX_SLIDE**2 * max(1.0, warp[0] * warp[4] - warp[1] * warp[3])


@kernel
def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    difference = size = 0.0
    for i in (0, 1, 3, 4):
        difference, size = difference + (first[i] - second[i]) ** 2, size + first[i] * second[i]
    return difference < MAX_BEND**2 * size
