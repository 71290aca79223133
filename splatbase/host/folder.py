"""Making a run's folder its own."""

from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from splatbase.errors import Refusal


def make_unused(folder: Path) -> Path:
    """Makes the folder or, if it exists, one with a number after its name."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        unused = folder if number == 1 else folder.with_name(f"{folder.name}-{number}")
        try:
            unused.mkdir()
            break
        except FileExistsError:
            continue
    return unused


def lock(folder: Path) -> BaseFileLock:
    """Keeps other processes from training into the folder, until it is released or this one ends."""
    folder.mkdir(parents=True, exist_ok=True)
    held = FileLock(folder.absolute() / ".lock", timeout=0, thread_local=False, is_singleton=True)
    try:
        held.acquire()
    except Timeout:
        raise Refusal(f"Another process is training in {folder}. Stop it, or choose another --timestamp.") from None
    return held
