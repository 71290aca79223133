"""Views per second on one device and on several, each with one thread: the table of docs/devices.md."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.jobs import print_table

# Equal work in every step.
_FIXED = "--pipeline.model.num-downscales 0 --pipeline.model.stop-split-at 0 --pipeline.model.sh-degree-interval 1"
_FIXED += " --steps-per-eval-all-images 0 --logging.steps-per-log 20 --vis none --timestamp timed"
_FIXED += " --pipeline.datamanager.seeding stereo --pipeline.datamanager.train-views 6"


def timed_run(method: str, scene: Path, devices: int, steps: int) -> tuple[float, int]:
    """Steps per second, without the first and last ones, and the number of Gaussians."""
    with tempfile.TemporaryDirectory() as scratch:
        flags = f"{_FIXED} --max-num-iterations {steps} --machine.num-devices {devices}".split()
        command = [Path(sys.executable).with_name("ns-train"), method, "--data", scene, "--output-dir", scratch, *flags]
        subprocess.run(
            list(map(str, command)), env=os.environ | {"OMP_NUM_THREADS": "1"}, stdout=subprocess.DEVNULL, check=True
        )
        rows = json.loads(next(Path(scratch).rglob("history.json")).read_bytes())
    first, last = rows[1], rows[-2]
    return (last["step"] - first["step"]) / (last["seconds"] - first["seconds"]), int(last["gaussians"])


def main(scene: Positional[Path], devices: int = 2, steps: int = 100) -> None:
    """Run it on a quiet machine."""
    rows = []
    for method, views in (("dropoutgs", 1), ("crossgrad", 2)):
        (alone, count), (together, _) = (timed_run(method, scene, number, steps) for number in (1, devices))
        speeds = (views * alone, views * devices * together)
        rows.append([f"`{method}`", f"{count:,}", *(f"{one:.1f}" for one in speeds), f"{speeds[1] / speeds[0]:.2f}×"])
    print_table("Views per second", ["", "Gaussians", "one process", f"{devices} processes", "ratio"], rows)


if __name__ == "__main__":
    tyro.cli(main)
