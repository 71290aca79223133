"""The training curves, each a picture of its own so that they can be stacked on a phone."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from splatcli.report.runs import RunSummary

_CHARTS = [
    ("psnr", "seconds", "Held-out PSNR (dB)", "Training time (s)"),
    ("step_psnr", "step", "PSNR of each step's photos (dB)", "Step"),
    ("gaussians", "step", "Gaussians", "Step"),
]


def draw_charts(runs: list[tuple[RunSummary, str, str]]) -> dict[str, bytes]:
    """From runs with their letters and colours, to SVG files by title."""
    charts = {}
    for key, against, title, axis in _CHARTS:
        figure = Figure(figsize=(4.2, 3.1), layout="constrained")
        plot = figure.subplots()
        for run, letter, colour in runs:
            if points := [(row[against], row[key]) for row in _rows(run) if key in row]:
                style = {"marker": "o", "markersize": 4 if len(points) < 15 else 0, "color": colour}
                plot.plot(*zip(*points, strict=True), label=f"{letter}: {run.method}", **style)  # type: ignore[arg-type]
        if plot.lines:
            plot.set(xlabel=axis, ylabel=title, xlim=(0, None))
            plot.xaxis.set_major_locator(MaxNLocator(5))
            for ticks in (plot.xaxis, plot.yaxis):
                ticks.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
            plot.grid(alpha=0.3)
            plot.legend(fontsize="small")
            figure.savefig(file := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
            charts[title] = file.getvalue()
    return charts


def _rows(run: RunSummary) -> list[dict[str, float]]:
    """Ending with what the table shows, also if the run was stopped between two scorings."""
    standing = run.standing
    if not standing.rows:
        return []
    scores = {"psnr": run.scores["psnr"]} if run.held_out else {}
    return [*standing.rows[:-1], standing.rows[-1] | scores | {"gaussians": standing.gaussians}]
