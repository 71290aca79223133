"""From photos to poses, by the way that suits their number."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import pycolmap

from splatbase.capture.posing import few, many
from splatbase.capture.posing.copies import write_copy
from splatbase.capture.posing.outcome import Outcome
from splatbase.capture.progress import announce, in_threads
from splatbase.errors import Refusal
from splatbase.signals import signals_unwind

FEW_PHOTOS = 12
AFFORDABLE = 24  # the way for few photos matches all pairs
_DATABASE_BYTES = 2_500_000  # for each photo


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
    with signals_unwind(), _workspace() as temporary, _quiet():
        folder = temporary / "photos"
        copies = in_threads(
            lambda i: write_copy(root / names[i], i, folder, str(PurePosixPath(names[i]).parent), side),
            range(len(names)),
            "Preparing photos",
        )
        # COLMAP aborts the process if its database cannot grow.
        if shutil.disk_usage(temporary).free < (needed := _DATABASE_BYTES * (len(names) + 4)):
            raise OSError(errno.ENOSPC, f"it needs {needed / 1e6:,.0f} MB more")
        yield folder, copies, temporary


@contextmanager
def _workspace() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="posing-") as temporary:
            yield Path(temporary)
    except OSError as error:
        raise Refusal(
            f"Posing cannot write to the temporary folder {tempfile.tempdir or ''}: {error.strerror or error}. "
            "Make room there, or name another folder in TMPDIR."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level
