"""Held-out PSNR of exported splats in headless Chromium, beside our own renderer's: the table of docs/export.md."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import torch
import tyro
from tyro.conf import Positional

from benchmarks.browser import look, open_page, write_plain_page
from benchmarks.jobs import print_table
from splatbase.host import scoring
from splatbase.host.stored import config_of, open_run
from splatbase.host.subject import find_subject
from splatbase.metrics import psnr
from splatcli.export.command import export
from splatcli.export.frames import upright
from splatcli.export.options import ExportOptions


def measure(run: Path, scratch: Path, photos: int) -> list[str]:
    config, pipeline = open_run(config_of(run))
    model, capture, held_out = pipeline.model, pipeline.datamanager.capture, pipeline.datamanager.held_out_photos
    shown = {i: scoring.compare(model, *held_out[i]) for i in range(0, len(held_out), -(-len(held_out) // photos))}
    ours = np.mean([scoring.score(one)["psnr"] for one in shown.values()])
    subject, background = find_subject(model), model.scoring_background.tolist()
    for ending in ("html", "spz", "ply"):
        with contextlib.redirect_stdout(None):
            export(ExportOptions(run, scratch / f"splat.{ending}"))

    def in_browser(path: Path, y_up: bool = True) -> str:
        frame, scores = upright(capture, subject, y_up), []
        with open_page(path.as_uri(), held_out.photos[0].camera.size) as page:
            for index, one in shown.items():
                photo = held_out.photos[index]
                seen = look(
                    page, frame.of_pose(photo.camera_to_world), photo.camera, model.config.near_plane * frame.scale
                )
                scores.append(float(psnr(one.photo.new_tensor(seen), one.photo, one.mask)))
        return f"{np.mean(scores):.2f}"

    shrinking = (config_of(run).with_name("splat.ply").stat().st_size) / (scratch / "splat.spz").stat().st_size
    plain = [write_plain_page(scratch / f"splat.{ending}", background) for ending in ("spz", "ply")]
    scores = [in_browser(scratch / "splat.html"), in_browser(plain[0]), in_browser(plain[1], y_up=False)]
    return [f"{capture.root.name}, `{config.method_name}`", f"{ours:.2f}", *scores, f"{shrinking:.1f}×"]


@torch.no_grad()
def main(runs: Positional[list[Path]], photos: int = 4) -> None:
    """`runs` are finished, and their held-out photos of one size. At most `photos` of those are scored."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(run, Path(scratch), photos) for run in runs]
    header = ["", "our renderer", "our page", "Spark's defaults, SPZ", "Spark's defaults, PLY", "SPZ is smaller by"]
    print_table("Held-out PSNR", header, rows)


if __name__ == "__main__":
    tyro.cli(main)
