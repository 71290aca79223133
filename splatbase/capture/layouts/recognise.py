"""Telling which layout a folder has."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from splatbase.capture.files import absolute
from splatbase.capture.layouts.bare import list_bare, photo_folders
from splatbase.capture.layouts.colmap import find_models, list_colmap
from splatbase.capture.layouts.llff import POSES_FILE, list_llff
from splatbase.capture.layouts.transforms import list_transforms, transforms_file
from splatbase.capture.listing import Listing
from splatbase.capture.messages import some
from splatbase.capture.options import CaptureOptions
from splatbase.capture.video.staging import is_video, stage, videos_in
from splatbase.errors import Refusal


def list_photos(data: Path, options: CaptureOptions) -> Listing:
    path = absolute(data)
    if is_video(path):
        return _list_videos(path, [], [path], options, [])
    if path.is_file():
        if path.suffix.lower() != ".json":
            raise Refusal(
                f"{data} is no folder, transforms.json, or MP4 or MOV video. Give --data the folder of the capture."
            )
        return list_transforms(path)
    if not path.is_dir():
        raise Refusal(f"There is no folder {path}. Give --data the folder of the capture.")
    if reader := _reader(path):
        return reader()
    folders = photo_folders(path)
    # Posing takes long, and is not what is wanted of a folder of scenes.
    if scenes := [str(folder) for folder in folders if _reader(folder)]:
        raise Refusal(f"{path} has no poses itself, but holds captures that do: {some(scenes, 3)}. Give --data one.")
    notes: list[str] = []
    if videos := videos_in(folders, notes):
        return _list_videos(path, folders, videos, options, notes)
    listing = list_bare(path, folders, notes)
    if path.name.startswith("images") and _reader(path.parent):
        listing.notes.append(f"{path.parent} already has poses. To use those, give --data that folder.")
    return listing


def _list_videos(
    data: Path, folders: list[Path], videos: list[Path], options: CaptureOptions, notes: list[str]
) -> Listing:
    # Never smaller than by default, as posing gains from pixels that training may not want.
    side = max(options.max_photo_size, CaptureOptions.max_photo_size)
    staged = stage(data if folders else data.parent, folders, videos, side, notes)
    return replace(list_bare(staged, photo_folders(staged), notes, source=data), videos_in=data)


def _reader(folder: Path) -> Callable[[], Listing] | None:
    if file := transforms_file(folder):
        return partial(list_transforms, file)
    if models := find_models(folder):
        return partial(list_colmap, folder, models)
    return partial(list_llff, folder / POSES_FILE) if (folder / POSES_FILE).is_file() else None
