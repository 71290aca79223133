"""How long each command takes from the shell, on finished runs: the table of docs/performance.md."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.jobs import print_table
from splatbase.capture.record import RECORD, load_record

_COMMANDS = {
    "`ns-splat --help`": "ns-splat --help",
    "`ns-splat inspect`": "ns-splat inspect DATA",
    "`ns-splat report`": "ns-splat report RUN",
    "`ns-splat export`, a page": "ns-splat export RUN --output splat.html",
    "`ns-splat export`, a tour": "ns-splat export RUN --output tour.mp4",
    "`ns-eval --help`, which only imports": "ns-eval --help",
    "`ns-eval`": "ns-eval --load-config CONFIG",
    "`ns-render dataset`, of the held-out photos": "ns-render dataset --load-config CONFIG --rendered-output-names rgb",
}


def seconds(command: str, run: Path) -> str:
    places = {"RUN": run, "CONFIG": run / "config.yml", "DATA": load_record(run / RECORD).root}
    name, *words = (str(places.get(word, word)) for word in command.split())
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name(name), *words], cwd=scratch, capture_output=True, check=True)
        return f"{time.perf_counter() - started:.1f}"


def main(runs: Positional[list[Path]]) -> None:
    """`runs` are folders. Run it on a quiet machine."""
    rows = [[label, *(seconds(command, run.absolute()) for run in runs)] for label, command in _COMMANDS.items()]
    print_table("Seconds", ["", *map(str, runs)], rows)


if __name__ == "__main__":
    tyro.cli(main)
