"""A trainer's state to its checkpoint and back, and saving what can be saved when something fails."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import torch

from splatbase.capture.messages import flag
from splatbase.capture.record import fingerprint
from splatbase.errors import Refusal
from splatbase.host.checkpoint import write_checkpoint
from splatbase.host.messages import say
from splatbase.host.optimizers import restore_optimizers
from splatbase.host.results import SPLAT, resume_command, write_splat
from splatbase.host.start import settled

if TYPE_CHECKING:
    from splatbase.host.trainer import SplatTrainer


def restore(trainer: SplatTrainer, state: dict[str, Any]) -> None:
    model, config = trainer.pipeline.model, trainer.config
    trainer.pipeline.load_pipeline(state["pipeline"], state["step"])
    restore_optimizers(trainer.optimizers, state["optimizers"], state["step"] + 1 if config.load_scheduler else 0)
    torch.set_rng_state(state["random"]["cpu"])
    if "cuda" in state["random"] and trainer.device != "cpu":
        torch.cuda.set_rng_state(state["random"]["cuda"])
    for name, gradient in state.get("accumulated", {}).items():
        model.get_parameter(name).grad = gradient.to(trainer.device)
    model.keep_at_most(model.config.max_gaussians, trainer.optimizers.optimizers)


def save_work(trainer: SplatTrainer, with_splat: bool) -> None:
    """The splat needs a third of the checkpoint's room, so it is also written if that cannot be."""
    model, folder = trainer.pipeline.model, trainer.base_dir
    _check_finite(trainer)
    try:
        _write(trainer)
    except Refusal as refusal:
        rescued = ""
        with suppress(Refusal):
            write_splat(model, folder)
            rescued = f" The splat is saved, as {folder / SPLAT}."
        raise Refusal(f"{refusal}{rescued}") from None
    if with_splat:
        write_splat(model, folder)


def try_to_save(trainer: SplatTrainer, then: str = "") -> None:
    try:
        _check_finite(trainer)
        _write(trainer)
    except Refusal as refusal:
        say(f"{refusal}{then}", "yellow")


def save_after_running_out_of_memory(trainer: SplatTrainer) -> NoReturn:
    model, cap = trainer.pipeline.model, "--pipeline.model.max-gaussians"
    model.abandon_step()
    cause = f"The GPU ran out of memory after {trainer.steps_done:,} steps, with {model.num_points:,} Gaussians."
    if not (trainer.steps_done and trainer.ranks.is_leader):
        raise Refusal(f"{cause} Lower {flag('max_photo_size')} or {cap}.")
    save_work(trainer, with_splat=False)
    raise Refusal(
        f"{cause} The run is saved. Start again with a lower {flag('max_photo_size')}, or go on with fewer Gaussians:"
        f"\n  {resume_command(trainer.config)} {cap} {int(0.8 * model.num_points)}"
    )


def _check_finite(trainer: SplatTrainer) -> None:
    if not all(parameter.sum().isfinite() for parameter in trainer.pipeline.model.parameters()):
        raise Refusal("The model is not finite, so it was not saved. Lower the learning rates.")


def _write(trainer: SplatTrainer) -> None:
    config, pipeline, optimizers = trainer.config, trainer.pipeline, trainer.optimizers
    state = {
        "method": config.method_name,
        "capture": fingerprint(pipeline.datamanager.capture),
        "scene_depth": trainer.scene_depth,
        "settled": settled(config),
        "step": trainer.steps_done - 1,
        "pipeline": pipeline.state_dict(),
        "optimizers": {name: optimizer.state_dict() for name, optimizer in optimizers.optimizers.items()},
        "schedulers": {name: scheduler.state_dict() for name, scheduler in optimizers.schedulers.items()},
        "accumulated": {name: p.grad for name, p in pipeline.model.named_parameters() if p.grad is not None},
        "random": {"cpu": torch.get_rng_state()}
        | ({} if trainer.device == "cpu" else {"cuda": torch.cuda.get_rng_state()}),
        "history": [*trainer.history.rows, {"step": trainer.steps_done - 1, "seconds": trainer.history.seconds()}],
    }
    write_checkpoint(trainer.checkpoint_dir, state, keep_others=not config.save_only_latest_checkpoint)
