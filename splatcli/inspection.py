"""`ns-splat inspect`."""

import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from matplotlib.figure import Figure

from crossgrad_ns.grouping import FAR_COLOUR, NEAR_COLOUR, Grouping, group_photos
from splatbase.capture.capture import Capture
from splatbase.capture.level import levelled, up_of
from splatbase.capture.messages import counted, dimensions
from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import seed
from splatbase.capture.seeding.seeds import Seeds
from splatcli.estimate import default_run, in_words

_NAMES_SHOWN = 12
_FEW_PHOTOS = 12


def inspect_capture(data: Path, options: CaptureOptions, picture: Path) -> None:
    capture = read_capture(data, options)
    seeds = seed(capture, "auto" if capture.points is None else "points", random_count=0, random_seed=0)
    has_points = "none that may be used" if capture.points is None else f"{len(capture.points.xyz):,}"
    capture, seeds = levelled(capture, seeds)
    grouping = group_photos(capture, seeds, "auto")
    sizes = Counter(photo.camera.size for photo in capture.train + capture.held_out)
    names = [photo.name for photo in capture.held_out]
    listed = ", ".join(names[:_NAMES_SHOWN]) + (", …" if len(names) > _NAMES_SHOWN else "")
    method, reason = _suggest(capture, grouping)
    cores = psutil.cpu_count(logical=False) or 1
    views, seconds = default_run(method, capture, cores)
    lines = {
        "Layout": capture.layout,
        "Photos": ", ".join(f"{count} at {dimensions(size)}" for size, count in sizes.most_common(4)),
        "Split": f"{len(capture.train)} to train on, {len(names)} held out" + (f": {listed}" if names else ""),
        "Points": has_points,
        "Groups": grouping.description,
        "Method": f"{method}, as {reason}: ns-train {method} --data {shlex.quote(str(data))}",
        "Time": f"{views:,} views, in roughly {in_words(seconds)} on {counted(cores, 'core')}; far less on a GPU",
        "Picture": picture,
    }
    picture.parent.mkdir(parents=True, exist_ok=True)
    _draw(capture, seeds, grouping).savefig(picture, format="png")
    print(*(f"{label + ':':9}{text}" for label, text in lines.items()), *capture.notes, sep="\n")


def _suggest(capture: Capture, grouping: Grouping) -> tuple[str, str]:
    if len(capture.train) <= _FEW_PHOTOS:
        return "dropoutgs", "there are few photos"
    nearest, farthest = np.quantile(grouping.distances, [0.05, 0.95])
    if grouping.has_gap or farthest > 2 * nearest:
        return "crossgrad", "the cameras' distances differ widely"
    if len(capture.train) <= 3 * _FEW_PHOTOS:
        return "dropoutgs", "there are not many photos, all from a similar distance"
    return "crossgrad", "there are many photos"


def _draw(capture: Capture, seeds: Seeds, grouping: Grouping) -> Figure:
    photos = capture.train + capture.held_out
    up, points = up_of(capture, seeds.measured), seeds.at_most(5000).measured
    positions = np.array([photo.camera_to_world[:, 3] for photo in photos])
    level = np.linalg.svd(up[None])[2][1:]
    along = np.linalg.eigh(np.cov(level @ np.vstack([positions, positions]).T))[1][:, 1] @ level
    axes = np.stack([along, np.cross(up, along), up])
    positions, points = positions @ axes.T, points @ axes.T
    points = points[(np.abs(points - np.median(points, axis=0)) <= 4 * np.median(grouping.distances) + 1).all(axis=1)]
    held_out = np.arange(len(photos)) >= len(capture.train)

    figure = Figure(figsize=(13, 4.2), layout="constrained")
    above, side, histogram = figure.subplots(1, 3)
    groups = [("near", ~grouping.far, np.divide(NEAR_COLOUR, 255)), ("far", grouping.far, np.divide(FAR_COLOUR, 255))]
    if not grouping.far.any():
        groups = [("training", *groups[0][1:])]
    for plot, title, vertical in ((above, "From above", 1), (side, "From the side", 2)):
        plot.scatter(points[:, 0], points[:, vertical], s=1, color="0.75")
        for name, members, colour in groups:
            plot.scatter(*positions[members & ~held_out][:, [0, vertical]].T, s=22, color=colour, label=name)
        plot.scatter(*positions[held_out][:, [0, vertical]].T, s=30, marker="x", color="black", label="held out")
        plot.set(title=title, xticks=[], yticks=[])
        plot.set_aspect("equal", adjustable="datalim")
    above.legend()
    relative = grouping.distances / grouping.distances.min()
    bins = np.geomspace(0.98, 1.02 * relative.max(), 25)
    histogram.hist([relative[group[1]] for group in groups], bins, stacked=True, color=[group[2] for group in groups])
    histogram.set(title="Distance to the scene, over the nearest camera's", xscale="log", ylabel="photos")
    for format_ticks in (histogram.xaxis.set_major_formatter, histogram.xaxis.set_minor_formatter):
        format_ticks(lambda value, _: f"{value:.3g}×" if relative.max() < 4 or f"{value:g}"[0] in "125" else "")
    return figure
