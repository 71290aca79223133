"""Noticing that a file is no longer the one that a run was started with."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from splatbase.capture.capture import Capture
from splatbase.capture.messages import refusing, some
from splatbase.capture.progress import in_threads
from splatbase.errors import Refusal


def digest(file: Path) -> str:
    with refusing(file, "Restore the file, and check its permissions."), file.open("rb") as stream:
        found = hashlib.sha256()
        while piece := stream.read(2**20):  # a video need not fit in memory
            found.update(piece)
        return found.hexdigest()


def check_unchanged(capture: Capture, names: Iterable[str]) -> None:
    recorded = [name for name in names if name in capture.digests]
    found = in_threads(lambda name: digest(capture.root / name), recorded, "Checking photos")
    if changed := [name for name, now in zip(recorded, found, strict=True) if now != capture.digests[name]]:
        raise Refusal(
            f"The photos in {capture.root} have changed since the run was started: {some(changed, 3)}. "
            "Restore the originals, or start a new run."
        )
