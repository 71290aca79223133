"""Keeping what posing found, so that the same photos are posed once."""

import hashlib
import json
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import cv2
import numpy as np
import pycolmap

from splatbase.atomic import replacing
from splatbase.caches import FOLDER_VARIABLE, cache_folder
from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.digests import digest
from splatbase.capture.posing.outcome import Fault, Link, Outcome
from splatbase.capture.progress import announce, in_threads


def cache_file(root: Path, names: list[str]) -> Path:
    """Named by all that decides the poses: the photos' names and bytes, this package's code, and its libraries."""
    files = [*(root / name for name in names), *sorted(Path(__file__).parent.glob("*.py"))]
    digests = in_threads(digest, files, "Reading photos")
    key = hashlib.sha256(json.dumps([names, digests, pycolmap.__version__, cv2.__version__]).encode()).hexdigest()
    # A folder each, as two runs that write into one folder would share a draft.
    return cache_folder() / "poses" / key[:32] / "poses.npz"


def load(file: Path) -> Outcome | None:
    """None if the file is missing or damaged, which its checksums show."""
    with suppress(Exception), file.open("rb") as stream, np.load(stream) as stored:  # damage raises a dozen kinds
        facts = json.loads(stored["facts"].item())
        return Outcome(
            {photo: Fault[name] for photo, name in facts["faults"]},
            dict(facts["likest"]),
            {photo: np.array(pose) for photo, pose in facts["poses"]},
            {photo: Lens(Pinhole(*pinhole), model, tuple(bend)) for photo, (pinhole, model, bend) in facts["lenses"]},
            stored["xyz"],
            stored["rgb"],
            facts["error"],
            facts["weakest"] and Link(*facts["weakest"]),
        )
    return None


def store(file: Path, outcome: Outcome) -> None:
    facts = {
        "faults": [(photo, fault.name) for photo, fault in outcome.faults.items()],
        "likest": list(outcome.likest.items()),
        "poses": [(photo, pose.tolist()) for photo, pose in outcome.poses.items()],
        "lenses": [(photo, astuple(lens)) for photo, lens in outcome.lenses.items()],
        "error": outcome.error,
        "weakest": outcome.weakest and astuple(outcome.weakest),
    }
    try:
        with replacing(file) as stream:
            np.savez_compressed(stream, facts=json.dumps(facts), xyz=outcome.xyz, rgb=outcome.rgb)
    except OSError as error:
        announce(
            f"The poses cannot be cached in {file.parent}: {error.strerror}. {FOLDER_VARIABLE} names another folder."
        )
