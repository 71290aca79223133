"""From a run to a file, by the file's ending."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import cKDTree

from splatbase.atomic import replacing
from splatbase.capture.capture import Capture
from splatbase.errors import Refusal
from splatbase.export.spz import encode_spz
from splatbase.host.results import SPLAT
from splatbase.host.stored import config_of, open_run
from splatbase.host.subject import find_subject
from splatbase.ply import write_ply
from splatbase.render import MAX_SH_DEGREE, Gaussians
from splatcli.export import frames
from splatcli.export.options import SPLAT_ENDINGS, ExportOptions
from splatcli.export.page import page_of
from splatcli.export.selection import select
from splatcli.export.tour import write_tour


@torch.no_grad()
def export(options: ExportOptions) -> None:
    config_path, output = config_of(options.run_folder), options.output
    if output.resolve() == (config_path.parent / SPLAT).resolve():
        raise Refusal(f"{output} is the run's own splat. Choose another --output.")
    config, pipeline = open_run(config_path)
    model, capture = pipeline.model, pipeline.datamanager.capture
    if options.crs and capture.place and capture.place.origin:
        raise Refusal("--crs is for poses that came with the photos. These are from GPS, and name their own system.")
    subject = find_subject(model)
    chosen = select(model, subject if options.crop == "subject" else None, options.max_gaussians)
    frame, facts = frames.upright(capture, subject, y_up=options.ending != ".ply"), None
    if options.coordinates == "input":
        frame, facts = frames.as_input(capture, subject, options.crs)
    with replacing(output) as file:
        if options.ending == ".mp4":
            write_tour(file, model, chosen, subject)
        elif options.ending == ".ply":
            write_ply(
                _of_full_degree(frame.of_gaussians(_on_host(chosen))), file, [] if facts else ["Vertical Axis: -y"]
            )
        else:
            chosen, antialiased = _on_host(chosen), model.config.rasterize_mode == "antialiased"
            spz = encode_spz(frame.of_gaussians(chosen), frame.scale * _pixel_sizes(chosen, capture), antialiased)
            file.write(spz if options.ending == ".spz" else page_of(spz, output.stem, model, subject, frame))
    units = ", in metres" if capture.place and options.ending in SPLAT_ENDINGS and not facts else ""
    print(f"Wrote {output}: {len(chosen.means):,} Gaussians{units}, {output.stat().st_size / 1e6:,.1f} MB.")
    if facts is not None:
        with replacing(beside := Path(f"{output}.json")) as file:
            file.write(json.dumps(facts, indent=2).encode())
        print(f"Wrote {beside}: the offset to add to its positions, {tuple(facts['offset'])}, and their CRS if known.")
    if model.step + 1 < config.max_num_iterations:
        print(f"The run is unfinished: this is step {model.step + 1:,} of {config.max_num_iterations:,}.")


def _on_host(gaussians: Gaussians) -> Gaussians:
    return Gaussians(*(values.cpu() for values in vars(gaussians).values()))


def _of_full_degree(gaussians: Gaussians) -> Gaussians:
    """Many loaders take no other."""
    lacking = (MAX_SH_DEGREE + 1) ** 2 - 1 - gaussians.features_rest.shape[1]
    return replace(gaussians, features_rest=torch.nn.functional.pad(gaussians.features_rest, (0, 0, 0, lacking)))


def _pixel_sizes(gaussians: Gaussians, capture: Capture) -> np.ndarray:
    cameras = cKDTree([photo.camera_to_world[:, 3] for photo in capture.train])
    return cameras.query(gaussians.means.numpy(), workers=-1)[0] / max(photo.camera.fx for photo in capture.train)
