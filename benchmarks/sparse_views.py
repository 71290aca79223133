"""DropoutGS on few photos: the tables of docs/results.md. It can be stopped and started again."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from tyro.conf import Positional

from benchmarks.jobs import DATA, MODEL, Job, mean_of, print_table, run_jobs
from splatcli.town import TOWNS, write_town

Part = Literal["scenes", "untuned", "off-path", "ablation", "baseline", "variants"]
Table = dict[str, Job]

LLFF = ["fern", "flower", "horns", "fortress"]
OFF_PATH_TOWNS = ["arc", "orbit", "stroll"]
_DTU_HELD_OUT = [1, 2, *range(9, 13), 14, 15, 23, 24, 26, 27, *range(29, 36), 41, 42, 43, 45, 46, 47]
_NEITHER = f"{MODEL}rdr-weight 0 {MODEL}edge-threshold inf"
_COLUMNS = {"psnr": 2, "ssim_padded": 3, "lpips_vgg": 3, "steps": 0, "gaussians": 0, "start_up": 0, "seconds": 0}
_HEADER = ["", "PSNR", "SSIM", "LPIPS", "steps", "Gaussians", "seconds seeding", "seconds in all"]


def _job(folder: Path, views: int | None = None, size: int | None = None) -> Job:
    flags = [f"{DATA}{name} {value}" for name, value in (("train-views", views), ("max-photo-size", size)) if value]
    return Job("dropoutgs", folder, " ".join(flags), lpips=True)


def _with(job: Job, flags: str) -> Job:
    return replace(job, flags=f"{job.flags} {flags}".strip())


def _scenes(data: Path) -> Table:
    dtu = f"{DATA}train-photos 25 22 28 {DATA}held-out-photos {' '.join(map(str, _DTU_HELD_OUT))}"
    return {
        "garden, 12 views, 320 px": _job(data / "dense/garden", 12, 320),
        "bear, 12 views, 320 px": _job(data / "dense/bear", 12, 320),
        "castle, 16 views, 384 px": _job(data / "wide/castle", size=384),
        "fountain, 6 views, 1,000 px": _job(data / "wide/fountain", size=1000),
        "DTU scan 65, 3 views": Job("dropoutgs", data / "dtu/scan65", dtu, True, "object_masks"),
        "lego, 8 views": _job(data / "blender/lego"),
        **{f"{scene}, 3 views": _job(data / "llff" / scene, 3) for scene in LLFF},
    }


def _variants(fern: Job, town: Path) -> Table:
    on_town = _with(_job(town, 3), f"{DATA}camera-res-scale-factor 0.5 {DATA}seeding random")
    return {
        "fern, random start": _with(fern, f"{DATA}seeding random"),
        "fern, random start, without RDR and ESS": _with(fern, f"{DATA}seeding random {_NEITHER}"),
        "town, random start": on_town,
        "town, random start, with depth maps": _with(on_town, f"{DATA}depth-folder depth"),
    }


def write_distorted_depth(town: Path) -> None:
    """The town's true depth, with another scale and shift in each photo."""
    write_town(town, TOWNS["sparse"], depth=True)
    generator = np.random.default_rng(0)
    for path in sorted((town / "depth").rglob("*.npy")):
        depth = np.load(path)
        np.save(path, np.where(depth > 0, generator.uniform(0.3, 3) * depth + generator.uniform(0, 20), 0))


def main(
    data: Positional[Path],
    parts: tuple[Part, ...] = ("scenes", "off-path", "ablation", "untuned", "baseline", "variants"),
    results: Path = Path("outputs/benchmarks"),
    workers: int = os.cpu_count() or 1,
) -> None:
    """`data` holds the scenes of docs/results.md. With no workers, the results so far are printed."""
    if workers and "variants" in parts:
        write_distorted_depth(results / "sparse-town")
    for name in OFF_PATH_TOWNS if workers and "off-path" in parts else []:
        write_town(results / name, TOWNS[name])
    scenes = _scenes(data)
    llff = {name: job for name, job in scenes.items() if job.data.name in LLFF}
    walks = {name: job for name, job in scenes.items() if job.data.name in ("garden", "bear", "castle")}
    off_path = f"{DATA}held-out-photos off-path/* {DATA}seeding stereo"
    tables: dict[Part, Table] = {
        "scenes": scenes,
        "off-path": {name: _with(_job(results / name), off_path) for name in OFF_PATH_TOWNS},
        "ablation": {f"{name}, without RDR and ESS": _with(job, _NEITHER) for name, job in (walks | llff).items()},
        "untuned": {
            "boruszyn, 9 views, 320 px": _job(data / "hybrid/boruszyn", 9, 320),
            "garden, 7 views, 256 px": _job(data / "dense/garden", 7, 256),
        },
        "baseline": {
            f"{name}, {row}": _with(replace(job, method="baseline"), f"--max-num-iterations 2000 {flags}")
            for name, job in llff.items()
            for row, flags in (("baseline", ""), ("baseline with our seeds", f"{DATA}seeding stereo"))
        },
        "variants": _variants(llff["fern, 3 views"], results / "sparse-town"),
    }
    found = run_jobs([job for part in parts for job in tables[part].values()], results, workers)
    for part in parts:
        rows = [
            [name, *(mean_of(found, [job], *pair) for pair in _COLUMNS.items())] for name, job in tables[part].items()
        ]
        print_table(part, _HEADER, rows)


if __name__ == "__main__":
    tyro.cli(main)
