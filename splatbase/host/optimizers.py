"""Adam and its schedules."""

from dataclasses import dataclass, field
from typing import Any

import torch
from nerfstudio.engine.optimizers import AdamOptimizerConfig, Optimizers
from nerfstudio.engine.schedulers import ExponentialDecayScheduler, ExponentialDecaySchedulerConfig
from torch.optim.lr_scheduler import LambdaLR

from splatbase.host.flags import UNSET, Filled, Run, fill_unset
from splatbase.ranges import FROM_ZERO, Range, check_ranges

OptimizerGroups = dict[str, dict[str, Any]]


@dataclass
class FusedAdamConfig(AdamOptimizerConfig):
    """Adam in one pass over the parameters."""

    lr: Filled[float] = UNSET
    """The learning rate. None is set from the run's length and, for the means, from the scene's depth."""
    eps: float = 1e-15
    """Added to the gradients' root mean square."""
    betas: tuple[float, float] = (0.9, 0.999)
    """How much of the mean gradient and of its mean square each step keeps."""

    def setup(self, params: Any) -> torch.optim.Optimizer:
        return torch.optim.Adam(params, self.lr, self.betas, self.eps, self.weight_decay, fused=True)


class Decay(ExponentialDecayScheduler):
    def get_scheduler(self, optimizer: torch.optim.Optimizer, lr_init: float) -> LambdaLR:
        # A NumPy float in the optimizer's state would keep the checkpoint from loading with weights_only.
        curve = super().get_scheduler(optimizer, lr_init).lr_lambdas[0]  # type: ignore[attr-defined]
        return LambdaLR(optimizer, lambda step: float(curve(step)))


@dataclass
class DecayConfig(ExponentialDecaySchedulerConfig):
    """Exponential decay over the run."""

    _target: type = field(default_factory=lambda: Decay)
    lr_final: Filled[float] = UNSET
    """The last learning rate. By default a fixed share of the first."""
    warmup_steps: Filled[int] = UNSET
    """Steps of warm-up. By default none for the Gaussians, and otherwise a thirtieth of the run."""
    max_steps: Filled[int] = UNSET
    """The step at which the decay ends. By default the run's last."""


def optimizer_groups(betas: tuple[float, float] = (0.9, 0.999), **rates: float) -> OptimizerGroups:
    """Splatfacto's groups, given the rates of the Gaussians' parameters other than the means."""

    def group(lr: float, scheduler: DecayConfig | None = None) -> dict[str, Any]:
        return {"optimizer": FusedAdamConfig(lr=lr, betas=betas), "scheduler": scheduler}

    return {
        "means": group(UNSET, DecayConfig(warmup_steps=0)),
        **{name: group(lr) for name, lr in rates.items()},
        "offsets": group(0.07, DecayConfig(warmup_steps=0)),
        "features": group(0.02),
        "decoder": group(0.002),
        "camera_opt": group(1e-4, DecayConfig(lr_final=5e-7, lr_pre_warmup=0)),
        "bilateral_grid": group(2e-3, DecayConfig(lr_final=1e-4, lr_pre_warmup=0)),
    }


def restore_optimizers(optimizers: Optimizers, states: dict[str, Any], scheduled_steps: int) -> None:
    """Takes the moments from a checkpoint. The rates and their schedules stay those of this run's flags."""
    for name, optimizer in optimizers.optimizers.items():
        optimizer.load_state_dict(optimizer.state_dict() | {"state": states[name]["state"]})
        if scheduler := optimizers.schedulers.get(name):
            scheduler.last_epoch = scheduled_steps
            scheduler._last_lr = [scheduler.base_lrs[0] * scheduler.lr_lambdas[0](scheduled_steps)]
            optimizer.param_groups[0]["lr"] = scheduler._last_lr[0]


def fill_optimizers(groups: OptimizerGroups, run: Run, rates: dict[str, float], means_decay: float) -> None:
    for name, group in groups.items():
        optimizer, scheduler, prefix = group["optimizer"], group["scheduler"], f"optimizers.{name}."
        fill_unset(optimizer, {"lr": rates.get(name)})
        positive = Range(1e-30)
        check_ranges(optimizer, prefix + "optimizer.", {"lr": positive if scheduler else FROM_ZERO, "eps": positive})
        check_ranges(optimizer, prefix + "optimizer.", {"weight_decay": FROM_ZERO, "max_norm": positive})
        if scheduler is not None:
            fill_unset(scheduler, {"lr_final": optimizer.lr * means_decay, "warmup_steps": round(run.steps / 30)})
            fill_unset(scheduler, {"max_steps": max(run.steps, scheduler.warmup_steps + 1)})
            ranges = {"lr_final": positive, "warmup_steps": FROM_ZERO, "max_steps": Range(scheduler.warmup_steps + 1)}
            check_ranges(scheduler, prefix + "scheduler.", ranges)
