"""Finding the sky, and black backgrounds. They match at any depth, and anywhere but far away they would hide things."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from splatbase.capture.seeding.depth_map import DepthMap, without_specks

_SIDE = 256
_BLANK = 2.5  # the most that a colour changes from one pixel to the next, of 255
_SMALLEST = 0.003  # of the photo
_BLACK, _BRIGHT = 24, 150
_MOST_MATCHED = 0.04
_MOST_OVERHUNG = 0.2
_HALO = 4  # pixels over which a window takes an outline's depth


def is_daylight(colours: np.ndarray) -> np.ndarray:
    """Of floats [..., 3] from 0 to 255: bright, and white or blue."""
    return colours[..., 2] > np.maximum(colours[..., :2].max(axis=-1) - 8, _BRIGHT)


def is_black(colours: np.ndarray) -> np.ndarray:
    return colours.max(axis=-1) < _BLACK


def with_sky(found: DepthMap, up: np.ndarray, inverse_depth: float) -> DepthMap:
    """The map with its sky put at `inverse_depth`."""
    small = found.resized(found.picture.reduced(_SIDE))
    patches = cv2.resize(
        _sky(small, up, inverse_depth).view(np.uint8), found.frame.camera.size, interpolation=cv2.INTER_NEAREST_EXACT
    )
    colour, window = found.picture.colour, (4 * _HALO + 1,) * 2
    nearby = cv2.blur(colour * patches[..., None].astype(np.float32), window) / (
        cv2.blur(patches.astype(np.float32), window)[..., None] + 1e-6
    )
    alike = np.abs(colour - nearby).max(axis=2) < 20
    sky = ndimage.binary_dilation(patches, iterations=2 * _HALO, mask=alike) & found.picture.subject
    return replace(
        found,
        planes=np.where(sky[..., None], np.array([inverse_depth, 0, 0], np.float32), found.planes),
        trusted=found.trusted & ~sky,
        sky=sky,
    )


def _sky(found: DepthMap, up: np.ndarray, inverse_depth: float) -> np.ndarray:
    """Blank patches of the right colour that reach the photo's upper border, and hold nothing that was matched."""
    colour, rays = found.picture.colour, found.frame.directions
    smooth = cv2.GaussianBlur(colour.astype(np.float32), (0, 0), 0.8)
    change = np.hypot(*(cv2.Sobel(smooth, -1, axis, 1 - axis, scale=1 / 8) for axis in (0, 1))).max(axis=2)
    patches, _ = ndimage.label(
        without_specks((change < _BLANK) & found.picture.subject, round(_SMALLEST * change.size))
    )
    heights = rays @ up
    top = heights > np.quantile(heights, 0.7)
    top[1:-1, 1:-1] = False
    matched, sky = found.trusted & (found.inverse_depth > 4 * inverse_depth), np.zeros_like(top)
    # A blank wall has windows or a roof above much of it.
    across, down, _ = up @ found.frame.rotation
    turns = round(np.arctan2(across, -down) / (np.pi / 2))
    overhung = np.rot90(np.cumsum(np.rot90(matched, turns), axis=0) > 3 * _HALO, -turns)
    for number in np.unique(patches[top & (patches > 0)]):
        patch = patches == number
        mean = colour[patch].mean(axis=0)
        if is_black(mean) or (is_daylight(mean) and np.median(heights[patch]) > 0):
            interior = ndimage.binary_erosion(ndimage.binary_fill_holes(patch), iterations=_HALO, border_value=1)
            if (matched & interior).sum() < _MOST_MATCHED * patch.sum() and overhung[patch].mean() < _MOST_OVERHUNG:
                sky |= patch
    return sky
