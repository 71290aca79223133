"""transforms.json from nerfstudio or instant-ngp, and Blender's transforms_train.json with its siblings."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from splatbase.capture.files import DEPTH_SUFFIXES, PHOTO_SUFFIXES, Finder
from splatbase.capture.layouts.transforms_cloud import find_cloud
from splatbase.capture.layouts.transforms_lens import frame_lens, states_size, with_shared
from splatbase.capture.limits import check_photo_count
from splatbase.capture.listing import Entry, Listing, Split
from splatbase.capture.messages import refusing
from splatbase.capture.poses import ORIENTATIONS
from splatbase.capture.split_lists import SIDES, match_list
from splatbase.errors import Refusal

TRAIN_FILE = "transforms_train.json"
FIX = "Correct the file, or export it again."


def transforms_file(root: Path) -> Path | None:
    return next((root / name for name in (TRAIN_FILE, "transforms.json") if (root / name).is_file()), None)


def list_transforms(path: Path) -> Listing:
    listing = Listing(path.parent, path.name, path)
    content = _load(path)
    names = _add_frames(listing, path, content)
    with refusing(path, FIX, TypeError):
        listing.split = _listed_split(listing, content, names)
        if "applied_transform" in content:
            listing.applied_transform = _matrix(content, "applied_transform")
        listing.applied_scale = float(content.get("applied_scale", 1))
        if not 0 < listing.applied_scale < np.inf:
            raise ValueError(f"applied_scale is {listing.applied_scale}, not a positive number")
        listing.orientation = str(content.get("orientation_override", "")).lower() or None
        if listing.orientation not in (None, *ORIENTATIONS):
            raise ValueError(f"orientation_override is {listing.orientation!r}, not one of {', '.join(ORIENTATIONS)}")
    if path.name == TRAIN_FILE:
        siblings = (path.with_name(f"transforms_{side}.json") for side in ("test", "val"))
        if test := next(filter(Path.is_file, siblings), None):
            listing.layout += f" and {test.name}"
            listing.split = Split(names, _add_frames(listing, test, _load(test)))
    listing.read_cloud = find_cloud(listing, content)
    return listing


def _load(path: Path) -> dict[str, Any]:
    with refusing(path, FIX):
        content = json.loads(path.read_bytes(), object_hook=_without_nulls)
        if not isinstance(content, dict) or not isinstance(content.get("frames"), list):
            raise ValueError("it has no list of frames")
        for number, frame in enumerate(content["frames"], 1):
            if not isinstance(frame, dict) or not isinstance(frame.get("file_path"), str):
                raise ValueError(f"frame {number} has no file_path")
    check_photo_count(len(content["frames"]), path)
    return content


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _add_frames(listing: Listing, path: Path, content: dict[str, Any]) -> list[str]:
    """Returns the names of the photos that are there, in the file's order."""
    frames = content["frames"]
    names = Finder(listing.root).find_all([frame["file_path"] for frame in frames])
    listing.missing += [frame["file_path"] for frame, name in zip(frames, names, strict=True) if name is None]
    present = [(name, with_shared(frame, content)) for frame, name in zip(frames, names, strict=True) if name]
    masks = _companions(path, present, "mask_path", PHOTO_SUFFIXES)
    depths = _companions(path, present, "depth_file_path", DEPTH_SUFFIXES)
    for name, fields in present:
        with refusing(f"the frame of {name} in {path}", FIX, KeyError, TypeError):
            pose, lens = _matrix(fields, "transform_matrix"), frame_lens(fields, listing.root / name)
        listing.entries.append(
            Entry(name, pose, lens, masks.get(name), depths.get(name), size_stated=states_size(fields))
        )
    return [name for name, _ in present]


def _companions(
    path: Path, frames: list[tuple[str, dict[str, Any]]], key: str, suffixes: tuple[str, ...]
) -> dict[str, str]:
    listed = {name: str(fields[key]) for name, fields in frames if fields.get(key)}
    files = {}
    for name, found in zip(listed, Finder(path.parent, suffixes).find_all(list(listed.values())), strict=True):
        if found is None:
            raise Refusal(
                f"{path} gives {name} the {key} {listed[name]}, which is not there. Restore it, or remove the key."
            )
        files[name] = found
    return files


def _matrix(fields: dict[str, Any], key: str) -> np.ndarray:
    """The top three rows. MatrixCity's last row is only padding."""
    rows = fields[key]
    if not isinstance(rows, list) or len(rows) not in (3, 4) or any(np.shape(row) != (4,) for row in rows):
        raise ValueError(f"{key} must have three or four rows of four numbers")
    matrix = np.array(rows, dtype=np.float64)
    if len(matrix) == 4 and not matrix[:3, 3].any() and matrix[3, :3].any():
        raise ValueError(f"{key} is transposed: the position belongs in its last column")
    return matrix[:3]


def _listed_split(listing: Listing, content: dict[str, Any], names: list[str]) -> Split | None:
    lists = {
        side: match_list(listing, list(map(str, content[key])), f"{key} in {listing.source}")
        for side in SIDES
        if content.get(key := f"{side}_filenames") and names
    }
    return Split.from_lists(lists, names)
