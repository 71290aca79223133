"""DropoutGS on few photos: the tables of docs/results.md. It can be stopped and started again."""

import os
from pathlib import Path

import numpy as np
import tyro
from tyro.conf import Positional

from benchmarks.jobs import Job, Result, mean_of, print_table, run_jobs
from splatcli.town import TOWNS, write_town

SCENES = ["fern", "flower", "horns", "fortress"]
MORE_VIEWS = ["fern", "flower"]
_NO_RDR, _NO_ESS = "--pipeline.model.rdr-weight 0", "--pipeline.model.edge-threshold inf"
ABLATION = {"neither": f"{_NO_RDR} {_NO_ESS}", "ESS": _NO_RDR, "RDR": _NO_ESS, "both (the default)": ""}
_BASELINE = "--max-num-iterations 2000"


def write_distorted_depth(town: Path) -> None:
    """The town's true depth, with another scale and shift in each photo."""
    write_town(town, TOWNS["sparse"], depth=True)
    generator = np.random.default_rng(0)
    for path in sorted((town / "depth").rglob("*.npy")):
        depth = np.load(path)
        np.save(path, np.where(depth > 0, generator.uniform(0.3, 3) * depth + generator.uniform(0, 20), 0))


def main(
    data: Positional[Path], results: Path = Path("outputs/benchmarks"), workers: int = os.cpu_count() or 1
) -> None:
    """`data` holds llff/SCENE and blender/lego. With no workers, the results so far are printed."""
    town = results / "sparse-town"
    if workers:
        write_distorted_depth(town)

    def llff(method: str, scene: str, views: int | None, flags: str = "", lpips: bool = False) -> Job:
        split = f"--pipeline.datamanager.train-views {views} " if views else ""
        return Job(method, data / "llff" / scene, split + flags, lpips)

    three = {
        name: [llff("dropoutgs", scene, 3, flags, True) for scene in SCENES]
        for name, flags in reversed(ABLATION.items())
    }
    three["splatfacto-baseline"] = [llff("baseline", scene, 3, _BASELINE, True) for scene in SCENES]
    lego = data / "blender" / "lego"
    others = {"lego, 8 views": (Job("dropoutgs", lego), Job("baseline", lego, _BASELINE))}
    for scene, views in [*((scene, views) for scene in MORE_VIEWS for views in (6, 9)), ("fern", None)]:
        pair = (llff("dropoutgs", scene, views), llff("baseline", scene, views, _BASELINE))
        others[f"{scene}, {views or 'all'} views"] = pair
    random_start, half = "--pipeline.datamanager.seeding random ", "--pipeline.datamanager.camera-res-scale-factor 0.5 "
    variants = {
        f"random start, {name}": llff("dropoutgs", "fern", 3, random_start + flags) for name, flags in ABLATION.items()
    }
    variants["DropGaussian's dropout"] = llff("dropoutgs", "fern", 3, "--pipeline.model.dropout dropgaussian")
    for steps in (600, 3000):
        variants[f"half size, {steps:,} steps"] = llff("dropoutgs", "fern", 3, f"{half}--max-num-iterations {steps}")
    depth = {
        f"{start} start, {'with' if maps else 'no'} maps": Job(
            "dropoutgs",
            town,
            f"--pipeline.datamanager.train-views 3 {half}--pipeline.datamanager.seeding {start}{maps}",
        )
        for start in ("random", "stereo")
        for maps in ("", " --pipeline.datamanager.depth-folder depth")
    }

    # The most telling come first, for those who stop early.
    groups = [three["both (the default)"], three["neither"], depth.values(), three["splatfacto-baseline"]]
    groups += [*three.values(), others["lego, 8 views"], others["fern, all views"], variants.values(), *others.values()]
    found = run_jobs([job for group in groups for job in group], results, workers)

    columns = {"psnr": 2, "ssim_padded": 3, "lpips_vgg": 3, "avge": 3, "seconds": 0}
    rows = [
        [
            name,
            *(mean_of(found, [job], "psnr") for job in jobs),
            *(mean_of(found, jobs, *column) for column in columns.items()),
        ]
        for name, jobs in three.items()
    ]
    print_table("3 views", ["", *SCENES, "mean PSNR", "SSIM", "LPIPS", "AVGE", "seconds"], rows)
    pairs = zip(three["both (the default)"], three["splatfacto-baseline"], strict=True)
    shares = [_share_of_time(found.get(ours), found.get(theirs)) for ours, theirs in pairs]
    print_table("Time to the baseline's final PSNR, over the baseline's time", SCENES, [shares])
    brief = {"psnr": 2, "steps": 0, "gaussians": 0, "seconds": 0}

    def cells(job: Job) -> list[str]:
        return [mean_of(found, [job], *column) for column in brief.items()]

    header = ["", "PSNR", "steps", "Gaussians", "seconds"]
    rows = [[name, *cells(ours), cells(theirs)[0], cells(theirs)[-1]] for name, (ours, theirs) in others.items()]
    print_table("More views", [*header, "baseline's PSNR", "baseline's seconds"], rows)
    for title, jobs in (("Variants on fern, 3 views", variants), ("The depth term", depth)):
        print_table(title, header, [[name, *cells(job)] for name, job in jobs.items()])


def _share_of_time(ours: Result | None, baseline: Result | None) -> str:
    if ours is None or baseline is None:
        return "–"
    reached = [seconds for seconds, psnr in ours["curve"] if psnr >= baseline["psnr"]]
    return f"{reached[0] / baseline['seconds']:.2f}" if reached else "never"


if __name__ == "__main__":
    tyro.cli(main)
