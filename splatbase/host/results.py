"""What a run leaves for the user: its curves, its splat, and its last lines."""

import json
import math
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from splatbase.atomic import replacing
from splatbase.errors import Refusal
from splatbase.host.messages import say
from splatbase.host.model import SplatModel
from splatbase.ply import visible_count, write_ply

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig

SPLAT, HISTORY = "splat.ply", "history.json"


class History:
    """Training curves. Each row has a step, the seconds trained until then, and some scores."""

    def __init__(self, rows: list[dict[str, float]]) -> None:
        self.rows = rows
        self._clock_zero = time.perf_counter() - (rows[-1]["seconds"] if rows else 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._clock_zero += time.perf_counter() - started

    def seconds(self) -> float:
        return time.perf_counter() - self._clock_zero

    def add(self, step: int, scores: dict[str, Any]) -> None:
        finite = {key: float(value) for key, value in scores.items() if math.isfinite(value)}
        self.rows.append({"step": step, "seconds": self.seconds(), **finite})


def resume_command(config: SplatTrainerConfig) -> str:
    return f"ns-train {config.method_name} --load-config {shlex.quote(str(config.get_base_dir() / 'config.yml'))}"


def view_command(folder: Path) -> str:
    return shlex.join(["ns-viewer", "--load-config", str(folder / "config.yml")])


def write_splat(model: SplatModel, folder: Path) -> None:
    with _writing(folder / SPLAT) as file:
        write_ply(model.gaussians(), file)


def write_history(history: History, folder: Path) -> None:
    with _writing(folder / HISTORY) as file:
        file.write(json.dumps(history.rows).encode())


@contextmanager
def _writing(path: Path) -> Iterator[BinaryIO]:
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise Refusal(f"The run is saved, but {path} could not be written ({error}).") from error


def say_results(pipeline: Any, folder: Path, history: History, scores: dict[str, float]) -> None:
    last, count = history.rows[-1], visible_count(pipeline.model.gaussians())
    say(f"\n{count:,} Gaussians after {last['step'] + 1:,} steps and {last['seconds']:,.0f} s.", "bold")
    photos, prefix = pipeline.scored_photos()
    # With one group, its scores would only repeat the means.
    hidden = ("count",) if any(pipeline.model.far) else ("count", "_near")
    shown = (
        f"{key} {value:.{2 if 'psnr' in key else 3}f}"
        for key, value in scores.items()
        if not any(part in key for part in hidden)
    )
    if scores:
        say(f"{'Nothing was held out. Training' if prefix else 'Held-out'} photos ({len(photos)}): {', '.join(shown)}")
    config = shlex.quote(str(folder / "config.yml"))
    say(f"Splat:    {folder / SPLAT}")
    say(f"View:     {view_command(folder)}")
    say(f"Evaluate: ns-eval --load-config {config}")
    say(f"Share:    ns-splat export {shlex.quote(str(folder))} --output splat.html   (or .mp4, .spz, .ply)")
