"""A far shell of Gaussians behind the scene, so that a direction in which no photo looked shows a fitting colour."""

import math

import numpy as np

from splatbase.capture.seeding.frames import Picture
from splatbase.capture.seeding.seeds import Seeds
from splatbase.capture.seeding.sky import is_black, is_daylight

_OVERCAST = (200, 208, 218)
_OPACITY = 0.9
# The world changes less round the horizon than from the ground to the sky.
_HEIGHT_COUNTS = 10
_BLUR = 0.1  # radians
# The ground is near, so each camera sees other ground in one direction.
_GROUND_BLUR = 2.0
_FADE = (0.1, 0.35)  # from and to how far above the highest pixel the sky takes over, in sines


def backdrop(
    views: list[tuple[Picture, np.ndarray]], centre: np.ndarray, up: np.ndarray, radius: float, count: int
) -> Seeds:
    """From small photos and their depths.

    Each Gaussian takes its colour from the background pixels that look about its way. Above them all it becomes sky.
    """
    pictures = [picture for picture, _ in views]
    behind = np.concatenate([_how_far_behind(depths)[picture.subject] for picture, depths in views])
    rays = np.concatenate([picture.frame.directions[picture.subject] for picture in pictures]).astype(np.float32)
    colours = np.concatenate([picture.colour[picture.subject] for picture in pictures]).astype(np.float32)
    directions, up = _evenly_over_a_sphere(count), up.astype(np.float32)
    heights, seen_heights = directions @ up, rays @ up

    def colour_towards(direction: np.ndarray) -> np.ndarray:
        squared_gaps = 2 - 2 * rays @ direction + (_HEIGHT_COUNTS * (seen_heights - direction @ up)) ** 2
        blur = _BLUR + _GROUND_BLUR * max(-direction @ up, 0)
        weights = behind * (squared_gaps + blur**2) ** -2.5
        return weights @ colours / weights.sum()

    highest = colours[seen_heights >= np.quantile(seen_heights, 0.97)]
    sky = highest[is_daylight(highest) | is_black(highest)]
    zenith = np.median(sky, axis=0) if len(sky) > 0.3 * len(highest) else _OVERCAST
    above = np.interp(heights - max(seen_heights.max(), 0), _FADE, (0, 1))[:, None]
    rgb = (1 - above) * np.array([colour_towards(direction) for direction in directions]) + above * zenith
    scales = np.full((count, 3), 2.7 * radius / math.sqrt(count), np.float32)
    return Seeds((centre + directions * radius).astype(np.float32), rgb.round().astype(np.uint8), scales, _OPACITY)


def _how_far_behind(depths: np.ndarray) -> np.ndarray:
    """1 for most of a photo's far half, and next to nothing for what stands out in front."""
    return np.minimum(depths / max(np.quantile(depths, 0.7), 1e-9), 1) ** 8 + 1e-6


def _evenly_over_a_sphere(count: int) -> np.ndarray:
    """A Fibonacci spiral."""
    z, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]).astype(
        np.float32
    )
