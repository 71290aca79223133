"""What a layout says about a folder, before any check or option."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from splatbase.capture.capture import Lens

Cloud = tuple[np.ndarray, np.ndarray]
"""Positions [N, 3] float64, in the same coordinates as the poses, and colours [N, 3] uint8."""


@dataclass(eq=False)
class Entry:
    name: str
    """POSIX path from the root to a file that exists."""
    camera_to_world: np.ndarray
    """[3, 4] float64, in OpenGL axes."""
    lens: Lens
    """At the size at which the photo was posed."""
    mask: str | None = None
    depth: str | None = None
    posed_upright: bool = False
    """Whether the photo is known to have been posed after its EXIF rotation."""
    size_stated: bool = True
    """False if the lens's size was taken from the file, so that it says nothing about the rotation."""


@dataclass
class Split:
    train: list[str]
    held_out: list[str]

    @staticmethod
    def from_lists(lists: dict[str, list[str]], names: list[str]) -> Split | None:
        """From a data set's lists by side. The first after "train" is held out; a side with no list gets the rest."""
        if not lists:
            return None
        others = [listed for side, listed in lists.items() if side != "train"]
        rest = sorted(set(names).difference(*lists.values()))
        return Split(lists.get("train", rest), others[0] if others else rest)


@dataclass(eq=False)
class Listing:
    root: Path
    layout: str
    source: Path
    """The file or folder that holds the poses."""
    entries: list[Entry] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Photos that are listed, but not there."""
    split: Split | None = None
    """The data set's own."""
    read_cloud: Callable[[], Cloud] | None = None
    applied_transform: np.ndarray = field(default_factory=lambda: np.eye(4)[:3])
    applied_scale: float = 1.0
    """With `applied_transform`, what already took the original coordinates to those of the entries."""
    orientation: str | None = None
    """What the data set wants turned to +z, by nerfstudio's names."""
    keep_coordinates: bool = False
    posed_here: bool = False
    """Whether the poses were found, and verified, from these very photos."""
    videos_in: Path | None = None
    notes: list[str] = field(default_factory=list)
