"""Telling which layout a folder has."""

from pathlib import Path

from splatbase.capture.files import absolute
from splatbase.capture.layouts.colmap import find_models, list_colmap
from splatbase.capture.layouts.llff import POSES_FILE, list_llff
from splatbase.capture.layouts.transforms import list_transforms, transforms_file
from splatbase.capture.listing import Listing
from splatbase.errors import Refusal


def list_photos(data: Path) -> Listing:
    path = absolute(data)
    if path.is_file():
        if path.suffix.lower() != ".json":
            raise Refusal(f"{data} is neither a folder nor a transforms.json. Give --data the folder of the capture.")
        return list_transforms(path)
    if not path.is_dir():
        raise Refusal(f"There is no folder {path}. Give --data the folder of the capture.")
    if file := transforms_file(path):
        return list_transforms(file)
    if models := find_models(path):
        return list_colmap(path, models)
    return list_llff(path / POSES_FILE)
