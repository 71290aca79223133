"""Each backbone with and without each method: the tables of docs/backbones.md. It can be stopped and started again."""

import os
from pathlib import Path

import tyro
from tyro.conf import Positional

from benchmarks.jobs import DATA, MODEL, Job, mean_of, print_table, run_jobs
from splatbase.backbones import BACKBONES
from splatcli.town import TOWNS, write_town


def main(
    data: Positional[Path],
    results: Path = Path("outputs/benchmarks"),
    workers: int = os.cpu_count() or 1,
    steps: int = 600,
) -> None:
    """`data` holds llff/. `steps` are crossgrad's, and twice as many without it. With no workers, it only prints."""
    if not (results / "small" / "transforms.json").exists():
        write_town(results / "small", TOWNS["small"])
    few = f"{DATA}train-views 3 {DATA}max-photo-size 252"
    without_dropout = f"{few} {MODEL}rdr-weight 0 {MODEL}edge-threshold inf"
    one_view, two_views = f"--max-num-iterations {2 * steps} {DATA}pairing single", f"--max-num-iterations {steps}"
    experiments = {
        "dropoutgs": ([data / "llff/fern", data / "llff/horns"], [without_dropout, few]),
        "crossgrad": ([results / "small"], [one_view, two_views]),
    }
    for method, (scenes, variants) in experiments.items():
        cells = {
            name: [[Job(method, scene, f"{flags} {MODEL}backbone {name}") for scene in scenes] for flags in variants]
            for name in BACKBONES
        }
        found = run_jobs((job for row in cells.values() for cell in row for job in cell), results, workers)
        rows = [
            [
                f"`{name}`",
                *(mean_of(found, cell, "psnr") for cell in row),
                mean_of(found, row[1], "exported_psnr"),
                *(mean_of(found, cell, "seconds", 0) for cell in row),
            ]
            for name, row in cells.items()
        ]
        print_table(method, ["", "without", "with", "with, as exported", "seconds without", "seconds with"], rows)


if __name__ == "__main__":
    tyro.cli(main)
