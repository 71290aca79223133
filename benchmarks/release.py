"""This source against an earlier release's: the ratios of docs/performance.md. Each has one core and one thread."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

import tyro
from tyro.conf import Positional

from benchmarks.jobs import DATA, MODEL, print_table

_HERE = Path(__file__).parents[1]
_AVX2 = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "", "ATEN_CPU_CAPABILITY": "avx2"}
_AVX2 |= {"MKL_ENABLE_INSTRUCTIONS": "AVX2"}
_GARDEN = f"{DATA}max-photo-size 256 {MODEL}max-gaussians 300000 --max-num-iterations 700"
_GARDEN += f" {MODEL}densify-grad-thresh 0.0005"  # so that both reach that count


class Worker:
    """A run in a process of its own, which imports the given source."""

    def __init__(self, source: Path, method: str, data: Path, flags: str, **environment: str) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        words = [method, "--data", str(data), "--output-dir", self._scratch.name, "--vis", "none", *flags.split()]
        self._process = subprocess.Popen(
            [sys.executable, _HERE / "benchmarks/worker.py", *words],
            env=os.environ | environment | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, request: str) -> None:
        print(request, file=self._process.stdin, flush=True)

    def answer(self) -> dict[str, float]:
        assert self._process.stdout is not None
        return json.loads(self._process.stdout.readline())


def _together(workers: list[Worker], request: str) -> list[dict[str, float]]:
    for worker in workers:
        worker.ask(request)
    return [worker.answer() for worker in workers]


def whole_runs(sources: list[Path], data: Path, flags: str) -> list[str]:
    for steps in ("--max-num-iterations 2", ""):  # the first only compiles the kernels
        old, new = _together([Worker(source, "dropoutgs", data, f"{flags} {steps}") for source in sources], "all")
    cells = [f"{one['seconds']:.0f} s, {one['psnr']:.2f} dB" for one in (old, new)]
    return [*cells, f"{old['seconds'] / new['seconds']:.2f}×"]


def late_steps(sources: list[Path], garden: Path, **environment: str) -> list[str]:
    """Each trains its own model to the end of densification. Then they take turns."""
    workers = [Worker(source, "crossgrad", garden, _GARDEN, **environment) for source in sources]
    counts, totals = [one["gaussians"] for one in _together(workers, "480")], [0.0, 0.0]
    for _ in range(10):
        for index, worker in enumerate(workers):
            totals[index] += _together([worker], "8")[0]["seconds"] / 80
    cells = [f"{1000 * total:.0f} ms, {count:,} Gaussians" for total, count in zip(totals, counts, strict=True)]
    return [*cells, f"{totals[0] / totals[1]:.2f}×"]


def main(
    data: Positional[Path],
    release: Positional[Path],
    parts: tuple[Literal["fern", "fountain", "garden", "avx2"], ...] = ("fern", "fountain", "garden", "avx2"),
) -> None:
    """`data` holds llff/, wide/ and dense/, and `release` is a checkout of the earlier source."""
    sources, data = [release.absolute(), _HERE], data.absolute()
    measures = {
        "fern": lambda: whole_runs(sources, data / "llff/fern", f"{DATA}train-views 3"),
        "fountain": lambda: whole_runs(sources, data / "wide/fountain", f"{DATA}max-photo-size 1000"),
        "garden": lambda: late_steps(sources, data / "dense/garden"),
        "avx2": lambda: late_steps(sources, data / "dense/garden", **_AVX2),
    }
    print_table("Against the release", ["", "then", "now", "ratio"], [[part, *measures[part]()] for part in parts])


if __name__ == "__main__":
    tyro.cli(main)
