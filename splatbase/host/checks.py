"""Refusing a run's settings before anything is read or written."""

import os
import re
from typing import TYPE_CHECKING

import torch
from nerfstudio.configs.base_config import MachineConfig

from splatbase.errors import Refusal
from splatbase.host.flags import Idle, idle, switched_off
from splatbase.host.messages import say
from splatbase.host.settings import check_idle
from splatbase.ranges import FROM_ONE, FROM_ZERO, Range, check_ranges
from splatbase.render.driver import why_no_gpu

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig

_OF_EXPLICIT = ("quats", "opacities", "features_dc", "features_rest")
_OF_SCAFFOLD = ("offsets", "features", "decoder")


def check_settings(config: SplatTrainerConfig, chosen: dict[str, bool]) -> None:
    """`chosen` are the settings that the user gave."""
    machine, accumulation = config.machine, config.gradient_accumulation_steps
    if config.mixed_precision or config.use_grad_scaler:
        raise Refusal("--mixed-precision and --use-grad-scaler are not supported: the rasterizer works in float32.")
    intervals = ["steps_per_save", "steps_per_eval_batch", "steps_per_eval_image", "steps_per_eval_all_images"]
    check_ranges(config, "", {"max_num_iterations": Range(1, 1e9), **dict.fromkeys(intervals, FROM_ZERO)})
    check_ranges(config.logging, "logging.", {"steps_per_log": FROM_ONE})
    check_ranges(machine, "machine.", {"seed": Range(0, 2**32)})
    if not accumulation.keys() <= config.optimizers.keys() or min(accumulation.values(), default=1) < 1:
        raise Refusal(f"--gradient-accumulation-steps takes counts from 1 for any of: {', '.join(config.optimizers)}.")
    of_charts = ["steps_per_eval_batch", "steps_per_eval_image", "log_gradients", "pipeline.steps_per_variance"]
    check_idle(
        chosen, idle(not config.has_charts(), "--vis has no tensorboard, wandb or comet", *of_charts), refuse=False
    )
    if config.is_tensorboard_enabled() and re.search("[\udc80-\udcff]", str(config.get_base_dir())):
        raise Refusal(f"TensorBoard cannot write to {config.get_base_dir()}, as that is not UTF-8. Rename the folder.")
    of_table = ["logging.local_writer.max_log_size", "logging.local_writer.stats_to_track"]
    check_idle(chosen, idle(True, "progress is shown in one line", *of_table), refuse=False)
    config.pipeline.datamanager.check()
    config.pipeline.model.check()
    if machine.device_type != "mps" and not torch.cuda.is_available():
        _do_without_gpu(config, chosen)
    _check_devices(machine)


def _check_devices(machine: MachineConfig) -> None:
    check_ranges(machine, "machine.", dict.fromkeys(["num_devices", "num_machines"], FROM_ONE))
    kind, most = (
        ("GPUs", torch.cuda.device_count()) if machine.device_type == "cuda" else ("cores", os.cpu_count() or 1)
    )
    if machine.num_devices > max(most, 1):
        raise Refusal(
            f"--machine.num-devices is {machine.num_devices}, but the number of {kind} here is {most}. Lower it."
        )
    if machine.num_machines > 1:
        check_ranges(machine, "machine.", {"machine_rank": Range(0, machine.num_machines)})
        if not re.fullmatch(r"tcp://.+:\d+|file://.+", machine.dist_url):
            raise Refusal("Give every machine --machine.dist-url tcp://ADDRESS:PORT, with the first one's address.")


def _do_without_gpu(config: SplatTrainerConfig, chosen: dict[str, bool]) -> None:
    cause, was_chosen = why_no_gpu(), "machine.device_type" in chosen
    # A stored run may come from a machine that had one.
    if config.machine.device_type == "cuda" and (was_chosen or not config.is_stored()):
        raise Refusal(f"--machine.device-type is cuda. {cause or 'torch finds no GPU.'}\nLeave it out to use the CPU.")
    if cause and not was_chosen:
        say(f"{cause}\nUntil then, training runs on the CPU, which is much slower.", "yellow")
    config.machine.device_type = "cpu"


def idle_settings(config: SplatTrainerConfig) -> dict[str, Idle]:
    """The settings that change nothing, given the others, and why."""
    model, datamanager = config.pipeline.model, config.pipeline.datamanager
    unused = _OF_EXPLICIT if model.backbone == "scaffold" else _OF_SCAFFOLD
    return (
        {f"pipeline.model.{name}": cause for name, cause in model.idle_flags().items()}
        | {f"pipeline.datamanager.{name}": cause for name, cause in datamanager.idle_flags().items()}
        | idle(True, "it is for other kinds of model", "prompt")
        | (
            {}
            if model.uses_depth()
            else {"pipeline.datamanager.depth_folder": Idle("the depth term is off", "depth_weight")}
        )
        | idle(config.machine.num_machines == 1, "there is one machine", "machine.machine_rank", "machine.dist_url")
        | idle("viewer" not in config.vis, "--vis has no viewer to go on in", "start_paused")
        | idle(config.load_dir is None, "there is no --load-dir", "load_step")
        | idle(config.load_dir is not None, "there is a --load-dir", "load_checkpoint")
        | switched_off(model, "camera_optimizer.mode", model.camera_optimizer.mode == "off", "optimizers.camera_opt")
        | switched_off(model, "use_bilateral_grid", not model.use_bilateral_grid, "optimizers.bilateral_grid")
        | switched_off(model, "backbone", True, *(f"optimizers.{name}" for name in unused))
    )
