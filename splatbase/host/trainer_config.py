"""A run's settings, and the hooks through which Nerfstudio's commands start and open runs."""

import os
import sys
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
import yaml
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from splatbase.atomic import replacing
from splatbase.capture.capture import Capture
from splatbase.capture.record import RECORD, fingerprint, load_record, save_record
from splatbase.errors import Refusal
from splatbase.host.checkpoint import checkpoints_in, choose_checkpoint, read_checkpoint
from splatbase.host.checks import check_settings, idle_settings
from splatbase.host.flags import Idle, Run, Stored, fill_unset
from splatbase.host.folder import lock, make_unused
from splatbase.host.locate import config_being_loaded
from splatbase.host.messages import refusals_end_the_command, say
from splatbase.host.optimizers import fill_optimizers
from splatbase.host.results import resume_command
from splatbase.host.settings import check_idle, chosen_settings, get_setting, on_command_line, set_setting
from splatbase.host.start import begin, resume
from splatbase.host.stored import read_config
from splatbase.host.trainer import SplatTrainer
from splatbase.render import check_device

FORMAT_VERSION = 1
_NAMING = ("output_dir", "experiment_name", "method_name", "timestamp")
_HOST, _LOOPBACK = "viewer.websocket_host", "127.0.0.1"
_UNSTORED = ("_found_in", "_start", "_lock", "_command_line", "_named_by_time")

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
    max_num_iterations: int | None = None  # type: ignore[assignment]
    """The run's total number of steps, also when it is resumed. By default it grows with the capture."""
    steps_per_save: int = 2000
    """Steps between checkpoints."""
    steps_per_eval_batch: int = 0
    """Steps between losses of one held-out photo, for TensorBoard and the like; 0 for none."""
    steps_per_eval_image: int | None = None  # type: ignore[assignment]
    """Steps between pictures of one held-out photo, for TensorBoard and the like. Stretches with the run."""
    steps_per_eval_all_images: int | None = None  # type: ignore[assignment]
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
    added_later: ClassVar = {"saved_as": None, "typed": ()}

    # None of these is stored.
    _found_in = None  # the run's folder, wherever it lies now
    _start = None
    _lock = None
    _command_line = None  # the config that the flags beside --load-config gave
    _named_by_time = False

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
        path, self._command_line = config_being_loaded()
        if path and (lacking := {field.name for field in fields(TrainerConfig)}.difference(state)):
            raise Refusal(f"{path} is cut short or edited: it lacks {min(lacking)}. Restore it as the run wrote it.")
        if self.saved_in is not None:
            is_copy = path is None or path.name != "config.yml"
            places = [] if path is None or (is_copy and self._is_renamed()) else [path.parent]
            places += [] if self._is_renamed() else [self.saved_in]
            self._found_in = next((place for place in places if (place / RECORD).is_file()), None)

    def is_stored(self) -> bool:
        """Whether it was loaded from a run's config.yml."""
        return self.saved_in is not None

    def _is_renamed(self) -> bool:
        named = super().get_base_dir()
        if self.saved_as is not None:
            return str(named) != self.saved_as
        return self.saved_in is not None and self.saved_in.parts[-3:] != named.parts[-3:]

    def get_base_dir(self) -> Path:
        return self._found_in or super().get_base_dir()

    def set_experiment_name(self) -> None:
        if self.experiment_name is None:
            super().set_experiment_name()
            # The data folder's name need not be UTF-8, but TensorBoard and the viewer take nothing else.
            self.experiment_name = os.fsencode(str(self.experiment_name)).decode(errors="replace")

    def set_timestamp(self) -> None:
        self._named_by_time |= self.timestamp == "{timestamp}"
        super().set_timestamp()

    def print_to_terminal(self) -> None:
        """config.yml has it all, with the defaults filled in."""

    @refusals_end_the_command()
    def get_checkpoint_dir(self) -> Path:
        """The commands that open a run call this first, and then load whichever step is named."""
        folder = super().get_checkpoint_dir()
        if self._start is None:
            self.pipeline.datamanager.record = record = self.get_base_dir() / RECORD  # type: ignore[attr-defined]
            path = choose_checkpoint(folder, self.load_step)
            read_checkpoint(path, self.method_name, fingerprint(load_record(record)), lazily=True)
            self.load_step = int(path.stem.removeprefix("step-"))
        return folder

    # Starting a run

    def setup(self, **kwargs: Any) -> Any:
        if self._start is None:
            self.save_config()
        return super().setup(start=self._start, **kwargs)

    @refusals_end_the_command()
    def save_config(self) -> None:
        """Reads and seeds the capture, fills in every default that depends on it, and records both with the run."""
        chosen = self._take_flags()
        self.fill_switches()
        datamanager: Any = self.pipeline.datamanager
        datamanager.data = self.data or datamanager.data
        datamanager.depth_is_used = self.pipeline.model.uses_depth()  # type: ignore[attr-defined]
        datamanager.seed = self.machine.seed
        self.set_timestamp()
        check_settings(self, chosen)
        if (path := self._checkpoint_to_resume()) is None:
            check_idle(chosen, self.idle_flags())
            check_device(torch.device(self.machine.device_type))
            capture, self._start = begin(self, chosen)
        else:
            capture, self._start = resume(self, path, chosen)
            check_idle(chosen, self.idle_flags())
            check_device(torch.device(self.machine.device_type))
        self._fill_defaults(capture, self._start.scene_depth)
        self.typed = tuple(sorted({*self.typed, *chosen}))
        self.load_dir = self.load_step = self.load_checkpoint = self.load_config = None
        try:
            folder = self._claim_folder(is_new=path is None)
            self.saved_in, self.saved_as = folder.absolute(), str(super().get_base_dir())
            datamanager.record = folder / RECORD
            save_record(capture, folder / RECORD)
            with replacing(folder / "config.yml") as file:
                file.write(yaml.dump(self).encode())
        except OSError as error:
            raise Refusal(
                f"The run cannot be written to {self.get_base_dir()} ({error}). Choose another --output-dir."
            ) from error
        say(f"Training for {self.max_num_iterations:,} steps on the {self.machine.device_type.upper()}, in {folder}")

    def release_folder(self) -> None:
        if self._lock is not None:
            self._lock.release(force=True)

    def _take_flags(self) -> dict[str, bool]:
        """Applies the flags beside --load-config, which Nerfstudio drops. Returns the settings that the user gave."""
        given = self._command_line or self
        default = getattr(sys.modules[type(self).__module__], "method", None)
        is_typed = default is not None and not given.is_stored()
        chosen = chosen_settings(given, default.config) if is_typed else {}  # type: ignore[union-attr]
        chosen.pop("load_config", None)
        for name in chosen:
            set_setting(self, name, get_setting(given, name))
        if "pipeline.datamanager.data" in chosen:
            self.data = given.pipeline.datamanager.data
        if self._is_renamed() and (self.saved_as is not None or set(_NAMING).intersection(chosen)):
            self._found_in = None
        return chosen

    def _claim_folder(self, is_new: bool) -> Path:
        if self._named_by_time:
            self.timestamp = make_unused(self.get_base_dir()).name
        self._lock = lock(folder := self.get_base_dir())
        if is_new:
            self._checkpoint_to_resume()  # another run may have ended there while this one was seeded
        return folder

    def _checkpoint_to_resume(self) -> Path | None:
        own = super().get_checkpoint_dir()
        path = self.load_checkpoint
        if self.load_dir is not None:
            inner = self.load_dir / self.relative_model_dir
            path = choose_checkpoint(inner if inner.is_dir() else self.load_dir, self.load_step)
        if self._named_by_time or not checkpoints_in(own):
            return path
        latest = choose_checkpoint(own)
        if (self._found_in is not None and path is None) or (path is not None and path.resolve() == latest.resolve()):
            return latest
        raise Refusal(
            f"{self.get_base_dir()} already holds a run. Choose another --timestamp, or resume it with: "
            + resume_command(self)
        )

    def _fill_defaults(self, capture: Capture, scene_depth: float) -> None:
        fill_unset(self, {"max_num_iterations": self.default_steps(capture)})
        assert self.max_num_iterations is not None
        run = Run(self.max_num_iterations, len(capture.train), capture.train_pixels, scene_depth)
        # Scoring a photo takes about as long as a step, and should stay a small part of the run.
        scoring_interval = max(run.share(0.1), min(30 * len(capture.held_out), run.share(0.34)))
        fill_unset(
            self, {"steps_per_eval_image": max(run.share(0.05), 100), "steps_per_eval_all_images": scoring_interval}
        )
        fill_unset(self.pipeline.model, self.pipeline.model.defaults(run))  # type: ignore[attr-defined]
        fill_optimizers(self.optimizers, run, self.learning_rates(run), self.means_decay)
