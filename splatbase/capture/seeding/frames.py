"""A photo's camera at the size that seeding works at."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from splatbase.capture.capture import Photo, Pinhole
from splatbase.capture.pixels import Pixels, load_pixels
from splatbase.capture.poses import vertical


@dataclass(frozen=True, eq=False)
class Frame:
    camera: Pinhole
    rotation: np.ndarray  # [3, 3], camera to world, in OpenCV axes
    position: np.ndarray  # [3]

    @staticmethod
    def of(photo: Photo, longer_side: int) -> Frame:
        pose = photo.camera_to_world
        return Frame(photo.camera, pose[:, :3] * [1, -1, -1], pose[:, 3]).reduced(longer_side)

    def reduced(self, longer_side: int) -> Frame:
        camera = self.camera.scaled(min(longer_side / max(self.camera.size), 1))
        return Frame(camera, self.rotation, self.position)

    @cached_property
    def matrix(self) -> np.ndarray:
        """The intrinsics as OpenCV wants them, with pixel centres at whole numbers."""
        camera = self.camera
        return np.array([[camera.fx, 0, camera.cx - 0.5], [0, camera.fy, camera.cy - 0.5], [0, 0, 1]])

    @cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels' columns [W] and rows [H, 1]."""
        return np.arange(self.camera.width, dtype=np.float32), np.arange(self.camera.height, dtype=np.float32)[:, None]

    @cached_property
    def directions(self) -> np.ndarray:
        """[H, W, 3]: each pixel's ray, of length 1."""
        rays = self.unproject(self.grid[0] + 0.5, self.grid[1] + 0.5, np.ones(1)) - self.position
        return rays / np.linalg.norm(rays, axis=2, keepdims=True)

    def homography_to(self, other: Frame) -> tuple[np.ndarray, np.ndarray]:
        """H [3, 3] and t [3]: the pixel p with inverse depth d lies at H·p + d·t in `other`, in `matrix`'s terms."""
        to_other = other.matrix @ other.rotation.T
        at_infinity = to_other @ self.rotation @ np.linalg.inv(self.matrix)
        return at_infinity.astype(np.float32), (to_other @ (self.position - other.position)).astype(np.float32)

    def parallax(self, other: Frame) -> float:
        """About how many pixels a point moves between the two photos for each unit of inverse depth."""
        return max(min(self.camera.fx, other.camera.fx) * float(np.linalg.norm(self.position - other.position)), 1e-6)

    def project(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pixel coordinates [..., 2], depths, and whether each point is in view."""
        local = (xyz - self.position) @ self.rotation
        depths, camera = local[..., 2], self.camera
        pixels = local[..., :2] / np.maximum(depths, 1e-9)[..., None] * [camera.fx, camera.fy] + [camera.cx, camera.cy]
        x, y = pixels[..., 0], pixels[..., 1]
        return pixels, depths, (depths > 1e-9) & (x >= 0) & (y >= 0) & (x < camera.width) & (y < camera.height)

    def unproject(self, x: np.ndarray, y: np.ndarray, depths: np.ndarray) -> np.ndarray:
        camera = self.camera
        rays = np.stack(np.broadcast_arrays((x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, 1.0), axis=-1)
        return rays * depths[..., None] @ self.rotation.T + self.position

    def unproject_map(self, depths: np.ndarray) -> np.ndarray:
        return self.unproject(np.arange(self.camera.width) + 0.5, np.arange(self.camera.height)[:, None] + 0.5, depths)

    def look_up(self, values: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """The values of a map at the pixels nearest to these coordinates."""
        x, y = (np.clip(pixels[..., axis], 0, side - 1).astype(int) for axis, side in enumerate(self.camera.size))
        return values[y, x]


def upward(frames: list[Frame]) -> np.ndarray:
    up = vertical(np.array([frame.rotation * [1, -1, -1] for frame in frames]))
    return up / max(np.linalg.norm(up), 1e-9)


@dataclass(frozen=True, eq=False)
class Picture:
    frame: Frame
    colour: np.ndarray  # [H, W, 3] uint8
    used: np.ndarray  # [H, W] bool: not masked out
    solid: np.ndarray  # [H, W] bool: not transparent

    @staticmethod
    def load(root: Path, photo: Photo, longer_side: int) -> Picture:
        return Picture.of(photo, load_pixels(root, photo)).reduced(longer_side)

    @staticmethod
    def of(photo: Photo, pixels: Pixels) -> Picture:
        everywhere = np.ones(pixels.image.shape[:2], bool)
        solid = pixels.image[..., 3] > 127 if pixels.image.shape[2] == 4 else everywhere
        used = everywhere if pixels.mask is None else pixels.mask
        solid = solid | ~used  # nothing of a masked pixel may count
        colour = np.where((used & solid)[..., None], pixels.image[..., :3], np.uint8(255))
        return Picture(Frame.of(photo, max(photo.camera.size)), np.ascontiguousarray(colour), used, solid)

    def reduced(self, longer_side: int) -> Picture:
        frame = self.frame.reduced(longer_side)

        def resized(values: np.ndarray) -> np.ndarray:
            return cv2.resize(values, frame.camera.size, interpolation=cv2.INTER_AREA)

        used, solid = (resized(flags * np.uint8(255)) > 127 for flags in (self.used, self.solid))
        return Picture(frame, resized(self.colour), used, solid)

    @cached_property
    def subject(self) -> np.ndarray:
        return self.used & self.solid

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.colour.astype(np.float32), cv2.COLOR_RGB2GRAY)
