"""What a run starts from: a capture with its seeds, or with a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock

from splatbase.capture.capture import Capture
from splatbase.capture.digests import check_unchanged
from splatbase.capture.files import absolute
from splatbase.capture.level import levelled
from splatbase.capture.record import RECORD, fingerprint, load_record
from splatbase.capture.seeding import Seeding, seed
from splatbase.capture.seeding.seeds import Seeds
from splatbase.errors import Refusal
from splatbase.host.checkpoint import read_checkpoint
from splatbase.host.flags import Idle, idle
from splatbase.host.messages import say
from splatbase.host.settings import as_flag, as_text, check_idle, get_setting, set_setting
from splatbase.host.stored import read_config

if TYPE_CHECKING:
    from splatbase.host.trainer_config import SplatTrainerConfig


@dataclass(frozen=True)
class Start:
    scene_depth: float
    seeds: Seeds | None
    checkpoint: dict[str, Any] | None
    lock: BaseFileLock | None = None
    """On the run's folder."""


def begin(config: SplatTrainerConfig, chosen: dict[str, bool]) -> tuple[Capture, Start]:
    """`chosen` are the settings that the user gave."""
    datamanager, model = config.pipeline.datamanager, config.pipeline.model
    if model.random_init and datamanager.seeding not in ("auto", "random"):
        check_idle(chosen, idle(True, "random-init is True", "pipeline.datamanager.seeding"))
    capture = datamanager.read()
    say(f"{capture.layout}: {len(capture.train)} photos to train on, {len(capture.held_out)} held out.")
    for note in capture.notes:
        say(note)
    seeding: Seeding = "random" if model.random_init else datamanager.choose_seeding(capture)
    seeds = seed(capture, seeding, model.num_random, config.machine.seed)
    say(seeds.origin)
    lacks = model.wanting(capture, bool(seeds.surfaces))
    lacks |= idle(model.backbone == "fsgs" and seeds.is_random, "random seeds give no depth", "pseudo_view_weight")
    _point_out(chosen, lacks | idle(seeding != "random", "the seeds are not random", "num_random"))
    told, (capture, seeds) = len(capture.notes), levelled(capture, seeds)
    for note in capture.notes[told:]:
        say(note)
    datamanager.group(capture, seeds)
    return capture, Start(seeds.scene_depth(capture.train), seeds, None)


def _point_out(chosen: dict[str, bool], lacks: dict[str, Idle]) -> None:
    """One set of flags may serve many captures, so it is no mistake if this one lacks what they need."""
    check_idle(chosen, {f"pipeline.model.{name}": cause for name, cause in lacks.items()}, refuse=False)


def settled(config: SplatTrainerConfig) -> dict[str, str]:
    """The settings that chose the photos, the seeds and the model's shape."""
    parts = {part: getattr(config.pipeline, part).settled_at_start for part in ("datamanager", "model")}
    names = [f"pipeline.{part}.{name}" for part, own in parts.items() for name in own]
    return {name: as_text(get_setting(config, name)) for name in names}


def resume(config: SplatTrainerConfig, path: Path, chosen: dict[str, bool]) -> tuple[Capture, Start]:
    """The capture is that of the checkpoint's run, whatever else has come into its folder since.

    Settled settings that are not among those `chosen` become the run's.
    """
    run, datamanager = path.absolute().parents[len(config.relative_model_dir.parts)], config.pipeline.datamanager
    for needed in (run / RECORD, run / "config.yml"):
        if not needed.is_file():
            raise Refusal(f"The checkpoint {path} can be resumed only from within its run: {needed} is missing.")
    capture = load_record(run / RECORD, datamanager.data)
    state = read_checkpoint(path, config.method_name, fingerprint(capture))
    if datamanager.data and {"data", "pipeline.datamanager.data"}.intersection(chosen):
        _check_folder(datamanager.data, capture)
    datamanager.data = datamanager.data or capture.root
    present = [photo for photo in capture.held_out if (capture.root / photo.name).exists()]  # the rest only go unscored
    check_unchanged(capture, [name for photo in capture.train + present for name in photo.files])

    earlier = read_config(run / "config.yml")
    if not config.is_stored():
        for name in settled(config).keys() - chosen:
            set_setting(config, name, get_setting(earlier, name))
    now = settled(config)
    # The checkpoint's own copy tells if config.yml was edited.
    for name, then in (settled(earlier) | state.get("settled", {})).items():
        if now.get(name, then) != then:
            raise Refusal(
                f"{as_flag(name)} is {now[name]}, but the run was started with {then}, and that cannot change when it "
                "is resumed. Leave it as it was, or start a new run."
            )
    if config.max_num_iterations is not None and config.max_num_iterations <= state["step"]:
        raise Refusal(
            f"--max-num-iterations is {config.max_num_iterations}, and counts the {state['step'] + 1:,} steps that "
            "the run has already taken. Raise it."
        )
    has_surfaces = bool(state["pipeline"].get("_model._extra_state", {}).get("surfaces"))
    _point_out(chosen, config.pipeline.model.wanting(capture, has_surfaces))
    say(f"Resuming from {path}, with the photos and the split of its run.")
    return capture, Start(state["scene_depth"], None, state)


def _check_folder(data: Path, capture: Capture) -> None:
    if capture.videos_in and absolute(data).resolve() == capture.videos_in.resolve():
        return
    if absolute(data.parent if data.is_file() else data).resolve() != capture.root.resolve():
        raise Refusal(
            f"--data is {data}, but the run's photos are not there. They are in {capture.videos_in or capture.root}."
        )
