"""Choosing the ideal camera that a photo is resampled to."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.lens import distort, is_ideal, to_pixels, to_rays, undistort

UNNOTICED_SHIFT = 0.1  # pixels; below this, resampling blurs more than it corrects
WIDEST_RAY = np.tan(np.radians(60))  # beyond it, a pinhole stretches a fisheye's rim over most of the picture
SAMPLES_PER_SIDE = 33


@lru_cache(maxsize=256)
def frame(lens: Lens, max_side: int, scale_factor: float) -> tuple[Lens, Pinhole]:
    """The lens to resample through, and the camera that results."""
    plain = _scaled(lens.pinhole, max_side, scale_factor)
    if is_ideal(lens) or _largest_shift(replace(lens, pinhole=plain)) < UNNOTICED_SHIFT:
        return Lens(lens.pinhole), plain
    return lens, _scaled(_widest_view(replace(lens, pinhole=plain)), max_side, 1.0)


def _scaled(camera: Pinhole, max_side: int, scale_factor: float) -> Pinhole:
    return camera.scaled(min(scale_factor, max_side / max(camera.size)))


def _border(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Points on the left, top, right and bottom sides of a rectangle, [4 · samples, 2]."""
    along = np.linspace(low, high, SAMPLES_PER_SIDE)
    return np.concatenate([np.where(fixed, end, along) for end in (low, high) for fixed in np.eye(2, dtype=bool)])


def _largest_shift(lens: Lens) -> float:
    size = np.array(lens.pinhole.size)
    pixels = np.concatenate([_border(size * inset, size * (1 - inset)) for inset in (0, 0.125, 0.25)])
    return float(np.linalg.norm(distort(lens, to_rays(lens.pinhole, pixels)) - pixels, axis=1).max())


def _widest_view(lens: Lens) -> Pinhole:
    """The largest view with no blank pixel.

    It keeps the focal length and moves by whole pixels, so the middle of the picture is copied, not interpolated.
    """
    source = lens.pinhole
    left, top, right, bottom = undistort(lens, _border(np.zeros(2), np.array(source.size))).reshape(4, -1, 2)
    own_low, own_high = to_rays(source, np.array([(0, 0), source.size]))
    low = np.fmax([np.fmax.reduce(left[:, 0]), np.fmax.reduce(top[:, 1])], np.minimum(own_low, -WIDEST_RAY))
    high = np.fmin([np.fmin.reduce(right[:, 0]), np.fmin.reduce(bottom[:, 1])], np.maximum(own_high, WIDEST_RAY))
    for shrink in 0.98 ** np.arange(100):
        first, last = np.round(to_pixels(source, np.array([low, high]) * shrink))
        if (last > first).all() and _sees(lens, to_rays(source, _border(first + 0.5, last - 0.5))):
            (width, height), (x, y) = (last - first).tolist(), first.tolist()
            return Pinhole(int(width), int(height), source.fx, source.fy, source.cx - x, source.cy - y)
    raise ValueError(f"its {lens.model} distortion {lens.distortion} cannot be undone")


def _sees(lens: Lens, rays: np.ndarray) -> bool:
    """Whether the rays land in the photo, short of where a polynomial model folds back on itself."""
    pixels = distort(lens, rays)
    inside = (pixels >= -UNNOTICED_SHIFT) & (pixels <= np.add(lens.pinhole.size, UNNOTICED_SHIFT))
    return bool(inside.all() and np.allclose(undistort(lens, pixels), rays, atol=1e-3))
