"""Finding listed files, however their names were spelled."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from splatbase.capture.messages import refusing, some
from splatbase.errors import Refusal

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".avif", ".heic", ".heif")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v")
DEPTH_SUFFIXES = (".png", ".npy")


def name_from(root: Path, path: Path) -> str:
    """How a capture names a file: from the root, or in full if it lies elsewhere."""
    path = absolute(path)
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def absolute(path: Path) -> Path:
    """Unlike `resolve`, this keeps the names of links."""
    return Path(os.path.normpath(path.expanduser().absolute()))


def photos_in(folder: Path) -> list[Path]:
    """Sorted, without subfolders or hidden files (macOS leaves a ._ twin beside each copied photo)."""
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in PHOTO_SUFFIXES and p.is_file())


def reduced_copies(root: Path, folder: str) -> list[str]:
    """`images_2`, `images_4` and so on for `images`, the largest photos first."""
    matches = (re.fullmatch(rf"{re.escape(folder)}_(\d+)", path.name) for path in root.iterdir())
    return [match[0] for match in sorted(filter(None, matches), key=lambda match: int(match[1]))]


def folded(name: str) -> str:
    # macOS and Linux compose accents differently, and Windows ignores case.
    return unicodedata.normalize("NFC", name).casefold()


def _stem(name: str, suffixes: Sequence[str]) -> str:
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in suffixes else name


class Finder:
    """Looks files up from a root, whatever their slashes, case, accents and extension."""

    def __init__(self, root: Path, suffixes: Sequence[str] = PHOTO_SUFFIXES) -> None:
        self.root = root
        self._suffixes = suffixes
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def find(self, listed: str) -> str | None:
        path = posixpath.normpath(listed.strip().replace("\\", "/"))
        if not PureWindowsPath(path).anchor:
            return self._walk(path.split("/"))
        if Path(path).is_file():
            return name_from(self.root, Path(path))
        # A full path from another machine: its end may still be right.
        parts = path.split("/")
        return next(filter(None, (self._walk(parts[start:]) for start in range(1, len(parts)))), None)

    def find_all(self, listed: Sequence[str]) -> list[str | None]:
        """If none is where it is listed, they are taken from a reduced copy of their folder."""
        found = [self.find(name) for name in listed]
        if any(found) or not listed:
            return found
        paths = [posixpath.normpath(name.replace("\\", "/")).partition("/") for name in listed]
        folder = paths[0][0]
        for copy in reduced_copies(self.root, folder):
            found = [self.find(f"{copy}/{rest}") if first == folder else None for first, _, rest in paths]
            if any(found):
                break
        return found

    def _walk(self, parts: list[str]) -> str | None:
        path = self.root
        for depth, part in enumerate(parts, 1):
            child = part if part == ".." else self._child(path, part, is_file=depth == len(parts))
            if child is None:
                return None
            path /= child
        return path.relative_to(self.root).as_posix() if path.is_file() else None

    def _child(self, folder: Path, wanted: str, is_file: bool) -> str | None:
        alike = self._contents(folder).get(self._key(wanted), [])
        if wanted in alike:
            return wanted
        matches = [name for name in alike if folded(name) == folded(wanted)]
        if is_file and not matches:
            matches = [name for name in alike if (folder / name).is_file()]
        if len(matches) > 1:
            raise Refusal(f"{folder / wanted} could be any of {some(sorted(matches))}. Keep only one of them.")
        return matches[0] if matches else None

    def _contents(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            with refusing(folder, "Check its permissions."):
                for path in folder.iterdir() if folder.is_dir() else ():
                    self._folders[folder][self._key(path.name)].append(path.name)
        return self._folders[folder]

    def _key(self, name: str) -> str:
        return folded(_stem(name, self._suffixes))
