"""The report's tables: scores with the best marked, and the settings that differ."""

from collections.abc import Callable
from dataclasses import dataclass

from splatbase.capture.messages import dimensions
from splatcli.report.runs import RunSummary

# The label, the decimals, and whether more is better.
_SCORES = {
    "psnr": ("PSNR (dB)", 2, True),
    "ssim": ("SSIM", 3, True),
    "lpips": ("LPIPS", 3, False),
    "psnr_near": ("PSNR, near photos (dB)", 2, True),
    "psnr_far": ("PSNR, far photos (dB)", 2, True),
    "cc_psnr": ("PSNR, colour-corrected (dB)", 2, True),
    "lpips_vgg": ("LPIPS-VGG, as in the papers", 3, False),
}
_NONE = "–"


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[str]
    best: frozenset[int] = frozenset()
    hint: str = ""


def why_not_comparable(run: RunSummary, first: RunSummary) -> str | None:
    if run.task == first.task:
        return None
    if not run.task.scored & first.task.scored and run.data != first.data:
        return "another scene"
    if run.task[:2] != first.task[:2]:
        return "another split"
    return "another size" if run.task.sizes != first.task.sizes else "other masks"


def score_rows(runs: list[RunSummary]) -> list[Row]:
    def measured(label: str, values: list[float | None], write: Callable[[float], str], more: bool, kinds: list) -> Row:
        cells = [_NONE if value is None else write(value) for value in values]
        best = set()
        for kind in set(kinds):
            rivals = {i: value for i, value in enumerate(values) if kinds[i] == kind and value is not None}
            if len({cells[i] for i in rivals}) > 1:
                top = cells[(max if more else min)(rivals, key=rivals.__getitem__)]
                best |= {i for i in rivals if cells[i] == top}
        return Row(label, cells, frozenset(best), f"{'higher' if more else 'lower'} is better")

    rows = []
    for key, (label, decimals, more) in _SCORES.items():
        if any(key in run.scores for run in runs):
            kinds = [(run.task, run.lpips_net if key == "lpips" else None) for run in runs]
            rows.append(
                measured(label, [run.scores.get(key) for run in runs], f"{{:.{decimals}f}}".format, more, kinds)
            )
    # An unfinished run has not earned its short time.
    finished = [run.task if run.standing.state == "Finished" else run for run in runs]
    seconds = [run.standing.rows[-1]["seconds"] if run.standing.rows else None for run in runs]
    return [
        *rows,
        measured("Training time", seconds, "{:,.0f} s".format, False, finished),
        Row("Steps", [f"{run.standing.steps:,}" for run in runs]),
        Row("Gaussians", [f"{run.standing.gaussians:,}" for run in runs]),
        Row("Training photos", [f"{len(run.task.trained):,}" for run in runs]),
        Row("Scored on", [f"{run.held_out:,} held out" if run.held_out else "training photos" for run in runs]),
        Row("Photo size (pixels)", [dimensions(max(run.task.sizes)) for run in runs]),
    ]


def setting_rows(runs: list[RunSummary]) -> tuple[list[Row], list[Row]]:
    """Those that differ: the ones that were given, and those that follow from them, the method or the capture."""
    typed = {name for run in runs for name in run.typed}
    rows: tuple[list[Row], list[Row]] = ([], [])
    if len({run.method for run in runs}) > 1:
        rows[0].append(Row("method", [run.method for run in runs]))
    for name in dict.fromkeys(name for run in runs for name in run.settings):
        values = [run.settings.get(name) for run in runs]
        if len(set(values) if name in typed else set(values) - {None}) > 1:
            label = name.removeprefix("pipeline.").removeprefix("model.").removeprefix("datamanager.")
            rows[name not in typed].append(Row(label.replace("_", "-"), [_short(value) for value in values]))
    return rows


def _short(value: str | None) -> str:
    try:
        return _NONE if value is None else value if value.isdigit() else f"{float(value):.4g}"
    except ValueError:
        return str(value)
