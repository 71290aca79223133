"""A run's settings, and the hooks through which Nerfstudio's commands start and open runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
import yaml
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from splatbase.atomic import replacing
from splatbase.capture.capture import Capture
from splatbase.capture.record import fingerprint, load_record, save_record
from splatbase.capture.seeding import Seeding, seed
from splatbase.errors import Refusal
from splatbase.host.checkpoint import checkpoints_in, choose_checkpoint, read_checkpoint
from splatbase.host.flags import FROM_ONE, FROM_ZERO, Range, Run, check_ranges, fill_unset
from splatbase.host.locate import config_being_loaded
from splatbase.host.messages import refusals_end_the_command, say
from splatbase.host.optimizers import fill_optimizers
from splatbase.host.results import resume_command
from splatbase.host.trainer import SplatTrainer, Start
from splatbase.render import check_device

FORMAT_VERSION = 1
RECORD = "capture.json"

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
class SplatTrainerConfig(TrainerConfig):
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
            steps_per_log=50, local_writer=LocalWriterConfig(enable=True, max_log_size=3), profiler="none"
        )
    )
    """What is logged, and how often."""
    viewer: ViewerConfig = field(
        default_factory=lambda: ViewerConfig(websocket_host="127.0.0.1", quit_on_train_completion=True)
    )
    """The viewer that runs during training."""
    vis: Vis = "viewer"  # type: ignore[assignment]
    """Where training is shown."""
    format_version: Suppress[int] = FORMAT_VERSION
    saved_in: Suppress[Path | None] = None
    """The run's folder when it was saved, as an absolute path."""

    means_decay: ClassVar[float] = 0.01
    """The last learning rate of the means over the first."""

    def __post_init__(self) -> None:
        # Neither is stored.
        self._found_in: Path | None = None
        self._start: Start | None = None

    def default_steps(self, capture: Capture) -> int:
        raise NotImplementedError

    def learning_rates(self, run: Run) -> dict[str, float]:
        """For the optimizers whose rate is None."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_found_in", "_start")}

    @refusals_end_the_command()
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
        if self.format_version != FORMAT_VERSION:
            raise Refusal(f"This config.yml has format version {self.format_version}, which needs a newer ns-splat.")
        if self.saved_in is not None:
            path = config_being_loaded()
            # A copy of config.yml with another timestamp describes a new run.
            places = [path.parent] if path else []
            places += [self.saved_in] if self.saved_in.name == Path(self.timestamp).name else []
            self._found_in = next((place for place in places if (place / RECORD).is_file()), None)

    def get_base_dir(self) -> Path:
        return self._found_in or super().get_base_dir()

    def print_to_terminal(self) -> None:
        """config.yml has it all, with the defaults filled in."""

    @refusals_end_the_command()
    def get_checkpoint_dir(self) -> Path:
        """The commands that open a run call this first, and then load whichever step is named."""
        folder = super().get_checkpoint_dir()
        if self._start is None:
            self.pipeline.datamanager.record = record = self.get_base_dir() / RECORD  # type: ignore[attr-defined]
            path = choose_checkpoint(folder, self.load_step)
            read_checkpoint(path, self.method_name, fingerprint(load_record(record)))
            self.load_step = int(path.stem.removeprefix("step-"))
        return folder

    def setup(self, **kwargs: Any) -> Any:
        if self._start is None:
            self.save_config()
        return super().setup(start=self._start, **kwargs)

    @refusals_end_the_command()
    def save_config(self) -> None:
        """Reads and seeds the capture, fills in every default that depends on it, and records both with the run."""
        datamanager: Any = self.pipeline.datamanager
        datamanager.data = self.data or datamanager.data
        datamanager.seed = self.machine.seed
        self.set_timestamp()
        self._check()
        path = self._checkpoint_to_resume()
        capture, self._start = self._begin() if path is None else self._resume(path)
        self._fill_defaults(capture, self._start.scene_depth)
        self.load_dir = self.load_step = self.load_checkpoint = self.load_config = None

        folder = self.get_base_dir()
        self.saved_in, datamanager.record = folder.absolute(), folder / RECORD
        try:
            save_record(capture, folder / RECORD)
            with replacing(folder / "config.yml") as file:
                file.write(yaml.dump(self).encode())
        except OSError as error:
            raise Refusal(f"The run cannot be written to {folder} ({error}). Choose another --output-dir.") from error
        say(f"Training for {self.max_num_iterations:,} steps on the {self.machine.device_type.upper()}, in {folder}")

    def _check(self) -> None:
        machine = self.machine
        if machine.num_devices != 1 or machine.num_machines != 1:
            raise Refusal(
                "Training on several devices is not supported, as densification would give each a model of its own. "
                "Leave --machine.num-devices and --machine.num-machines at 1."
            )
        if machine.device_type == "cuda" and not torch.cuda.is_available():
            if self._found_in is None:
                raise Refusal(
                    "--machine.device-type is cuda, but torch finds no GPU. Leave the flag out to use the CPU."
                )
            machine.device_type = "cpu"  # a run carried over from a machine that had one
        check_device(torch.device(machine.device_type))
        if self.mixed_precision or self.use_grad_scaler:
            raise Refusal("--mixed-precision and --use-grad-scaler are not supported: the rasterizer works in float32.")
        intervals = ["steps_per_save", "steps_per_eval_batch", "steps_per_eval_image", "steps_per_eval_all_images"]
        check_ranges(self, "", {"max_num_iterations": Range(1, 1e9), **dict.fromkeys(intervals, FROM_ZERO)})
        check_ranges(self.logging, "logging.", {"steps_per_log": FROM_ONE})
        check_ranges(machine, "machine.", {"seed": Range(0, 2**32)})
        self.pipeline.datamanager.check()  # type: ignore[attr-defined]
        self.pipeline.model.check()  # type: ignore[attr-defined]

    def _checkpoint_to_resume(self) -> Path | None:
        own = super().get_checkpoint_dir()
        path = self.load_checkpoint
        if self.load_dir is not None:
            inner = self.load_dir / self.relative_model_dir
            path = choose_checkpoint(inner if inner.is_dir() else self.load_dir, self.load_step)
        if not checkpoints_in(own):
            return path
        latest = choose_checkpoint(own)
        if self._found_in is not None or (path is not None and path.resolve() == latest.resolve()):
            return latest
        raise Refusal(
            f"{self.get_base_dir()} already holds a run. Choose another --timestamp, or resume it with: "
            + resume_command(self)
        )

    def _begin(self) -> tuple[Capture, Start]:
        datamanager: Any = self.pipeline.datamanager
        model: Any = self.pipeline.model
        capture = datamanager.read()
        say(f"{capture.layout}: {len(capture.train)} photos to train on, {len(capture.held_out)} held out.")
        for note in capture.notes:
            say(note)
        seeding: Seeding = "random" if model.random_init else datamanager.choose_seeding(capture)
        seeds = seed(capture, seeding, model.num_random, self.machine.seed)
        say(seeds.origin)
        datamanager.group(capture, seeds)
        return capture, Start(seeds.scene_depth(capture.train), seeds, None)

    def _resume(self, path: Path) -> tuple[Capture, Start]:
        """The capture is that of the checkpoint's run, whatever has become of the folder since."""
        datamanager: Any = self.pipeline.datamanager
        record = path.absolute().parents[len(self.relative_model_dir.parts)] / RECORD
        if not record.is_file():
            raise Refusal(f"The checkpoint {path} can be resumed only from within its run: {record} is missing.")
        capture = load_record(record, datamanager.data)
        datamanager.data = datamanager.data or capture.root
        state = read_checkpoint(path, self.method_name, fingerprint(capture))
        say(f"Resuming from {path}, with the photos and the split of its run.")
        return capture, Start(state["scene_depth"], None, state)

    def _fill_defaults(self, capture: Capture, scene_depth: float) -> None:
        fill_unset(self, {"max_num_iterations": self.default_steps(capture)})
        assert self.max_num_iterations is not None
        run = Run(self.max_num_iterations, len(capture.train), capture.train_pixels, scene_depth)
        # Scoring a photo takes about as long as a step, and should stay a small part of the run.
        scoring_interval = max(run.share(0.1), 30 * len(capture.held_out))
        fill_unset(
            self, {"steps_per_eval_image": max(run.share(0.05), 100), "steps_per_eval_all_images": scoring_interval}
        )
        fill_unset(self.pipeline.model, self.pipeline.model.defaults(run))  # type: ignore[attr-defined]
        fill_optimizers(self.optimizers, run, self.learning_rates(run), self.means_decay)
