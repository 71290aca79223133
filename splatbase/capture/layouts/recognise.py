"""Telling which layout a folder has."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from splatbase.capture.files import absolute
from splatbase.capture.layouts.bare import list_bare, photo_folders
from splatbase.capture.layouts.colmap import find_models, list_colmap
from splatbase.capture.layouts.llff import POSES_FILE, list_llff
from splatbase.capture.layouts.transforms import list_transforms, transforms_file
from splatbase.capture.listing import Listing
from splatbase.capture.messages import some
from splatbase.errors import Refusal


def list_photos(data: Path) -> Listing:
    path = absolute(data)
    if path.is_file():
        if path.suffix.lower() != ".json":
            raise Refusal(f"{data} is neither a folder nor a transforms.json. Give --data the folder of the capture.")
        return list_transforms(path)
    if not path.is_dir():
        raise Refusal(f"There is no folder {path}. Give --data the folder of the capture.")
    if reader := _reader(path):
        return reader()
    folders = photo_folders(path)
    # Posing takes long, and is not what is wanted of a folder of scenes.
    if scenes := [str(folder) for folder in folders if _reader(folder)]:
        raise Refusal(f"{path} has no poses itself, but holds captures that do: {some(scenes, 3)}. Give --data one.")
    listing = list_bare(path, folders)
    if path.name.startswith("images") and _reader(path.parent):
        listing.notes.append(f"{path.parent} already has poses. To use those, give --data that folder.")
    return listing


def _reader(folder: Path) -> Callable[[], Listing] | None:
    if file := transforms_file(folder):
        return partial(list_transforms, file)
    if models := find_models(folder):
        return partial(list_colmap, folder, models)
    return partial(list_llff, folder / POSES_FILE) if (folder / POSES_FILE).is_file() else None
