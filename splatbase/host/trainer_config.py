"""A run's settings, and the hooks through which Nerfstudio's commands start and open runs."""

import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import torch
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from splatbase.capture.capture import Capture
from splatbase.capture.record import RECORD, fingerprint, load_record
from splatbase.errors import Refusal
from splatbase.host.checkpoint import choose_checkpoint, read_checkpoint
from splatbase.host.checks import idle_settings
from splatbase.host.flags import STOCK_STEPS, UNSET, Filled, Idle, Run, Stored
from splatbase.host.launch import redirect_next_launch
from splatbase.host.locate import config_being_loaded, ns_train_globals
from splatbase.host.messages import refusals_end_the_command
from splatbase.host.pipeline import SplatPipelineConfig
from splatbase.host.prepare import prepare_run
from splatbase.host.settings import on_command_line
from splatbase.host.start import Start
from splatbase.host.stored import read_config
from splatbase.host.trainer import SplatTrainer

FORMAT_VERSION = 1
_HOST, _LOOPBACK = "viewer.websocket_host", "127.0.0.1"
_UNSTORED = ("found_in", "start", "command_line", "is_named_by_time")

Vis = Literal[
    "viewer",
    "tensorboard",
    "wandb",
    "comet",
    "viewer+tensorboard",
    "viewer+wandb",
    "viewer+comet",
    "viewer_legacy",
    "none",
]


def _this_machine() -> MachineConfig:
    return MachineConfig(device_type="cuda" if torch.cuda.is_available() else "cpu")


@dataclass
class SplatTrainerConfig(TrainerConfig, Stored):
    _target: type = field(default_factory=lambda: SplatTrainer)
    max_num_iterations: Filled[int] = UNSET
    """The run's total number of steps, also when it is resumed. By default it grows with the capture."""
    steps_per_save: int = 2000
    """Steps between checkpoints."""
    steps_per_eval_batch: int = 0
    """Steps between losses of one held-out photo, for TensorBoard and the like; 0 for none."""
    steps_per_eval_image: Filled[int] = UNSET
    """Steps between pictures of one held-out photo, for TensorBoard and the like. Stretches with the run."""
    steps_per_eval_all_images: Filled[int] = UNSET
    """Steps between scorings of all held-out photos; 0 for none. Stretches with the run."""
    machine: MachineConfig = field(default_factory=_this_machine)
    """The device and the seed."""
    logging: LoggingConfig = field(
        default_factory=lambda: LoggingConfig(
            steps_per_log=50, local_writer=LocalWriterConfig(enable=True), profiler="none"
        )
    )
    """What is logged, and how often."""
    viewer: ViewerConfig = field(
        default_factory=lambda: ViewerConfig(websocket_host=_LOOPBACK, quit_on_train_completion=True)
    )
    """The viewer that runs during training."""
    pipeline: SplatPipelineConfig = field(default_factory=SplatPipelineConfig)
    """The data and the model."""
    vis: Vis = "viewer"  # type: ignore[assignment]
    """Where training is shown."""
    format_version: Suppress[int] = FORMAT_VERSION
    saved_in: Suppress[Path | None] = None
    """The run's folder when it was saved, as an absolute path."""
    typed: Suppress[tuple[str, ...]] = ()
    """The settings that the user gave, which a report shows first."""
    saved_as: Suppress[str | None] = None
    """The folder that its names gave then. Other names describe another run."""

    means_decay: ClassVar[float] = 0.01
    """The last learning rate of the means over the first."""
    short_run: ClassVar[int] = STOCK_STEPS
    """The steps that the highest learning rates suit. Several devices shorten a default run no further."""
    added_later: ClassVar = {"saved_as": None, "typed": ()}

    # None of these is stored, or a flag.
    found_in = cast(Path | None, None)  # the run's folder, wherever it lies now
    start = cast(Start | None, None)
    command_line = cast("SplatTrainerConfig | None", None)  # the config that the flags beside --load-config gave
    is_named_by_time = False

    @refusals_end_the_command()
    def __post_init__(self) -> None:
        if self.load_config is not None:  # ns-train is about to load it, and trusts it to be a config
            method = read_config(self.load_config).method_name
            if method != self.method_name:
                raise Refusal(f"{self.load_config} is of a {method} run. Use ns-train {method}.")

    def __setattr__(self, name: str, value: Any) -> None:
        # ns-viewer assigns its own settings, whose default is every interface.
        is_replaced = name == "viewer" and "viewer" in vars(self)
        if is_replaced and value.websocket_host == ViewerConfig.websocket_host and not on_command_line(_HOST):
            value = replace(value, websocket_host=_LOOPBACK)
        super().__setattr__(name, value)

    def has_charts(self) -> bool:
        return self.is_tensorboard_enabled() or self.is_wandb_enabled() or self.is_comet_enabled()

    def device_count(self) -> int:
        return self.machine.num_devices * self.machine.num_machines

    def fill_switches(self) -> None:
        """Fills in the defaults that decide how the capture is read."""

    def default_steps(self, capture: Capture) -> int:
        raise NotImplementedError

    def learning_rates(self, run: Run) -> dict[str, float]:
        """For the optimizers whose rate is None."""
        raise NotImplementedError

    def idle_flags(self) -> dict[str, Idle]:
        """The settings that change nothing, given the others, and why."""
        return idle_settings(self)

    # Being stored and loaded

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNSTORED}

    @refusals_end_the_command()
    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.format_version != FORMAT_VERSION:
            raise Refusal(f"This config.yml has format version {self.format_version}, which needs a newer ns-splat.")
        path, self.command_line = config_being_loaded()
        if path and (lacking := {field.name for field in fields(TrainerConfig)}.difference(state)):
            raise Refusal(f"{path} is cut short or edited: it lacks {min(lacking)}. Restore it as the run wrote it.")
        if self.saved_in is not None:
            is_copy = path is None or path.name != "config.yml"
            places = [] if path is None or (is_copy and self.is_renamed()) else [path.parent]
            places += [] if self.is_renamed() else [self.saved_in]
            self.found_in = next((place for place in places if (place / RECORD).is_file()), None)

    def is_stored(self) -> bool:
        """Whether it was loaded from a run's config.yml."""
        return self.saved_in is not None

    def is_renamed(self) -> bool:
        named = self.named_folder()
        if self.saved_as is not None:
            return str(named) != self.saved_as
        return self.saved_in is not None and self.saved_in.parts[-3:] != named.parts[-3:]

    def named_folder(self) -> Path:
        return super().get_base_dir()

    def get_base_dir(self) -> Path:
        return self.found_in or self.named_folder()

    def set_experiment_name(self) -> None:
        if self.experiment_name is None:
            super().set_experiment_name()
            if self.data and self.data.is_file() and self.data.suffix.lower() != ".json":
                self.experiment_name = self.data.stem  # of a video, whose folder says nothing of the scene
            # The data folder's name need not be UTF-8, but TensorBoard and the viewer take nothing else.
            self.experiment_name = os.fsencode(str(self.experiment_name)).decode(errors="replace")

    def set_timestamp(self) -> None:
        self.is_named_by_time |= self.timestamp == "{timestamp}"
        super().set_timestamp()

    def print_to_terminal(self) -> None:
        """config.yml has it all, with the defaults filled in."""

    @refusals_end_the_command()
    def get_checkpoint_dir(self) -> Path:
        """The commands that open a run call this first, and then load whichever step is named."""
        folder = super().get_checkpoint_dir()
        if self.start is None:
            self.pipeline.datamanager.record = record = self.get_base_dir() / RECORD
            path = choose_checkpoint(folder, self.load_step)
            read_checkpoint(path, self.method_name, fingerprint(load_record(record)), lazily=True)
            self.load_step = int(path.stem.removeprefix("step-"))
        return folder

    # Starting a run

    @refusals_end_the_command()
    def save_config(self) -> None:
        """ns-train calls this, and then its launcher."""
        self.start = prepare_run(self)
        if self.device_count() > 1 and (script := ns_train_globals()):
            redirect_next_launch(script)

    @refusals_end_the_command()
    def setup(self, **kwargs: Any) -> Any:
        if kwargs.get("world_size", 1) > 1 and "ranks" not in kwargs:
            raise Refusal("Only ns-train can start a run on several devices.")
        start = self.start or prepare_run(self)
        self.start = start and replace(start, seeds=None, checkpoint=None)  # the trainer lets go of those
        return super().setup(start=start, **kwargs)
