"""What a run leaves for the user: its curves, its splat, and its last lines."""

import json
import math
import shlex
import time
from pathlib import Path
from typing import Any

from splatbase.atomic import replacing
from splatbase.errors import Refusal
from splatbase.host.messages import say
from splatbase.host.pipeline import SplatPipeline
from splatbase.ply import write_ply

HISTORY = "history.json"


class History:
    """Training curves. Each row has a step, the seconds trained until then, and some scores."""

    def __init__(self, rows: list[dict[str, float]]) -> None:
        self.rows = rows
        self._clock_zero = time.perf_counter() - (rows[-1]["seconds"] if rows else 0)

    def add(self, step: int, scores: dict[str, Any]) -> None:
        finite = {key: float(value) for key, value in scores.items() if math.isfinite(value)}
        self.rows.append({"step": step, "seconds": time.perf_counter() - self._clock_zero, **finite})


def resume_command(config: Any) -> str:
    return shlex.join(["ns-train", config.method_name, "--load-config", str(config.get_base_dir() / "config.yml")])


def write_results(pipeline: SplatPipeline, folder: Path, history: History, scores: dict[str, float]) -> None:
    try:
        with replacing(folder / "splat.ply") as file:
            write_ply(pipeline.model.gaussians(), file)
        with replacing(folder / HISTORY) as file:
            file.write(json.dumps(history.rows).encode())
    except OSError as error:
        raise Refusal(f"The run is saved, but its splat could not be written to {folder} ({error}).") from error

    last = history.rows[-1]
    say(
        f"\n{pipeline.model.num_points:,} Gaussians after {last['step'] + 1:,} steps and {last['seconds']:,.0f} s.",
        "bold",
    )
    photos, prefix = pipeline.scored_photos()
    shown = (f"{key} {value:.{2 if 'psnr' in key else 3}f}" for key, value in scores.items() if "count" not in key)
    say(f"{'Nothing was held out. Training' if prefix else 'Held-out'} photos ({len(photos)}): {', '.join(shown)}")
    config = shlex.quote(str(folder / "config.yml"))
    say(f"Splat:    {folder / 'splat.ply'}")
    say(f"View:     ns-viewer --load-config {config} --viewer.websocket-host 127.0.0.1")
    say(f"Evaluate: ns-eval --load-config {config}")
