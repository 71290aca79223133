"""Everything that a run does once, before any trainer exists."""

import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import yaml

from splatbase.atomic import replacing
from splatbase.capture.capture import Capture
from splatbase.capture.record import RECORD, save_record
from splatbase.capture.video.staging import kept_in
from splatbase.errors import Refusal
from splatbase.host.checkpoint import checkpoints_in, choose_checkpoint
from splatbase.host.checks import check_settings
from splatbase.host.flags import Run, fill_unset
from splatbase.host.folder import lock, make_unused
from splatbase.host.messages import refusals_end_the_command, say
from splatbase.host.optimizers import fill_optimizers
from splatbase.host.results import resume_command
from splatbase.host.settings import check_idle, chosen_settings, get_setting, set_setting
from splatbase.host.start import Start, begin, resume
from splatbase.render import check_device

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig

_NAMING = ("output_dir", "experiment_name", "method_name", "timestamp")


@refusals_end_the_command()
def prepare_run(config: SplatTrainerConfig) -> Start | None:
    """Reads and seeds the capture, fills in every default that depends on it, and records both with the run.

    Machines other than the first only check their devices, and are sent the rest.
    """
    chosen = _take_flags(config)
    config.fill_switches()
    datamanager = config.pipeline.datamanager
    datamanager.data = config.data or datamanager.data
    datamanager.depth_is_used = config.pipeline.model.uses_depth()
    datamanager.seed = config.machine.seed
    config.set_timestamp()
    check_settings(config, chosen)
    if config.machine.num_machines > 1 and config.machine.machine_rank > 0:
        check_device(torch.device(config.machine.device_type))
        return None
    checkpoint = _checkpoint_to_resume(config)
    resumed = checkpoint and resume(config, checkpoint, chosen)
    check_idle(chosen, config.idle_flags())
    check_device(torch.device(config.machine.device_type))
    capture, start = resumed or begin(config, chosen)
    _fill_defaults(config, capture, start.scene_depth)
    config.typed = tuple(sorted({*config.typed, *chosen}))
    config.load_dir = config.load_step = config.load_checkpoint = config.load_config = None
    try:
        if config.is_named_by_time:
            config.timestamp = make_unused(config.get_base_dir()).name
        start = replace(start, lock=lock(folder := config.get_base_dir()))
        if not resumed:
            _checkpoint_to_resume(config)  # another run may have ended there while this one was seeded
        config.saved_in, config.saved_as = folder.absolute(), str(config.named_folder())
        datamanager.record = folder / RECORD
        save_record(kept_in(folder, capture), folder / RECORD)
        with replacing(folder / "config.yml") as file:
            file.write(yaml.dump(config).encode())
    except OSError as error:
        raise Refusal(
            f"The run cannot be written to {config.get_base_dir()} ({error}). Choose another --output-dir."
        ) from error
    kind, count = "CPU" if config.machine.device_type == "cpu" else "GPU", config.device_count()
    devices = f"the {kind}" if count == 1 else f"{count} {kind} devices"
    say(f"Training for {config.max_num_iterations:,} steps on {devices}, in {folder}")
    return start


def _take_flags(config: SplatTrainerConfig) -> dict[str, bool]:
    """Applies the flags beside --load-config, which Nerfstudio drops. Returns the settings that the user gave."""
    given = config.command_line or config
    method = getattr(sys.modules[type(config).__module__], "method", None)
    chosen = {} if method is None or given.is_stored() else chosen_settings(given, method.config)
    chosen.pop("load_config", None)
    if method is not None:  # a stored config may lack some groups
        config.optimizers = deepcopy(method.config.optimizers) | config.optimizers
    for name in chosen:
        set_setting(config, name, get_setting(given, name))
    if "pipeline.datamanager.data" in chosen:
        config.data = given.pipeline.datamanager.data
    if config.is_renamed() and (config.saved_as is not None or set(_NAMING).intersection(chosen)):
        config.found_in = None
    return chosen


def _checkpoint_to_resume(config: SplatTrainerConfig) -> Path | None:
    own, path = config.get_base_dir() / config.relative_model_dir, config.load_checkpoint
    if config.load_dir is not None:
        inner = config.load_dir / config.relative_model_dir
        path = choose_checkpoint(inner if inner.is_dir() else config.load_dir, config.load_step)
    if config.is_named_by_time or not checkpoints_in(own):
        return path
    latest = choose_checkpoint(own)
    if (config.found_in is not None and path is None) or (path is not None and path.resolve() == latest.resolve()):
        return latest
    raise Refusal(
        f"{config.get_base_dir()} already holds a run. Choose another --timestamp, or resume it with: "
        + resume_command(config)
    )


def _fill_defaults(config: SplatTrainerConfig, capture: Capture, scene_depth: float) -> None:
    alone = config.default_steps(capture)
    fill_unset(config, {"max_num_iterations": max(alone // config.device_count(), min(alone, config.short_run))})
    groups = len({capture.groups.get(photo.name) for photo in capture.train})
    run = Run(config.max_num_iterations, len(capture.train), capture.train_pixels, scene_depth, groups)
    # Scoring a photo takes about as long as a step, and should stay a small part of the run.
    scoring_interval = max(run.share(0.1), min(30 * len(capture.held_out), run.share(0.34)))
    fill_unset(
        config, {"steps_per_eval_image": max(run.share(0.05), 100), "steps_per_eval_all_images": scoring_interval}
    )
    fill_unset(config.pipeline.model, config.pipeline.model.defaults(run))
    fill_optimizers(config.optimizers, run, config.learning_rates(run), config.means_decay)
