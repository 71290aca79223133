"""The page: a table, curves and pictures, with nothing to fetch."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from splatbase.atomic import replacing
from splatbase.errors import Refusal
from splatcli.report.runs import RunSummary, summarise_run

_COLOURS = ["#1f77b4", "#d95f02", "#1b9e77", "#c0392b", "#7570b3", "#8c564b", "#e7298a", "#555555"]
_CURVES = [
    ("psnr", "seconds", "Held-out PSNR"),
    ("step_psnr", "step", "PSNR of each step's photos"),
    ("gaussians", "step", "Gaussians"),
]
_LEFT_OUT = ("fps", "num_rays_per_sec")


def write_report(paths: list[Path], output: Path, photos_shown: int) -> None:
    if not paths:
        raise Refusal("Name at least one run.")
    runs = [summarise_run(path, photos_shown) for path in paths]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("splatcli.report"), autoescape=True)
    environment.filters["jpeg"] = _jpeg_url
    page = environment.get_template("report.html").render(
        runs=list(zip(runs, map(_colour, range(len(runs))), strict=True)),
        keys=list(dict.fromkeys(key for run in runs for key in run.scores if not key.endswith(_LEFT_OUT))),
        photos=list(dict.fromkeys((run.data, name) for run in runs for name in run.shots)),
        curves=_curves_url(runs),
    )
    with replacing(output) as file:
        file.write(page.encode(errors="replace"))
    print(f"Wrote {output}")


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _jpeg_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "jpeg", quality=88)
    return _data_url("jpeg", file)


def _curves_url(runs: list[RunSummary]) -> str:
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    for plot, (key, against, title) in zip(figure.subplots(1, len(_CURVES)), _CURVES, strict=True):
        for number, run in enumerate(runs):
            rows = [row for row in run.history if key in row]
            plot.plot(
                [row[against] for row in rows], [row[key] for row in rows], ".-", color=_colour(number), markersize=3
            )
        plot.set(title=title, xlabel=against)
        plot.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="svg")
    return _data_url("svg+xml", file)
