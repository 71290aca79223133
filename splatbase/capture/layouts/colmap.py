"""A COLMAP model beside its photos."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

from splatbase.capture.files import Finder, name_from, photos_in, reduced_copies
from splatbase.capture.layouts import colmap_binary, colmap_text
from splatbase.capture.layouts.colmap_model import FIX, Y_DOWN_TO_Z_UP, PosedImage
from splatbase.capture.layouts.ply import read_ply
from splatbase.capture.limits import check_photo_count
from splatbase.capture.listing import Cloud, Entry, Listing
from splatbase.capture.messages import counted
from splatbase.capture.poses import compose, moved_cloud
from splatbase.capture.split_lists import split_from_files
from splatbase.errors import Refusal

MODEL_FOLDERS = ("sparse", "sparse/*", "colmap/sparse", "colmap/sparse/*", "colmap", ".")
READERS: dict[str, ModuleType] = {".bin": colmap_binary, ".txt": colmap_text}  # binary first, as in COLMAP


def find_models(root: Path) -> list[Path]:
    folders = [folder for place in MODEL_FOLDERS for folder in (sorted(root.glob(place)) if place != "." else [root])]
    return [folder for folder in folders if _file(folder, "cameras") or (folder != root and _file(folder, "images"))]


def read_images(model: Path) -> list[PosedImage]:
    path = _required(model, "images")
    return READERS[path.suffix].read_images(path)


def cloud_reader(model: Path) -> Callable[[], Cloud] | None:
    if path := _file(model, "points3D"):
        return partial(READERS[path.suffix].read_points, path)
    return partial(read_ply, model / "points3D.ply") if (model / "points3D.ply").is_file() else None


def list_colmap(root: Path, models: list[Path]) -> Listing:
    model, images = max(((model, read_images(model)) for model in models), key=lambda pair: len(pair[1]))
    check_photo_count(len(images), model)
    listing = Listing(root, f"COLMAP model in {name_from(root, model)}", model)
    if len(models) > 1:
        listing.notes.append(
            f"Of {len(models)} COLMAP models, {name_from(root, model)} has the most photos and is used."
        )
    if (model / "images.bin").is_file() and (model / "images.txt").is_file():
        listing.notes.append(f"{name_from(root, model)} is there as binary and as text. The binary files are used.")
    names = _locate(listing, [image.name for image in images])
    _fill_listing(listing, model, images, names)
    files = {image.name: name for image, name in zip(images, names, strict=True) if name}
    listing.split = split_from_files(listing, files)
    return listing


def _fill_listing(listing: Listing, model: Path, images: list[PosedImage], names: list[str | None]) -> None:
    """Adds a model's cameras and points. `names` has each image's file, or None if it is missing."""
    path = _required(model, "cameras")
    lenses = READERS[path.suffix].read_cameras(path)
    for image, name in zip(images, names, strict=True):
        if image.camera_id not in lenses:
            raise Refusal(f"{path} lacks camera {image.camera_id}, which took {image.name}. {FIX}")
        if name is None:
            listing.missing.append(image.name)
        else:
            listing.entries.append(Entry(name, compose(Y_DOWN_TO_Z_UP, image.camera_to_world), lenses[image.camera_id]))
    listing.applied_transform = Y_DOWN_TO_Z_UP
    if read := cloud_reader(model):
        listing.read_cloud = partial(moved_cloud, read, Y_DOWN_TO_Z_UP)


def _file(model: Path, stem: str) -> Path | None:
    return next((path for suffix in READERS if (path := model / f"{stem}{suffix}").is_file()), None)


def _required(model: Path, stem: str) -> Path:
    path = _file(model, stem)
    if path is None:
        raise Refusal(f"The COLMAP model in {model} has no {stem}.bin or {stem}.txt. {FIX}")
    return path


def _locate(listing: Listing, listed: list[str]) -> list[str | None]:
    finder = Finder(listing.root)
    for prefix in ("images/", "", "colmap/images/"):
        names = finder.find_all([prefix + name for name in listed])
        if any(names):
            return names
    # LLFF's reduced copies are renamed image000.png and so on, in the sorted order of the originals.
    for folder in reduced_copies(listing.root, "images"):
        files = photos_in(listing.root / folder)
        if len(files) == len(set(listed)) and all(re.fullmatch(r"image\d+", file.stem) for file in files):
            listing.notes.append(f"Matched the {counted(len(files))} in {folder}/ to the model's by sorted order.")
            renamed = dict(zip(sorted(set(listed)), files, strict=True))
            return [name_from(listing.root, renamed[name]) for name in listed]
    return names
