"""A photo's depths, and how they compare with another photo's."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from splatbase.capture.seeding.frames import Frame, Picture


class Sighting(NamedTuple):
    """Points of one photo as another sees them. Each array has the shape of the points."""

    inside: np.ndarray  # bool: in view, and not masked out
    pixels: np.ndarray  # flat indices into the other's maps
    inverse_depth: np.ndarray  # from the other camera
    nearer_by: np.ndarray
    """How much nearer the other's own surface is, over what a pixel's error and 1% of the depth allow."""

    @property
    def agrees(self) -> np.ndarray:
        return self.inside & (np.abs(self.nearer_by) < 1)

    @property
    def sees_past(self) -> np.ndarray:
        return self.inside & (self.nearer_by < -3)

    def read(self, values: np.ndarray) -> np.ndarray:
        return values.ravel().take(self.pixels)


@dataclass(frozen=True, eq=False)
class DepthMap:
    picture: Picture
    planes: np.ndarray  # [H, W, 3] float32: inverse depth, and its slopes by x and y
    trusted: np.ndarray  # [H, W] bool: matched, and another photo's map agrees
    sky: np.ndarray  # [H, W] bool: put far away

    @property
    def frame(self) -> Frame:
        return self.picture.frame

    @property
    def inverse_depth(self) -> np.ndarray:
        return self.planes[..., 0]

    @cached_property
    def nearest(self) -> float:
        """The inverse depth of the nearest trusted surface."""
        return float(np.quantile(self.inverse_depth[self.trusted], 0.98)) if self.trusted.any() else np.inf

    def confirmed(self) -> np.ndarray:
        """The trusted inverse depths, and 0 elsewhere and at their rim."""
        return self.inverse_depth * cv2.erode(self.trusted.view(np.uint8), None)

    def resized(self, picture: Picture) -> DepthMap:
        """Each pixel of `picture` continues the plane of the nearest one here."""
        (width, height), size = self.frame.camera.size, picture.frame.camera.size
        x, y = (np.arange(size[0]) + 0.5) * (width / size[0]), (np.arange(size[1]) + 0.5) * (height / size[1])
        nearest = np.ix_(y.astype(int), x.astype(int))
        planes = self.planes[nearest]
        offset = planes[..., 1] * (x % 1 - 0.5) + planes[..., 2] * (y % 1 - 0.5)[:, None]
        planes[..., 0] += np.clip(offset, -0.2 * planes[..., 0], 0.2 * planes[..., 0])
        planes[..., 1:] *= (width / size[0], height / size[1])
        return DepthMap(picture, planes, self.trusted[nearest] & picture.subject, self.sky[nearest])

    def sight(self, frame: Frame, x: np.ndarray, y: np.ndarray, inverse_depth: np.ndarray) -> Sighting:
        """Of the points at these pixels of `frame`, whose centres are whole numbers."""
        (width, height), (at_infinity, shift) = self.frame.camera.size, frame.homography_to(self.frame)
        u, v, w = (inverse_depth * t + (a * x + (b * y + c)) for (a, b, c), t in zip(at_infinity, shift, strict=True))
        shrink = 1 / np.maximum(w, 1e-6)
        u, v = u * shrink + 0.5, v * shrink + 0.5
        inside = (w > 1e-3) & (u >= 0) & (v >= 0) & (u < width) & (v < height)
        pixels = np.where(inside, v, 0).astype(np.int32) * width + np.where(inside, u, 0).astype(np.int32)
        ours = inverse_depth * shrink
        nearer_by = (self.planes.ravel().take(3 * pixels) - ours) / (1 / frame.parallax(self.frame) + 0.01 * ours)
        return Sighting(inside & self.picture.used.ravel().take(pixels), pixels, ours, nearer_by)

    def seen_by(self, other: DepthMap) -> Sighting:
        return other.sight(self.frame, *self.frame.grid, self.inverse_depth)


def without_specks(flags: np.ndarray, smallest: int) -> np.ndarray:
    """Small patches agree by chance."""
    opened = cv2.morphologyEx(flags.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, patches, statistics, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    return (statistics[:, cv2.CC_STAT_AREA] >= smallest)[patches] & (opened > 0)
