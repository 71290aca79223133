"""Photos with no poses."""

import os
import re
from pathlib import Path

from splatbase.capture.files import name_from, photos_in, reduced_copies
from splatbase.capture.layouts.colmap_model import Y_DOWN_TO_Z_UP
from splatbase.capture.limits import MAX_PHOTOS_TO_POSE, check_photo_count
from splatbase.capture.listing import Entry, Listing
from splatbase.capture.masks import part_masks
from splatbase.capture.messages import counted, some
from splatbase.capture.poses import compose, moved_points
from splatbase.capture.posing import report
from splatbase.capture.posing.outcome import Outcome
from splatbase.errors import Refusal

NOT_PHOTOS = re.compile(
    r"\..*|__MACOSX|@eaDir|outputs|renders|(masks?|depths?|depth_maps|normals?)(_\d+)?", re.IGNORECASE
)
UNREADABLE_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".exr", ".avi", ".mkv", ".webm", ".mts")
BARE = "photos without poses"


def photo_folders(root: Path) -> list[Path]:
    """The root and the folders below it, without those of masks, depth maps and reduced copies."""
    folders = []
    for folder, children, _ in os.walk(root):
        folders.append(Path(folder))
        check_photo_count(len(folders), root, noun="folder")
        sizes = [name for name in ("images", *reduced_copies(Path(folder), "images")) if name in children]
        children[:] = sorted(name for name in children if name not in sizes[1:] and not NOT_PHOTOS.fullmatch(name))
    return folders


def list_bare(root: Path, folders: list[Path], notes: list[str], source: Path | None = None) -> Listing:
    """`source` is what the user gave, if that is not the root."""
    listing = Listing(root, BARE, source or root, applied_transform=Y_DOWN_TO_Z_UP, posed_here=True, notes=notes)
    photos, _ = part_masks(root, [name_from(root, photo) for folder in folders for photo in photos_in(folder)])
    _check_enough(listing, photos, folders)
    outcome = _pose(root, photos)
    if not outcome.poses:
        raise Refusal(report.refusal(listing.source, photos, outcome))
    listing.notes += report.notes(root, photos, outcome)
    for photo, pose in outcome.poses.items():
        camera_to_world = compose(Y_DOWN_TO_Z_UP, pose * [1, -1, -1, 1])
        listing.entries.append(Entry(photos[photo], camera_to_world, outcome.lenses[photo], posed_upright=True))
    listing.read_cloud = lambda: (moved_points(outcome.xyz, Y_DOWN_TO_Z_UP), outcome.rgb)
    return listing


def _check_enough(listing: Listing, photos: list[str], folders: list[Path]) -> None:
    root = listing.root
    check_photo_count(len(photos), root, MAX_PHOTOS_TO_POSE)
    files = (path for folder in folders for path in sorted(folder.glob("[!.]*")))
    others = [name_from(root, path) for path in files if path.suffix.lower() in UNREADABLE_SUFFIXES]
    convert = f" Convert {some(others, 3)} to JPEG or PNG photos, or to MP4." if others else ""
    if len(photos) < 2:
        raise Refusal(
            f"{root} has {counted(len(photos))} and no transforms.json, COLMAP model or poses_bounds.npy. "
            f"Give --data a folder with poses, or with at least two photos to pose.{convert}"
        )
    if others:
        listing.notes.append(f"Skipped {counted(len(others), 'file')} of a kind that cannot be read.{convert}")


def _pose(root: Path, photos: list[str]) -> Outcome:
    from splatbase.capture.posing import cache, reconstruct  # these import pycolmap

    file = cache.cache_file(root, photos)
    if (outcome := cache.load(file)) is None:
        outcome = reconstruct.reconstruct(root, photos)
        cache.store(file, outcome)
    return outcome
