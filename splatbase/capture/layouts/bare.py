"""Photos with no poses."""

import os
import re
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from splatbase.capture.files import name_from, photos_in, reduced_copies
from splatbase.capture.layouts.colmap import fill_listing, read_images
from splatbase.capture.limits import MAX_PHOTOS_TO_POSE, check_photo_count
from splatbase.capture.listing import Listing
from splatbase.capture.posing.copies import write_copy
from splatbase.capture.progress import in_threads
from splatbase.capture.wording import counted, some
from splatbase.errors import Refusal

NOT_PHOTOS = re.compile(
    r"\..*|__MACOSX|@eaDir|outputs|renders|(masks?|depths?|depth_maps|normals?)(_\d+)?", re.IGNORECASE
)
UNREADABLE_SUFFIXES = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr", ".mp4", ".mov")
ADVICE = "Take sharp photos of a still, textured scene, from positions a step apart, each overlapping the last by half."


def photo_folders(root: Path) -> list[Path]:
    """The root and the folders below it, without those of masks, depth maps and reduced copies."""
    folders = []
    for folder, children, _ in os.walk(root):
        folders.append(Path(folder))
        check_photo_count(len(folders), root, noun="folder")
        sizes = [name for name in ("images", *reduced_copies(Path(folder), "images")) if name in children]
        children[:] = sorted(name for name in children if name not in sizes[1:] and not NOT_PHOTOS.fullmatch(name))
    return folders


def list_bare(root: Path, folders: list[Path]) -> Listing:
    listing = Listing(root, "photos without poses, posed with COLMAP", root)
    photos = [name_from(root, photo) for folder in folders for photo in photos_in(folder)]
    _check_enough(listing, photos, folders)
    _pose(listing, photos)
    placed = {entry.name for entry in listing.entries}
    unplaced = [name for name in photos if name not in placed]
    if len(placed) < min(3, len(photos)):
        raise Refusal(
            f"Only {len(placed)} of the {len(photos)} photos in {root} could be placed; "
            f"{some(unplaced)} share too little with the others. {ADVICE}"
        )
    if unplaced:
        listing.notes.append(f"Left out {counted(len(unplaced))} that could not be placed: {some(unplaced)}.")
    return listing


def _check_enough(listing: Listing, photos: list[str], folders: list[Path]) -> None:
    root = listing.root
    check_photo_count(len(photos), root, MAX_PHOTOS_TO_POSE)
    files = (path for folder in folders for path in sorted(folder.glob("[!.]*")))
    others = [name_from(root, path) for path in files if path.suffix.lower() in UNREADABLE_SUFFIXES]
    convert = f" Convert {some(others, 3)} to JPEG or PNG photos." if others else ""
    if len(photos) < 2:
        raise Refusal(
            f"{root} has {counted(len(photos))} and no transforms.json, COLMAP model or poses_bounds.npy. "
            f"Give --data a folder with poses, or with at least two photos to pose.{convert}"
        )
    if others:
        listing.notes.append(f"Skipped {counted(len(others), 'file')} of a kind that cannot be read.{convert}")


def _pose(listing: Listing, photos: list[str]) -> None:
    from splatbase.capture.posing.reconstruct import reconstruct  # imports pycolmap

    with TemporaryDirectory(prefix="posing-") as temporary:
        folder = Path(temporary, "photos")
        copies = in_threads(
            lambda i: write_copy(listing.root / photos[i], i, folder, str(PurePosixPath(photos[i]).parent)),
            range(len(photos)),
            "Preparing photos",
        )
        model = reconstruct(folder, copies, Path(temporary))
        if model is None:
            return
        originals = dict(zip(copies, photos, strict=True))
        images = read_images(model)
        fill_listing(listing, model, images, [originals[image.name] for image in images])
        if listing.read_cloud:
            cloud = listing.read_cloud()  # before its file goes
            listing.read_cloud = lambda: cloud
    for entry in listing.entries:
        entry.posed_upright = True
