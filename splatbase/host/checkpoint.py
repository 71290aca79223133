"""Finding, checking and writing checkpoints."""

import re
import zipfile
from pathlib import Path
from typing import Any

import torch

from splatbase.atomic import replacing
from splatbase.errors import Refusal

FORMAT_VERSION = 1
_KEYS = {"method", "capture", "scene_depth", "step", "pipeline", "optimizers", "schedulers", "random", "history"}


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """By step. Whatever else lies in the folder is none of our business."""
    named = ((re.fullmatch(r"step-(\d{9})\.ckpt", path.name), path) for path in folder.glob("step-*.ckpt"))
    return {int(match[1]): path for match, path in named if match}


def choose_checkpoint(folder: Path, step: int | None = None) -> Path:
    found = checkpoints_in(folder)
    if not found:
        raise Refusal(f"There is no checkpoint in {folder}.")
    if step is not None and step not in found:
        raise Refusal(f"There is no checkpoint of step {step} in {folder}, only of {sorted(found)}.")
    return found[max(found) if step is None else step]


def read_checkpoint(path: Path, method: str | None, capture_fingerprint: str, lazily: bool = False) -> dict[str, Any]:
    """`lazily` maps its tensors, for a caller that only checks it."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch does not look at the checksums that it writes
                raise zipfile.BadZipFile("a checksum is wrong")
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)
    except Exception as error:  # a damaged archive fails in many ways
        cause = str(error).splitlines()[0]
        raise Refusal(
            f"The checkpoint {path} is truncated, damaged or unreadable ({cause}). Restore it, or remove it to fall "
            "back on an earlier one."
        ) from error
    version = state.get("format_version") if isinstance(state, dict) else None
    if version is not None and version != FORMAT_VERSION:
        raise Refusal(f"The checkpoint {path} has format version {version}, which needs a newer ns-splat.")
    if version is None or not state.keys() >= _KEYS:
        raise Refusal(f"The checkpoint {path} is incomplete, or was not written by {method}.")
    if state["method"] != method:
        raise Refusal(f"The checkpoint {path} was written by {state['method']}, not by {method}.")
    if state["capture"] != capture_fingerprint:
        raise Refusal(f"The checkpoint {path} belongs to a run with other photos, cameras or another split.")
    return state


def write_checkpoint(folder: Path, state: dict[str, Any], keep_others: bool) -> None:
    """Earlier checkpoints go only once the new one is whole and on disk."""
    path = folder / f"step-{state['step']:09d}.ckpt"
    try:
        with replacing(path) as file:
            torch.save({"format_version": FORMAT_VERSION, **state}, file)
    except (OSError, RuntimeError) as error:
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        earlier = checkpoints_in(folder)
        kept = f"That of step {max(earlier):,} is intact." if earlier else "There is no earlier one."
        raise Refusal(f"The checkpoint {path} could not be written ({cause}). {kept}") from error
    for step, other in checkpoints_in(folder).items():
        if step < state["step"] and not keep_others:
            other.unlink()
