"""The photos that a user means by names, glob patterns and indices."""

import re
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from splatbase.capture.files import PHOTO_SUFFIXES, folded
from splatbase.capture.messages import flag, some
from splatbase.errors import Refusal


def select(terms: Sequence[str], names: list[str], field: str) -> list[str]:
    """In the order of the terms, each photo once. `field` is the option that they came from."""
    spellings = {name: _spellings(name) for name in names} if terms else {}
    return list(dict.fromkeys(name for term in terms for name in _matches(term, spellings, flag(field))))


def endings(name: str) -> list[str]:
    """Of a path as anyone might spell it, the longest first: folded, and without a photo's extension."""
    path = PurePosixPath(folded(name.replace("\\", "/")))
    parts = (path.with_suffix("") if path.suffix in PHOTO_SUFFIXES else path).parts
    return ["/".join(parts[start:]) for start in range(max(len(parts), 1))]


def _spellings(name: str) -> set[str]:
    """Every ending of the path, with and without the extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", name))
    return {"/".join(parts[i:]) for parts in (path.parts, path.with_suffix("").parts) for i in range(len(parts))}


def _matches(term: str, spellings: dict[str, set[str]], option: str) -> list[str]:
    names = list(spellings)
    text = unicodedata.normalize("NFC", term).replace("\\", "/").removeprefix("./")
    if text in spellings:
        return [text]
    matches = [name for name in names if text in spellings[name]]
    if re.fullmatch("0|[1-9][0-9]*", text) and int(text) < len(names) and names[int(text)] not in matches:
        matches.append(names[int(text)])
    matches = matches or [name for name in names if endings(text)[0] in endings(name)]
    if len(matches) > 1:
        raise Refusal(f"{option}: {term} could mean {some(matches)}. Give the photo's full name, or a glob pattern.")
    for spell in (str, folded):
        matches = matches or [n for n in names if any(fnmatchcase(spell(end), spell(text)) for end in spellings[n])]
    if not matches:
        raise Refusal(
            f"{option}: no photo matches {term}. Give names such as {names[0]}, glob patterns, "
            f"or indices from 0 to {len(names) - 1}, with spaces between them."
        )
    return matches
