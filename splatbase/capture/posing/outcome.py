"""What posing finds. Photos go by their number."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from splatbase.capture.capture import Lens


class Fault(Enum):
    """Why a photo has no pose."""

    UNMATCHED = "too little in common with the others"
    UNCONFIRMED = "no pose that two other photos confirm"
    AMBIGUOUS = "several poses fit, as a pattern repeats"
    UNCERTAIN = "the pose or the focal length is too uncertain"
    IMPLAUSIBLE = "no plausible focal length fits"
    ONE_SPOT = "taken from one spot, so no depth can be seen"


@dataclass(frozen=True)
class Link:
    first: int
    second: int
    points: int


@dataclass(frozen=True, eq=False)
class Outcome:
    faults: dict[int, Fault]
    likest: dict[int, int] = field(default_factory=dict)
    """For photos with a fault, the placed photo that shares the most with each, if any does."""
    poses: dict[int, np.ndarray] = field(default_factory=dict)
    """[3, 4], camera to world in OpenCV axes."""
    lenses: dict[int, Lens] = field(default_factory=dict)
    """At the size of the copies that were posed."""
    xyz: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    rgb: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.uint8))
    error: float = 0.0
    """The mean reprojection error, in pixels of the copies."""
    weakest: Link | None = None


def fewest_to_place(photos: int) -> int:
    return min(3, photos)
