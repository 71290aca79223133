"""The flags that say how a folder is read."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class CaptureOptions:
    train_views: int | None = None
    """Train on this many photos, spread evenly over those that are not held out (the LLFF protocol).
    With train-photos, on the first so many of that list."""
    train_photos: tuple[str, ...] = ()
    """Train on these photos only: names, glob patterns, or indices from 0 in sorted order."""
    held_out_photos: tuple[str, ...] = ()
    """Hold out these photos: names, glob patterns, or indices from 0 in sorted order."""
    hold_out_every: int | None = None
    """Hold out every nth photo of each subfolder; 0 holds out nothing. By default every 8th, or none of nine photos
    or fewer. If the data set has its own split, keep every nth of its held-out photos."""
    max_photo_size: int = 1600
    """Photos with a longer side than this, in pixels, are scaled down to it."""
    depth_folder: Path | None = None
    """A folder of depth maps (16-bit PNG or .npy) named like the photos. By default, transforms.json's
    depth_file_path."""
    check_geometry: bool = True
    """Whether poses and points are checked against the photos, and mended or left out if they do not fit."""

    def reads_depth(self) -> bool:
        return True
