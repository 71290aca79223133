"""Running a benchmark's trainings side by side, each on one core, and keeping each result and picture as it arrives."""

import contextlib
import hashlib
import io
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from splatbase.atomic import replacing

Result = dict[str, Any]
DATA, MODEL = "--pipeline.datamanager.", "--pipeline.model."
_DECIDES_RESULTS = ["splat*/**/*.py", "*_ns/**/*.py", "benchmarks/*.py", "constraints.txt"]
_PICTURED = 4


@dataclass(frozen=True)
class Job:
    method: str
    data: Path
    flags: str = ""
    lpips: bool = False
    score_masks: str = ""
    """A folder in `data` of masks, named like the photos, that only scoring uses."""

    def __str__(self) -> str:
        return f"{self.method} {self.data.name} {self.flags}".strip()

    def result_path(self, folder: Path) -> Path:
        key = hashlib.sha256(f"{self!r} {code_version()}".encode()).hexdigest()
        return folder / f"{self.data.name}-{self.method}-{key[:10]}.json"


@cache
def code_version(root: Path = Path(__file__).parents[1]) -> str:
    """A digest of the source and the pinned libraries, so that no result outlives the code that gave it."""
    files = [path for pattern in _DECIDES_RESULTS for path in sorted(root.glob(pattern))]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()


def run_jobs(jobs: Iterable[Job], folder: Path, workers: int) -> dict[Job, Result]:
    """Jobs that have a result in `folder` are not run again. With no workers, only those are returned."""
    unique = list(dict.fromkeys(jobs))
    pending = [job for job in unique if not job.result_path(folder).exists()]
    if pending and workers:
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["benchmarks.baseline", "benchmarks.launch"])
        with context.Pool(workers, maxtasksperchild=1) as pool:
            for number, line in enumerate(pool.imap_unordered(partial(_run, folder=folder), pending), start=1):
                print(f"[{number}/{len(pending)}] {line}", flush=True)
    paths = {job: job.result_path(folder) for job in unique}
    return {job: json.loads(path.read_bytes()) for job, path in paths.items() if path.exists()}


def _run(job: Job, folder: Path) -> str:
    import torch

    from benchmarks.launch import ready_trainer
    from splatbase.capture.pixels import load_mask
    from splatbase.host import scoring
    from splatbase.metrics import Lpips

    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        flags = [
            "--data",
            job.data,
            "--output-dir",
            scratch,
            "--vis",
            "none",
            "--steps-per-save",
            0,
            *job.flags.split(),
        ]
        # Processor time, so that other work on the machine does not count.
        started = time.process_time()
        try:
            trainer = ready_trainer(job.method, flags)
            start_up = time.process_time() - started
            add, curve = trainer.history.add, []

            def add_with_time(step: int, scores: dict[str, Any]) -> None:
                add(step, scores)
                curve.extend([(time.process_time() - started, scores["psnr"])] if "psnr" in scores else [])

            trainer.history.add = add_with_time
            trainer.train()
        except SystemExit as refusal:  # a pool would wait for ever on a worker that exits
            raise RuntimeError(f"{job}: {refusal}") from None
    pipeline = trainer.pipeline
    lpips = Lpips("vgg", torch.device(pipeline.device)) if job.lpips else None
    held_out, by_photo, pictures = pipeline.datamanager.capture.held_out, {}, []
    for index, one in scoring.compare_all(pipeline.model, pipeline.datamanager.held_out_photos):
        if job.score_masks:
            mask = load_mask(job.data / job.score_masks, replace(held_out[index], mask=Path(held_out[index].name).name))
            one = replace(one, mask=torch.tensor(mask, device=one.photo.device)[..., None])
        by_photo[held_out[index].name] = scoring.score(one) | scoring.score_as_papers(one, lpips)
        pictures += [] if index % -(-len(held_out) // _PICTURED) else [torch.cat([one.photo, one.outputs["rgb"]])]
    folder.mkdir(parents=True, exist_ok=True)
    scoring.as_picture(torch.cat(pictures, dim=1)).save(job.result_path(folder).with_suffix(".png"))
    result = scoring.summarise(by_photo, {}) | {"steps": trainer.steps_done, "gaussians": pipeline.model.num_points}
    # What other viewers show, which differs where the Gaussians depend on the view.
    exported = pipeline.model.gaussians()
    with patch.object(pipeline.model.backbone, "gaussians", lambda view=None: exported):
        result["exported_psnr"] = (
            pipeline.scores()["psnr"] if pipeline.model.config.backbone == "scaffold" else result["psnr"]
        )
    with patch.dict(vars(pipeline.model.config), rasterize_mode="antialiased"):
        result["antialiased_psnr"] = pipeline.scores()["psnr"]
    details = {"job": str(job), "start_up": start_up, "seconds": curve[-1][0], "curve": curve, "photos": by_photo}
    with replacing(job.result_path(folder)) as file:
        file.write(json.dumps(result | details).encode())
    return f"{job}: {result['psnr']:.2f} dB, {result['gaussians']:,} Gaussians, {details['seconds']:.0f} s"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def mean_of(results: dict[Job, Result], jobs: Sequence[Job], key: str, digits: int = 2) -> str:
    """A dash until every job has run."""
    values = [results.get(job, {}).get(key) for job in jobs]
    return "–" if None in values else f"{sum(values) / len(values):,.{digits}f}"  # type: ignore[arg-type]
