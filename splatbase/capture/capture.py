"""A capture: posed photos, split into those trained on and those held out."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Pinhole:
    """An ideal camera, in pixels. The centre of the top left pixel is (0.5, 0.5)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def resized(self, width: int, height: int) -> Pinhole:
        """The same view on another grid of pixels."""
        x, y = width / self.width, height / self.height
        return Pinhole(width, height, self.fx * x, self.fy * y, self.cx * x, self.cy * y)

    def scaled(self, factor: float) -> Pinhole:
        """To the nearest whole pixels, and at least one."""
        return self.resized(*(max(round(side * factor), 1) for side in self.size))


@dataclass(frozen=True)
class Lens:
    """A real camera: a pinhole, and the distortion of one of COLMAP's camera models or of Brown's."""

    pinhole: Pinhole
    model: str = "PINHOLE"
    distortion: tuple[float, ...] = ()
    """The model's parameters after the focal lengths and the principal point."""


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    """POSIX path from the capture's root."""
    camera_to_world: np.ndarray
    """[3, 4], in OpenGL axes (x right, y up, z backward) and scene coordinates."""
    camera: Pinhole
    """The camera of the pixels as they are loaded: undistorted and scaled."""
    mask: str | None = None
    depth: str | None = None
    lens: Lens | None = None
    """The camera of the pixels in the file. None means the same as `camera`."""
    apply_exif: bool = False
    """Whether the pose is for the photo turned as its EXIF tag says, rather than as stored."""
    apply_profile: bool = False
    """Whether its colours are converted to sRGB from an embedded profile. Runs of version 0.1.0 ignored those."""

    def loaded_as(self, camera: Pinhole) -> Photo:
        """The same file, brought to another grid of pixels."""
        return replace(self, camera=camera, lens=self.lens or Lens(self.camera))

    @property
    def files(self) -> list[str]:
        return [name for name in (self.name, self.mask, self.depth) if name is not None]


@dataclass(frozen=True, eq=False)
class Points:
    xyz: np.ndarray  # [N, 3] float32, in scene coordinates
    rgb: np.ndarray  # [N, 3] uint8


@dataclass(frozen=True)
class Place:
    """What GPS tells of a scene whose axes point east, north and up."""

    metres: float
    """In a unit of the scene's coordinates."""
    origin: tuple[float, float, float] | None
    """For photos that were posed here, the latitude, longitude and altitude of the original coordinates' origin."""


@dataclass(eq=False)
class Capture:
    root: Path
    """Absolute."""
    root_as_typed: Path
    layout: str
    """What was recognised, in words."""
    train: list[Photo]
    held_out: list[Photo]
    transform: np.ndarray
    """[3, 4]. Scene coordinates are `scale * (transform @ [original, 1])`."""
    scale: float
    has_alpha: bool = False
    """Whether any training photo is partly transparent."""
    may_be_turned: bool = False
    """False if a dataparser or the data set chose the orientation."""
    is_level: bool = False
    """Whether +z is known to be up."""
    place: Place | None = None
    videos_in: Path | None = None
    """If it has frames of videos, the absolute path that was given. The root is then a folder of our own."""
    points: Points | None = None
    """The data set's points, if it has enough and they may be used. They are not recorded with a run."""
    groups: dict[str, str] = field(default_factory=dict)
    """Each photo's group by its name, for methods that group them."""
    digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each photo, mask and depth map by its name. Runs of version 0.1.0 have none."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told about how the folder was read."""

    @property
    def train_pixels(self) -> int:
        return sum(photo.camera.width * photo.camera.height for photo in self.train)
