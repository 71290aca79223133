"""Aligning a small patch of one photo with another, by Baker and Matthews's inverse compositional algorithm.

A *warp* is (a, b, x, c, d, y): the patch's centre lands on (x, y), and [[a, b], [c, d]] takes offsets from it along.
"""

import cv2
import numba
import numpy as np

from splatbase.kernels.threads import kernel

RADIUS = 6
AREA = (2 * RADIUS + 1) ** 2
LEVELS = 5  # half an octave apart: the nearer of two photos is compared at the blur of the farther
FINEST, COARSEST = 0.6, 2.5
NOISE = 2.0  # in grey levels
ITERATIONS = 8
STIFFNESS = 0.02  # keeps the shape of a patch whose texture does not fix it
MAX_STRETCH = 6.0


def detail(grey: np.ndarray) -> np.ndarray:
    """float32 [LEVELS, H, W]. Shading and contrast are taken out, or any two corners would correlate."""
    pixels, levels = grey.astype(np.float32), []
    for size in 2 ** (np.arange(LEVELS) / 2):
        band = cv2.GaussianBlur(pixels, (0, 0), FINEST * size) - cv2.GaussianBlur(pixels, (0, 0), COARSEST * size)
        levels.append(band / np.sqrt(cv2.GaussianBlur(band * band, (0, 0), COARSEST * size) + NOISE**2))
    return np.stack(levels)


@kernel
def align(source: np.ndarray, target: np.ndarray, x: float, y: float, warp: np.ndarray, scratch: np.ndarray) -> float:
    """Improves `warp` for the patch at (x, y), and returns its correlation, or -1. `scratch` is float32 [9, 256]."""
    scale = _scale(warp)
    if scale == 0:
        return -1.0
    stride = max(1.0, 1 / scale)
    template, seen, slopes = scratch[0, :AREA], scratch[1, :AREA], scratch[2:8]
    if not _describe(source[_level(stride)], x, y, stride, template, slopes, scratch[8]):
        return -1.0
    inverse = _inverse_hessian(slopes)
    pixels, pull, step = target[_level(stride * scale)], np.empty(6), np.empty(6)
    correlation = -1.0
    for iteration in range(ITERATIONS):
        if not _sample(pixels, warp, stride, RADIUS, seen):
            return -1.0
        _standardise(seen)
        before, correlation = correlation, _dot(template, seen)
        if correlation - before < 0.002 or iteration == ITERATIONS - 1 or correlation < 0.15 * min(iteration + 1, 4):
            break
        for i in range(AREA):
            seen[i] -= np.float32(correlation) * template[i]
        for i in range(6):
            pull[i] = _dot(slopes[i], seen) / correlation
        for i in range(6):
            step[i] = 0.0
            for j in range(6):
                step[i] += inverse[i, j] * pull[j]
        _undo(warp, step, stride)
    return correlation if _scale(warp) else -1.0


@kernel
def _scale(warp: np.ndarray) -> float:
    """0 for a warp that mirrors, or stretches too far."""
    area = warp[0] * warp[4] - warp[1] * warp[3]
    stretch = (warp[0] ** 2 + warp[1] ** 2 + warp[3] ** 2 + warp[4] ** 2) / area
    return np.sqrt(area) if 1 / MAX_STRETCH**2 < area < MAX_STRETCH**2 and stretch < MAX_STRETCH else 0.0


@kernel
def _level(step: float) -> int:
    return min(LEVELS - 1, max(0, int(2 * np.log2(step) + 0.5)))


@kernel
def _sample(pixels: np.ndarray, warp: np.ndarray, stride: float, radius: int, out: np.ndarray) -> bool:
    """False if the patch leaves the photo."""
    a, b, c, d = stride * warp[0], stride * warp[1], stride * warp[3], stride * warp[4]
    x, y = warp[2] - 0.5, warp[5] - 0.5
    across, down = radius * (abs(a) + abs(b)) + 0.01, radius * (abs(c) + abs(d)) + 0.01
    if not (across <= x < pixels.shape[1] - 1 - across and down <= y < pixels.shape[0] - 1 - down):
        return False
    at, one = 0, np.uint32(1)
    for v in range(-radius, radius + 1):
        for u in range(-radius, radius + 1):
            px, py = np.float32(x + a * u + b * v), np.float32(y + c * u + d * v)
            column, row = np.uint32(px), np.uint32(py)
            right, low = px - np.float32(column), py - np.float32(row)
            upper = pixels[row, column] + right * (pixels[row, column + one] - pixels[row, column])
            lower = pixels[row + one, column] + right * (pixels[row + one, column + one] - pixels[row + one, column])
            out[np.uint32(at)] = upper + low * (lower - upper)
            at += 1
    return True


@kernel
def _describe(
    pixels: np.ndarray, x: float, y: float, stride: float, template: np.ndarray, slopes: np.ndarray, wide: np.ndarray
) -> bool:
    """Fills in the patch, and how it changes with each number of a warp. Shapes count in pixels at its rim."""
    if not _sample(pixels, np.array([1.0, 0.0, x, 0.0, 1.0, y]), stride, RADIUS + 1, wide):
        return False
    side, row = 2 * RADIUS + 1, 2 * RADIUS + 3
    for v in range(side):
        for u in range(side):
            template[v * side + u] = wide[(v + 1) * row + u + 1]
    gain = 0.5 * _standardise(template)
    for v in range(side):
        for u in range(side):
            at, middle = v * side + u, (v + 1) * row + u + 1
            dx, dy = gain * (wide[middle + 1] - wide[middle - 1]), gain * (wide[middle + row] - wide[middle - row])
            across, down = u / RADIUS - 1, v / RADIUS - 1
            slopes[0, at], slopes[1, at], slopes[2, at] = dx * across, dx * down, dx
            slopes[3, at], slopes[4, at], slopes[5, at] = dy * across, dy * down, dy
    return True


@kernel
def _inverse_hessian(slopes: np.ndarray) -> np.ndarray:
    """By Gauss-Jordan in place; LAPACK's overhead would exceed the whole alignment."""
    matrix = np.empty((6, 6))
    for i in range(6):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = _dot(slopes[i, :AREA], slopes[j, :AREA])
    damping = STIFFNESS * (matrix[2, 2] + matrix[5, 5])
    for i in range(6):
        matrix[i, i] += 1e-9 + (0.0 if i % 3 == 2 else damping)
    for pivot in range(6):
        factor, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for j in range(6):
            matrix[pivot, j] *= factor
        for i in range(6):
            if i != pivot:
                factor, matrix[i, pivot] = matrix[i, pivot], 0.0
                for j in range(6):
                    matrix[i, j] -= factor * matrix[pivot, j]
    return matrix


@kernel
def _undo(warp: np.ndarray, step: np.ndarray, stride: float) -> None:
    """Composes `warp` with the inverse of a small `step`, to first order."""
    for row in (0, 3):
        along, down = warp[row], warp[row + 1]
        warp[row] -= (along * step[0] + down * step[3]) / RADIUS
        warp[row + 1] -= (along * step[1] + down * step[4]) / RADIUS
        warp[row + 2] -= (along * step[2] + down * step[5]) * stride


@kernel
def _standardise(patch: np.ndarray) -> float:
    """To mean 0 and length 1. Returns the gain."""
    mean = np.float32(patch.sum() / len(patch))
    for i in range(len(patch)):
        patch[i] -= mean
    gain = np.float32(1 / np.sqrt(_dot(patch, patch) + 1e-6))
    for i in range(len(patch)):
        patch[i] *= gain
    return float(gain)


@numba.njit(fastmath={"reassoc", "contract"})  # so that it vectorises
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(second)):
        total += first[i] * second[i]
    return float(total)
