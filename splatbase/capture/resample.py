"""Bringing an array from a file's pixel grid to a photo's final camera."""

from dataclasses import replace

import cv2
import numpy as np

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.lens import distort, is_ideal, to_rays

MAP_SAMPLES = 200  # distortion is smooth, so it is evaluated on a grid this coarse and interpolated


def resample(values: np.ndarray, lens: Lens, camera: Pinhole, interpolation: int) -> np.ndarray:
    """`values` covers the whole of the lens's picture, at any size."""
    if is_ideal(lens):
        return _resized(values, camera.size)
    # Remapping does not average, so the scaling comes first.
    source = lens.pinhole
    size = round(source.width * camera.fx / source.fx), round(source.height * camera.fy / source.fy)
    positions = _source_positions(replace(lens, pinhole=source.resized(*size)), camera)
    return cv2.remap(_resized(values, size), positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if values.shape[1::-1] == size:
        return values
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA if values.shape[1] > size[0] else cv2.INTER_LINEAR)


def _source_positions(lens: Lens, camera: Pinhole) -> np.ndarray:
    """[H, W, 2], in OpenCV's convention of pixel centres at whole numbers."""
    step = max(1, max(camera.size) // MAP_SAMPLES)
    # One cell more on each side, because resizing does not extrapolate.
    xs, ys = ((np.arange(-1, side // step + 2) + 0.5) * step for side in camera.size)
    grid = np.stack(np.meshgrid(xs, ys), axis=-1)
    coarse = distort(lens, to_rays(camera, grid.reshape(-1, 2))).reshape(grid.shape) - 0.5
    fine = cv2.resize(coarse.astype(np.float32), None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    return fine[step : step + camera.height, step : step + camera.width]
