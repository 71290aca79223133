"""Matching masks and depth maps in a folder of their own to the photos."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from splatbase.capture.files import DEPTH_SUFFIXES, PHOTO_SUFFIXES, Finder, absolute, name_from, reduced_copies
from splatbase.capture.listing import Listing
from splatbase.capture.wording import counted, flag
from splatbase.errors import Refusal


def attach_masks(listing: Listing) -> None:
    """From `masks/`, unless the data set lists its own."""
    if any(entry.mask for entry in listing.entries):
        return
    for folder in ["masks", *reduced_copies(listing.root, "masks")]:
        masks = _match(listing, listing.root / folder, PHOTO_SUFFIXES)
        if masks:
            for entry in listing.entries:
                entry.mask = masks.get(entry.name)
            listing.notes.append(f"Using {counted(len(masks), 'mask')} from {folder}/. Black pixels are ignored.")
            return


def attach_depth_maps(listing: Listing, typed: Path) -> None:
    folder = next((path for path in (absolute(typed), absolute(listing.root / typed)) if path.is_dir()), None)
    if folder is None:
        raise Refusal(f"{flag('depth_folder')} is {typed}, which is no folder here or in {listing.root}.")
    maps = _match(listing, folder, DEPTH_SUFFIXES)
    if not maps:
        example = PurePosixPath(listing.entries[0].name)
        raise Refusal(
            f"No depth map in {folder} is named like a photo. Name the map of {example} "
            f"{example.stem}.png or {example.stem}.npy."
        )
    for entry in listing.entries:
        entry.depth = maps.get(entry.name)


def _match(listing: Listing, folder: Path, suffixes: Sequence[str]) -> dict[str, str]:
    """Each photo's file by the photo's name. The folder may repeat any number of the photo's parent folders."""
    if not folder.is_dir():
        return {}
    finder = Finder(folder, suffixes)
    owners: dict[str, str] = {}
    for entry in listing.entries:
        photo = PurePosixPath(entry.name)
        parents = [part for part in photo.parent.parts if part not in ("/", "..")]
        # COLMAP names the mask of a.jpg a.jpg.png.
        files = [f"{photo.stem}.png", f"{photo.name}.png"]
        candidates = ("/".join([*parents[start:], file]) for start in range(len(parents) + 1) for file in files)
        present = filter(None, map(finder.find, candidates))
        found = next((file for file in present if folder / file != listing.root / photo), None)
        if found and owners.setdefault(found, entry.name) != entry.name:
            raise Refusal(
                f"{folder / found} could belong to {owners[found]} or to {entry.name}. "
                f"Give {folder} the same subfolders as the photos."
            )
    return {owner: name_from(listing.root, folder / found) for found, owner in owners.items()}
