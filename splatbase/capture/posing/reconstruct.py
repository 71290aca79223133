"""From photos to poses, by the way that suits their number."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pycolmap

from splatbase.capture.posing import few, many
from splatbase.capture.posing.copies import write_copy
from splatbase.capture.posing.outcome import Outcome
from splatbase.capture.progress import announce, in_threads

FEW_PHOTOS = 12
AFFORDABLE = 24  # the way for few photos matches all pairs


def reconstruct(root: Path, names: list[str]) -> Outcome:
    if len(names) > FEW_PHOTOS:
        with _copies(root, names, many.SIDE) as copies:
            outcome, certain = many.pose_many(*copies)
        if certain or len(names) > AFFORDABLE:
            return outcome
        announce("Some of the photos share little. Posing them again, more thoroughly.")
    with _copies(root, names, few.SIDE) as copies:
        return few.pose_few(*copies)


@contextmanager
def _copies(root: Path, names: list[str], side: int) -> Iterator[tuple[Path, list[str], Path]]:
    """Their folder, their names in it, and a folder to work in."""
    with TemporaryDirectory(prefix="posing-") as temporary, _quiet():
        folder = Path(temporary, "photos")
        copies = in_threads(
            lambda i: write_copy(root / names[i], i, folder, str(PurePosixPath(names[i]).parent), side),
            range(len(names)),
            "Preparing photos",
        )
        yield folder, copies, Path(temporary)


@contextmanager
def _quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level
