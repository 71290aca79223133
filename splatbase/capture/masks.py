"""Finding the photos' masks. One that is overlooked would publish what its owner meant to hide."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from splatbase.capture.companions import match_folder
from splatbase.capture.decode import read_photo
from splatbase.capture.files import PHOTO_SUFFIXES, folded, name_from, photos_in
from splatbase.capture.listing import Listing
from splatbase.capture.messages import counted, some
from splatbase.errors import Refusal

_MARKED = ("{}.mask", "{}_mask", "{}-mask", "mask_{}")
_FOLDER = re.compile(r"masks?(?:_(\d+))?", re.IGNORECASE)


def attach_masks(listing: Listing) -> None:
    """Gives each photo whose data set lists no mask the one that is named after it, if any."""
    root, lacking = listing.root, [entry for entry in listing.entries if entry.mask is None]
    if not lacking:
        return
    listed = {entry.name for entry in listing.entries}
    folders = sorted({(root / name).parent for name in listed})
    beside = {name_from(root, path) for folder in folders for path in photos_in(folder)} - listed
    beside -= {entry.depth for entry in listing.entries}
    others, loose = part_masks(root, sorted(beside), sorted(listed))
    found, unclaimed = defaultdict(list), set(loose)
    for mask, owner in _owners([*listed, *others], loose).items():
        found[owner].append(mask)
    for folder in _mask_folders(root, folders):
        files = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in PHOTO_SUFFIXES)
        unclaimed |= {name_from(root, path) for path in files if "/." not in f"/{path.relative_to(folder)}"}
        for owner, masks in match_folder(root, sorted(listed), folder, PHOTO_SUFFIXES, ("{}", *_MARKED)).items():
            found[owner] += masks
    unclaimed -= {*listed, *(entry.mask for entry in listing.entries), *(m for own in found.values() for m in own)}

    # The masks of photos that were not posed, or are gone, are no mistake.
    unused = [PurePosixPath(name.replace("\\", "/")).name for name in {*others, *listing.missing} - listed]
    excused = {folded(stem) for name in unused for stem in (PurePosixPath(name).stem, *_mask_stems(name))}
    unclaimed = {mask for mask in unclaimed if folded(PurePosixPath(mask).stem) not in excused}

    for entry in lacking:
        masks = list(dict.fromkeys(found.get(entry.name, ())))
        if len(masks) > 1 and len({(root / mask).read_bytes() for mask in masks}) > 1:
            raise Refusal(f"{entry.name} has several masks in {root}: {some(masks)}. Keep one.")
        entry.mask = masks[0] if masks else None
    if used := [entry.mask for entry in lacking if entry.mask]:
        listing.notes.append(f"Using {counted(len(used), 'mask')}, such as {used[0]}. Black pixels are ignored.")
    _report_unclaimed(listing, sorted(unclaimed))


def part_masks(root: Path, pictures: list[str], known_photos: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The photos among these files, and the masks that lie beside them or beside `known_photos`."""
    owned = _owners([*pictures, *known_photos], pictures)
    suspects = [name for name in pictures if "mask" in PurePosixPath(name).stem.lower() and name not in owned]
    masks = {*owned, *(name for name in suspects if _is_black_and_white(root / name))}
    return [name for name in pictures if name not in masks], sorted(masks)


def _owners(photos: list[str], files: list[str]) -> dict[str, str]:
    """The photo of each file that is named as its mask, in the same folder."""
    by_stem: dict[str, str] = {}
    for photo in map(PurePosixPath, photos):
        by_stem |= {folded(str(photo.parent / stem)): str(photo) for stem in _mask_stems(photo.name)}
    stems_of_files = {file: folded(str(PurePosixPath(file).with_suffix(""))) for file in files}
    return {file: by_stem[stem] for file, stem in stems_of_files.items() if stem in by_stem}


def _mask_stems(photo: str) -> list[str]:
    """Those that no other photo would have."""
    return [photo, *(form.format(base) for form in _MARKED for base in (PurePosixPath(photo).stem, photo))]


def _is_black_and_white(path: Path) -> bool:
    """Tells a mask from a photo of one."""
    levels = read_photo(path, apply_exif=False, scale=1 / 8)
    return bool(np.mean(np.abs(levels - 127.5) > 100) > 0.9)


def _mask_folders(root: Path, photo_folders: list[Path]) -> list[Path]:
    """Those in the photos' folders and above, up to the root. Of reduced copies, only the largest."""
    places = {root, *(above for own in photo_folders for above in (own, *own.parents) if above.is_relative_to(root))}
    found = []
    for place in sorted(places):
        named = ((_FOLDER.fullmatch(path.name), path) for path in sorted(place.iterdir()))
        sizes = {path: int(match[1] or 1) for match, path in named if match and any(path.glob("[!.]*"))}
        found += [path for path, size in sizes.items() if size == min(sizes.values())]
    return [folder for folder in found if not any(own.is_relative_to(folder) for own in photo_folders)]


def _report_unclaimed(listing: Listing, masks: list[str]) -> None:
    if not masks:
        return
    cause = f"No photo belongs to {counted(len(masks), 'mask')} in {listing.root}: {some(masks, 3)}."
    if bare := next((PurePosixPath(entry.name) for entry in listing.entries if entry.mask is None), None):
        raise Refusal(
            f"{cause} Name the mask of {bare} masks/{bare.stem}.png or {bare.name}.mask.png, and remove any that are "
            "left over."
        )
    listing.notes.append(f"{cause} Every photo has another.")
