"""The page: tables, curves and pictures, with nothing to fetch."""

import base64
import io
from itertools import cycle
from pathlib import Path

import jinja2
from PIL import Image

from splatbase.atomic import replacing
from splatbase.errors import Refusal
from splatbase.viewer.shows import DEPTH_KEY, DIFFERENCE_KEY
from splatcli.report.charts import draw_charts
from splatcli.report.perceptual import Networks
from splatcli.report.runs import RunSummary, summarise_run
from splatcli.report.table import score_rows, setting_rows, why_not_comparable

_COLOURS = ["#1f6fb4", "#c85200", "#13795b", "#b0206f", "#6a51a3", "#7a5230", "#007c91", "#555555"]


def write_report(paths: list[Path], output: Path, photos_shown: int) -> None:
    if not paths:
        raise Refusal("Name at least one run.")
    runs: list[RunSummary] = []
    networks = Networks()
    for path in paths:
        runs.append(summarise_run(path, photos_shown, runs, networks))
    letters = [chr(ord("A") + number) if number < 26 else str(number + 1) for number in range(len(runs))]
    marked = list(zip(runs, letters, cycle(_COLOURS)))
    # Runs that share their photos and split share their pictures' headings.
    groups = [[one for one in marked if one[0].task[:2] == kind] for kind in dict.fromkeys(r.task[:2] for r in runs)]
    environment = jinja2.Environment(loader=jinja2.PackageLoader("splatcli.report"), autoescape=True)
    environment.filters["jpeg"] = _jpeg_url
    page = environment.get_template("report.html").render(
        runs=marked,
        groups=groups,
        apart=[why_not_comparable(run, runs[0]) for run in runs],
        scores=score_rows(runs),
        settings=setting_rows(runs),
        charts={title: _data_url("svg+xml", svg) for title, svg in draw_charts(marked).items()},
        keys={"Depth": DEPTH_KEY, "Error": DIFFERENCE_KEY},
    )
    with replacing(output) as file:
        file.write(page.encode(errors="replace"))
    print(f"Wrote {output}")


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg_url(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "jpeg", quality=88)
    return _data_url("jpeg", file.getvalue())
