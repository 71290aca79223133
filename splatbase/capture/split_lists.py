"""A data set's own lists of the photos to train and to test on."""

import posixpath
from collections import defaultdict
from pathlib import Path

from splatbase.capture.listing import Listing, Split
from splatbase.capture.messages import counted, refusing, some
from splatbase.capture.selection import endings
from splatbase.errors import Refusal

SIDES = ("train", "test", "val", "validation")


def split_from_files(listing: Listing, aliases: dict[str, str] | None = None) -> Split | None:
    """From the lists that nerfstudio's colmap parser reads, or the test.txt that lies in a 3DGS data set's model."""
    lists = {}
    for side in SIDES:
        paths = [listing.root / f"{side}_list.txt", *([listing.source / "test.txt"] if side == "test" else [])]
        if path := next(filter(Path.is_file, paths), None):
            with refusing(path, "Save it as UTF-8 text, with one photo on each line."):
                lists[side] = match_list(listing, path.read_text("utf-8-sig").splitlines(), str(path), aliases)
    return Split.from_lists(lists, [entry.name for entry in listing.entries])


def match_list(listing: Listing, lines: list[str], source: str, aliases: dict[str, str] | None = None) -> list[str]:
    """The photos that the lines name, whatever their slashes, case, accents, extension and leading folders.

    `aliases` give photos by other names, such as those in a COLMAP model.
    """
    known = {name: name for name in (*listing.missing, *(entry.name for entry in listing.entries))} | (aliases or {})
    by_ending, by_whole = defaultdict(set), defaultdict(set)
    for spelled, name in known.items():
        by_whole[endings(spelled)[0]].add(name)
        for ending in endings(spelled):
            by_ending[ending].add(name)
    present = {entry.name for entry in listing.entries}
    found: list[str] = []
    unmatched: list[str] = []
    for line in filter(None, (line.strip().strip("\"'") for line in lines)):
        # The longest ending counts, so that a full path from another machine still tells street/1 from aerial/1.
        alike = next(filter(None, (by_whole.get(end) or by_ending.get(end) for end in endings(line))), set())
        exact = {name for name in alike if posixpath.basename(name) == posixpath.basename(line.replace("\\", "/"))}
        if len(alike := (exact & present) or (alike & present) or alike) > 1 and alike <= present:
            raise Refusal(f"{source} names {line}, which could be {some(sorted(alike))}. Give its folder too.")
        found += alike & present
        unmatched += [] if alike else [line]
    if unmatched and not found:
        raise Refusal(f"{source} names no photo of the capture: {some(unmatched, 3)}. Correct it, or remove it.")
    if unmatched:
        listing.notes.append(f"No photo matches {counted(len(unmatched), 'name')} in {source}: {some(unmatched)}.")
    return found
