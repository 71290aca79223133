"""Matching masks and depth maps to the photos, by their names."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from splatbase.capture.files import DEPTH_SUFFIXES, Finder, absolute, name_from
from splatbase.capture.listing import Listing
from splatbase.capture.messages import flag
from splatbase.errors import Refusal


def attach_depth_maps(listing: Listing, typed: Path) -> None:
    folder = next((path for path in (absolute(typed), absolute(listing.root / typed)) if path.is_dir()), None)
    if folder is None:
        raise Refusal(f"{flag('depth_folder')} is {typed}, which is no folder here or in {listing.root}.")
    maps = match_folder(listing.root, [entry.name for entry in listing.entries], folder, DEPTH_SUFFIXES)
    if not maps:
        example = PurePosixPath(listing.entries[0].name)
        raise Refusal(
            f"No depth map in {folder} is named like a photo. Name the map of {example} "
            f"{example.stem}.png or {example.stem}.npy."
        )
    for entry in listing.entries:
        entry.depth = maps[entry.name][0] if entry.name in maps else None


def match_folder(
    root: Path, photos: Sequence[str], folder: Path, suffixes: Sequence[str], forms: Sequence[str] = ("{}",)
) -> dict[str, list[str]]:
    """Each photo's files. The folder may repeat any number of the photo's parent folders.

    A file's stem is one of the `forms`, filled with the photo's stem or, as COLMAP has it, with its whole name.
    """
    finder = Finder(folder, suffixes)
    owners: dict[str, str] = {}
    found: dict[str, list[str]] = {}
    for name in dict.fromkeys(photos):
        photo = PurePosixPath(name)
        parents = [part for part in photo.parent.parts if part not in ("/", "..")]
        files = [form.format(base) + ".png" for form in forms for base in (photo.stem, photo.name)]
        for start in range(len(parents) + 1):
            present = (finder.find("/".join([*parents[start:], file])) for file in files)
            if own := [file for file in dict.fromkeys(present) if file and folder / file != root / photo]:
                found[name] = [name_from(root, folder / file) for file in own]
                break
        for file in found.get(name, ()):
            if owners.setdefault(file, name) != name:
                raise Refusal(
                    f"{root / file} could belong to {owners[file]} or to {name}. "
                    f"Give {folder} the same subfolders as the photos."
                )
    return found
