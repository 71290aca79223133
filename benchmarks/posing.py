"""Bare photos against known poses: the tables of docs/posing.md."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from PIL import Image
from scipy.spatial.transform import Rotation
from tyro.conf import Positional

from benchmarks.jobs import Job, mean_of, print_table, run_jobs
from splatbase.caches import FOLDER_VARIABLE
from splatbase.capture.capture import Photo
from splatbase.capture.options import CaptureOptions
from splatbase.capture.pixels import load_pixels
from splatbase.capture.posing.agreement import disagreements
from splatbase.capture.read import read_capture
from splatbase.errors import Refusal

SIZES = {
    "dense/garden": (3, 3, 4, 4, 5, 6, 8, 10),
    "dense/bear": (3, 3, 4, 4, 5, 6, 8, 10),
    "wide/castle": (3, 3, 3, 4, 4, 5, 6, 6, 8, 10, 12, 12),
    "wide/fountain": (3, 3, 3, 4, 5, 6),
}
WALKS = ["dense/garden", "dense/bear"]
OTHERS = [
    *((f"llff/{scene}", 3) for scene in ("fern", "flower", "horns", "fortress")),
    ("dtu/scan65", 6),
    ("hybrid/boruszyn", 8),
    ("hybrid/boruszyn", None),
    ("dense/garden", 24),
    ("dense/garden", None),
    ("dense/bear", 48),
    ("wide/castle", None),
]
WRONG = 3.0  # degrees


@dataclass(frozen=True, eq=False)
class Trial:
    given: list[Photo]
    found: dict[str, Photo]
    """By the name of the given photo."""
    root: Path
    seconds: float

    def poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Given and found, of the photos that were placed."""
        placed = [photo for photo in self.given if photo.name in self.found]
        given, found = (
            np.array([p.camera_to_world for p in side]) for side in (placed, [self.found[p.name] for p in placed])
        )
        return given, found

    @property
    def error(self) -> float:
        return float(disagreements(*self.poses()).max()) if self.found else 0.0

    def cells(self) -> list[str]:
        ratios = [self.found[p.name].camera.fx / p.camera.fx for p in self.given if p.name in self.found]
        errors = [f"{self.error:.1f}°", f"{np.mean(ratios) - 1:+.1%}"] if ratios else ["–", "–"]
        return [f"{len(self.found)} of {len(self.given)}", *errors, f"{self.seconds:.0f}"]


def pose(root: Path, photos: list[Photo], scratch: Path) -> Trial:
    """From copies of the photos, without their poses."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    names = {Path(photo.name).name: photo.name for photo in photos}
    for name, original in names.items():
        shutil.copy(root / original, folder / name)
    started = time.process_time()
    try:
        found = read_capture(folder, CaptureOptions(hold_out_every=0)).train
    except Refusal:
        found = []
    return Trial(photos, {names[photo.name]: photo for photo in found}, folder, time.process_time() - started)


def subsets(count: int, sizes: tuple[int, ...], generator: np.random.Generator) -> Iterator[list[int]]:
    """In turn: every 2nd to 5th photo of a stretch, and photos drawn at random."""
    for turn, size in enumerate(sizes):
        stride = min(generator.uniform(2, 5), count / size)
        stretch = (generator.integers(count) + np.floor(stride * np.arange(size)).astype(int)) % count
        yield sorted(generator.choice(count, size, replace=False) if turn % 2 else stretch)


def all_photos(root: Path) -> list[Photo]:
    capture = read_capture(root, CaptureOptions())
    return sorted(capture.train + capture.held_out, key=lambda photo: photo.name)


def measure_subsets(data: Path, scratch: Path, seed: int) -> None:
    generator, rows = np.random.default_rng(seed), []
    for scene, sizes in SIZES.items():
        photos, trials = all_photos(data / scene), []
        for numbers in subsets(len(photos), sizes, generator):
            trials.append(pose(data / scene, [photos[i] for i in numbers], scratch))
            print(scene, numbers, *trials[-1].cells(), flush=True)
        errors = [trial.error for trial in trials if trial.found]
        placed = f"{sum(len(trial.found) for trial in trials)} of {sum(sizes)}"
        figures = [f"{np.median(errors):.1f}°", f"{max(errors):.1f}°", sum(error > WRONG for error in errors)]
        rows.append([scene, len(trials), len(trials) - len(errors), placed, *figures])
    header = ["", "subsets", "refused", "photos placed", "median error", "largest", f"over {WRONG:.0f}°"]
    print_table(f"Subsets, seed {seed}", header, rows)


def measure_scenes(data: Path, scratch: Path) -> None:
    rows = []
    for scene, views in [*((scene, 12) for scene in WALKS), *OTHERS]:
        root = data / scene
        photos = read_capture(root, CaptureOptions(train_views=views)).train if views else all_photos(root)
        rows.append([scene, *pose(root, photos, scratch).cells()])
        print(*rows[-1], flush=True)
    print_table("Scenes", ["", "placed", "error", "focal length", "seconds"], rows)


def measure_splats(data: Path, scratch: Path, results: Path, workers: int) -> None:
    jobs = {}
    for scene in WALKS:
        root, name = data / scene, Path(scene).name
        given = read_capture(root, CaptureOptions(train_views=12))
        trial = pose(root, given.train, scratch)
        for kind, train in (("given", (root, given.train)), ("bare", (trial.root, aligned(trial)))):
            folder = results / f"{name}-{kind}"
            write_capture(folder, {"train": train, "test": (root, given.held_out)})
            jobs[scene, kind] = Job("dropoutgs", folder, "--pipeline.datamanager.max-photo-size 320")
    found = run_jobs(jobs.values(), results, workers)
    rows = [[scene, *(mean_of(found, [jobs[scene, kind]], "psnr") for kind in ("given", "bare"))] for scene in WALKS]
    print_table("Held-out PSNR, 12 photos", ["", "given poses", "bare photos"], rows)


def aligned(trial: Trial) -> list[Photo]:
    """The photos as found, moved by the similarity that best takes their positions to the given ones."""
    given, found = (poses[:, :, 3] for poses in trial.poses())
    ours, theirs = found - found.mean(axis=0), given - given.mean(axis=0)
    turn, scale = Rotation.align_vectors(theirs, ours)[0].as_matrix(), np.linalg.norm(theirs) / np.linalg.norm(ours)
    shift = np.column_stack([np.zeros((3, 3)), given.mean(axis=0) - scale * turn @ found.mean(axis=0)])
    return [
        replace(p, camera_to_world=turn @ p.camera_to_world * [1, 1, 1, scale] + shift) for p in trial.found.values()
    ]


def write_capture(folder: Path, sides: dict[str, tuple[Path, list[Photo]]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    frames, lists = [], {}
    for side, (root, photos) in sides.items():
        names = lists[f"{side}_filenames"] = [f"{Path(photo.name).stem}.png" for photo in photos]
        for name, photo in zip(names, photos, strict=True):
            Image.fromarray(load_pixels(root, photo).image).save(folder / name)
            camera, matrix = photo.camera, [*photo.camera_to_world.tolist(), [0, 0, 0, 1]]
            lens = {"w": camera.width, "h": camera.height, "fl_x": camera.fx, "fl_y": camera.fy}
            frames.append({"file_path": name, "transform_matrix": matrix, "cx": camera.cx, "cy": camera.cy} | lens)
    (folder / "transforms.json").write_text(json.dumps({"frames": frames, **lists}))


def main(
    data: Positional[Path],
    tables: tuple[Literal["subsets", "scenes", "splats"], ...] = ("subsets", "scenes", "splats"),
    seed: int = 0,
    results: Path = Path("outputs/benchmarks"),
    workers: int = os.cpu_count() or 1,
) -> None:
    """`data` holds the scenes that this file names, with their poses. `seed` draws the subsets."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ[FOLDER_VARIABLE] = scratch  # a cached pose would take no time
        if "subsets" in tables:
            measure_subsets(data, Path(scratch), seed)
        if "scenes" in tables:
            measure_scenes(data, Path(scratch))
        if "splats" in tables:
            measure_splats(data, Path(scratch), results, workers)


if __name__ == "__main__":
    tyro.cli(main)
