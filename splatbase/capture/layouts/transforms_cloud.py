"""The points that go with a transforms.json."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from splatbase.capture.files import Finder
from splatbase.capture.layouts.colmap import cloud_reader, find_models, read_images
from splatbase.capture.layouts.ply import read_ply
from splatbase.capture.listing import Cloud, Listing
from splatbase.capture.poses import moved_cloud, moved_points

OLD_APPLIED_TRANSFORM = np.array([[0.0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]])
"""What ns-process-data did to COLMAP's axes before it began to write that down."""


def find_cloud(listing: Listing, content: Mapping[str, Any]) -> Callable[[], Cloud] | None:
    if listed := content.get("ply_file_path"):
        if name := Finder(listing.root, (".ply",)).find(str(listed)):
            return partial(read_ply, listing.root / name)
        listing.notes.append(f"The point cloud {listed} is listed, but not found.")
    for model in find_models(listing.root):
        read = cloud_reader(model)
        if read is None:
            continue
        positions = {PurePosixPath(image.name).stem: image.camera_to_world[:, 3] for image in read_images(model)}
        for transform in (listing.applied_transform, OLD_APPLIED_TRANSFORM):
            if _same_cameras(listing, positions, transform):
                return partial(moved_cloud, read, transform, listing.applied_scale)
    return None


def _same_cameras(listing: Listing, positions: dict[str, np.ndarray], transform: np.ndarray) -> bool:
    """A COLMAP model's points are of use only if the poses were not moved after it was converted."""
    pairs = [
        (entry.camera_to_world[:, 3], positions[stem])
        for entry in listing.entries
        if (stem := PurePosixPath(entry.name).stem) in positions
    ]
    if len(pairs) < 3:
        return False
    ours, theirs = np.array(pairs).swapaxes(0, 1)
    errors = np.linalg.norm(moved_points(theirs, transform, listing.applied_scale) - ours, axis=1)
    return bool(np.median(errors) < 1e-3 * np.ptp(ours, axis=0).max())
