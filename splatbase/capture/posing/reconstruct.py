"""From photos to poses, by the way that suits their number."""

from collections.abc import Callable, Iterator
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
FIRM_LINK = 100


def reconstruct(root: Path, names: list[str]) -> Outcome:
    if len(names) > FEW_PHOTOS:
        outcome = _on_copies(many.pose_many, many.SIDE, root, names)
        firm = not outcome.faults and outcome.weakest is not None and outcome.weakest.points >= FIRM_LINK
        if firm or len(names) > AFFORDABLE:
            return outcome
        announce("Some of the photos are far apart. Posing them again, more thoroughly.")
    return _on_copies(few.pose_few, few.SIDE, root, names)


def _on_copies(pose: Callable[[Path, list[str], Path], Outcome], side: int, root: Path, names: list[str]) -> Outcome:
    with TemporaryDirectory(prefix="posing-") as temporary, _quiet():
        folder = Path(temporary, "photos")
        copies = in_threads(
            lambda i: write_copy(root / names[i], i, folder, str(PurePosixPath(names[i]).parent), side),
            range(len(names)),
            "Preparing photos",
        )
        return pose(folder, copies, Path(temporary))


@contextmanager
def _quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level
