"""CrossGrad-GS on near and far cameras: the tables of docs/results.md. It can be stopped and started again."""

import os
import statistics
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

import tyro
from tyro.conf import Positional

from benchmarks.jobs import DATA, MODEL, Job, Result, mean_of, print_table, run_jobs
from benchmarks.launch import configure
from crossgrad_ns.grouping import group_photos
from crossgrad_ns.length import default_views
from crossgrad_ns.reconcile import RECONCILERS
from splatbase.capture.capture import Capture
from splatbase.capture.seeding import seed
from splatbase.host.flags import STOCK_STEPS
from splatcli.town import TOWNS, write_town

Part = Literal["real", "towns", "lengths", "full", "ablation"]
Table = dict[str, list[Job]]  # a row is the mean of its jobs

_TOWNS = ["hard", "balanced", "mostly-street", "mostly-aerial", "long-street"]
_LEVERS = [
    *(DATA + flag for flag in ["pairing random", "pairing active", "minority-share 0.5", "seeding points"]),
    *(f"{MODEL}reconciler {name}" for name in RECONCILERS if name != "project"),
    *(f"{MODEL}{name} 0" for name in ["surface-weight", "stride-unit"]),
    *(f"{MODEL}{name} False" for name in ["split-lengthwise", "densify-by-pixels", "densify-by-group"]),
    MODEL + "compensate-exposure False",
]
_ABLATION_STEPS = 600
_VIEWS = {"garden": 7000} | dict.fromkeys(_TOWNS[1:], 6000)  # where the default run is too long to repeat on a CPU


@cache
def _capture(job: Job) -> Capture:
    return replace(configure(job.method, job.flags.split()).pipeline.datamanager, data=job.data).read()


def _taking(job: Job, steps: float, flags: str = "", method: str = "crossgrad") -> Job:
    return Job(method, job.data, f"{job.flags} --max-num-iterations {round(steps)} {flags}".strip())


def _at_equal_views(scenes: Table) -> Table:
    table = {}
    for name, jobs in scenes.items():
        runs = [(job, _VIEWS.get(name) or default_views(_capture(job))) for job in jobs]
        for row, flags in (("baseline", ""), ("baseline, fully scaled", MODEL + "fully-scaled True")):
            table[f"{name}, {row}"] = [_taking(job, views, flags, "baseline") for job, views in runs]
        table[f"{name}, crossgrad"] = [_taking(job, views / 2) for job, views in runs]
    return table


def _lengths(scenes: Table) -> Table:
    return {
        f"{name}, {factor}×": [_taking(job, factor * default_views(_capture(job)) / 2) for job in jobs]
        for name, jobs in scenes.items()
        for factor in (0.5, 1, 2, 5)
    }


def _ablation(town: Job) -> Table:
    def seeds(flags: str, steps: int = _ABLATION_STEPS) -> list[Job]:
        return [_taking(town, steps, f"{MODEL}max-gaussians 5000000 {flags} --machine.seed {n}") for n in (42, 43, 44)]

    single = {f"one view, {n}× the steps": seeds(DATA + "pairing single", n * _ABLATION_STEPS) for n in (1, 2)}
    return {"the default": seeds("")} | single | {f"`{flag.split('.', 2)[2]}`": seeds(flag) for flag in _LEVERS}


def main(
    data: Positional[Path],
    parts: tuple[Part, ...] = ("real", "towns", "lengths", "full", "ablation"),
    results: Path = Path("outputs/benchmarks"),
    workers: int = os.cpu_count() or 1,
) -> None:
    """`data` holds hybrid/boruszyn and dense/. With no workers, the results so far are printed."""
    for name in _TOWNS if set(parts) != {"real"} else []:
        if not (results / name / "transforms.json").exists():
            write_town(results / name, TOWNS[name])
    towns = {name: [Job("crossgrad", results / name)] for name in _TOWNS}
    small = DATA + "max-photo-size 256"
    splits = (f"{DATA}held-out-photos {' '.join(map(str, range(first, 28, 8)))}" for first in (0, 2, 4, 6))
    real = {"boruszyn": [Job("crossgrad", data / "hybrid/boruszyn", f"{small} {split}") for split in splits]}
    real |= {name: [Job("crossgrad", data / "dense" / name, small)] for name in ("garden", "bear")}
    both = {"boruszyn": real["boruszyn"][0], "hard": towns["hard"][0]}
    tables = {
        "real": lambda: _at_equal_views(real),
        "towns": lambda: _at_equal_views(towns),
        "lengths": lambda: _lengths(real | {"hard": towns["hard"]}),
        "full": lambda: {name: [_taking(job, STOCK_STEPS, "", "baseline")] for name, job in both.items()},
        "ablation": lambda: _ablation(towns["hard"][0]),
    }
    for part in parts:
        table = tables[part]()
        found = run_jobs([job for jobs in table.values() for job in jobs], results, workers)
        rows = [[name, *_cells(jobs, found)] for name, jobs in table.items() if found.keys() >= set(jobs)]
        print_table(part, ["", "PSNR", "near", "far", "SSIM", "Gaussians", "seconds"], rows)


def _cells(jobs: list[Job], found: dict[Job, Result]) -> list[str]:
    """The baseline has no groups of its own, so all runs are scored by the grouping that the points give."""
    by_group: dict[str, list[float]] = {"near": [], "far": []}
    for job in jobs:
        capture = _capture(job)
        groups = group_photos(capture, seed(capture, "points", 0, 0), "auto").by_name(capture)
        for name, scores in found[job]["photos"].items():
            by_group[groups[name]].append(scores["psnr"])
    sides = [f"{statistics.fmean(values):.2f}" if by_group["far"] and values else "–" for values in by_group.values()]
    others = [mean_of(found, jobs, *column) for column in (("ssim", 3), ("gaussians", 0), ("seconds", 0))]
    return [mean_of(found, jobs, "psnr"), *sides, *others]


if __name__ == "__main__":
    tyro.cli(main)
