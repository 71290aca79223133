"""CrossGrad-GS on near and far cameras: the tables of docs/results.md. It can be stopped and started again."""

import os
import statistics
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.jobs import Job, Result, print_table, run_jobs
from crossgrad_ns.grouping import group_photos
from crossgrad_ns.reconcile import RECONCILERS
from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import seed
from splatcli.town import TOWNS, write_town

VARIANTS = ["balanced", "mostly-street", "mostly-aerial", "long-street"]
LEVERS = [
    "split-lengthwise False",
    "stride-unit 0",
    "densify-by-pixels False",
    "densify-by-group False",
    "compensate-exposure False",
]


def main(
    data: Positional[Path],
    results: Path = Path("outputs/benchmarks"),
    workers: int = os.cpu_count() or 1,
    steps: int = 3000,
    small_steps: int = 600,
) -> None:
    """`data` holds hybrid/boruszyn. The baseline takes twice the `steps`. No workers prints the results so far."""
    towns = {name: results / name for name in [*VARIANTS, "small"]}
    for name, folder in towns.items():
        if not (folder / "transforms.json").exists():
            write_town(folder, TOWNS[name])

    def job(method: str, scene: Path, length: int, flags: str = "") -> Job:
        return Job(method, scene, f"--max-num-iterations {length} {flags}")

    scenes = {}
    for scene in [data / "hybrid" / "boruszyn", *(towns[name] for name in VARIANTS)]:
        scenes[f"{scene.name}, baseline"] = job("baseline", scene, 2 * steps)
        scenes[f"{scene.name}, crossgrad"] = job("crossgrad", scene, steps)
    small, pairing = towns["small"], "--pipeline.datamanager.pairing"
    ablation = {
        **{f"the default, seed {n}": job("crossgrad", small, small_steps, f"--machine.seed {n}") for n in (42, 43, 44)},
        **{f"one view, {n}T steps": job("crossgrad", small, n * small_steps, f"{pairing} single") for n in (1, 2)},
        **{f"{name} pairs": job("crossgrad", small, small_steps, f"{pairing} {name}") for name in ("random", "active")},
        **{
            str(name): job("crossgrad", small, small_steps, f"--pipeline.model.reconciler {name}")
            for name in RECONCILERS
        },
        "baseline, 2T steps": job("baseline", small, 2 * small_steps),
        **{f"`{lever}`": job("crossgrad", small, small_steps, f"--pipeline.model.{lever}") for lever in LEVERS},
    }
    del ablation["project"]  # the default

    found = run_jobs([*scenes.values(), *ablation.values()], results, workers)
    for title, jobs in (("Scenes", scenes), (f"The small town, T = {small_steps:,}", ablation)):
        rows = [[name, *_cells(job, found[job])] for name, job in jobs.items() if job in found]
        print_table(title, ["", "PSNR", "near", "far", "Gaussians", "seconds"], rows)


def _cells(job: Job, result: Result) -> list[str]:
    """The baseline has no groups of its own, so all runs are scored by the default grouping."""
    capture = read_capture(job.data, CaptureOptions())
    groups = group_photos(capture, seed(capture, "points", 0, 0), "auto").by_name(capture)
    by_group = [
        [scores["psnr"] for name, scores in result["photos"].items() if groups[name] == group]
        for group in ("near", "far")
    ]
    means = (f"{statistics.fmean(values):.2f}" if values else "–" for values in by_group)
    return [f"{result['psnr']:.2f}", *means, f"{result['gaussians']:,}", f"{result['seconds']:.0f}"]


if __name__ == "__main__":
    tyro.cli(main)
