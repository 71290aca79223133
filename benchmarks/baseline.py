"""Splatfacto's own recipe, loss and optimizer, on our rasterizer, data handling and evaluation.

export NERFSTUDIO_METHOD_CONFIGS=splatfacto-baseline=benchmarks.baseline:method PYTHONPATH=.
ns-train splatfacto-baseline --data DATA
"""

from dataclasses import dataclass, field
from typing import Any

from gsplat.strategy import DefaultStrategy
from nerfstudio.engine.optimizers import AdamOptimizerConfig
from nerfstudio.models.splatfacto import SplatfactoModel, SplatfactoModelConfig
from nerfstudio.plugins.types import MethodSpecification
from pytorch_msssim import SSIM

from splatbase.capture.capture import Capture
from splatbase.capture.seeding import Seeding
from splatbase.densify import Densifier, Optimizers, Parameters, State
from splatbase.host.datamanager import SplatDatamanagerConfig
from splatbase.host.flags import STOCK_STEPS, Run
from splatbase.host.model import SplatModel
from splatbase.host.model_config import GAUSSIAN_LIMIT, SplatModelConfig
from splatbase.host.optimizers import optimizer_groups
from splatbase.host.pipeline import SplatPipelineConfig
from splatbase.host.trainer_config import SplatTrainerConfig
from splatbase.render.types import NEAR_PLANE

_STRETCHED = ["warmup_length", "resolution_schedule", "sh_degree_interval", "stop_split_at", "stop_screen_size_at"]
_KEPT = ["refine_every", "densify_size_thresh", "cull_scale_thresh", "split_screen_size", "cull_screen_size"]


class StockDensifier(Densifier):
    """gsplat's own rules, traps and all, on the statistics that `observe` gathers."""

    def refine(self, params: Parameters, optimizers: Optimizers, state: State, step: int) -> None:
        DefaultStrategy.step_post_backward(self, params, optimizers, state, step, info={})

    def _update_state(self, *args: Any, **kwargs: Any) -> None:
        """`observe` has done this."""


class BaselineModel(SplatModel):
    get_loss_dict = SplatfactoModel.get_loss_dict

    def populate_modules(self) -> None:
        super().populate_modules()
        self.ssim = SSIM(data_range=1.0, size_average=True, channel=3)

    def make_strategy(self, **settings: Any) -> Densifier:
        stretch = self.config.refine_every / SplatfactoModelConfig.refine_every
        settings["pause_refine_after_reset"] = round(stretch * self.num_train_data) + self.config.refine_every
        return StockDensifier(**settings)


@dataclass
class BaselineModelConfig(SplatModelConfig):
    _target: type = field(default_factory=lambda: BaselineModel)
    reset_alpha_every: int = SplatfactoModelConfig.reset_alpha_every
    split_lengthwise: bool = False
    antialias_every: int = 0
    spatial_order: bool = False
    fully_scaled: bool = False
    """Whether the periods of densification and of opacity resets shrink with the run, as the other schedules do."""

    def defaults(self, run: Run) -> dict[str, Any]:
        stock = SplatfactoModelConfig()
        names = _STRETCHED + ["refine_every"] * self.fully_scaled
        stretched = {name: run.share(getattr(stock, name) / STOCK_STEPS) for name in names}
        return (
            super().defaults(run)
            | {name: getattr(stock, name) for name in _KEPT}
            | stretched
            | {"opacity_decay": 0.0, "max_gaussians": GAUSSIAN_LIMIT, "near_plane": NEAR_PLANE}
        )


@dataclass
class BaselineDatamanagerConfig(SplatDatamanagerConfig):
    def choose_seeding(self, capture: Capture) -> Seeding:
        if self.seeding != "auto":
            return self.seeding
        return "random" if capture.points is None else "points"


@dataclass
class BaselineConfig(SplatTrainerConfig):
    def default_steps(self, capture: Capture) -> int:
        return STOCK_STEPS

    def learning_rates(self, run: Run) -> dict[str, float]:
        return {"means": 1.6e-4}


def _stock_optimizers() -> dict[str, dict[str, Any]]:
    groups = optimizer_groups(features_dc=0.0025, features_rest=0.0025 / 20, opacities=0.05, scales=0.005, quats=0.001)
    for group in groups.values():
        group["optimizer"] = AdamOptimizerConfig(lr=group["optimizer"].lr or 1.6e-4, eps=1e-15)
    return groups


method = MethodSpecification(
    BaselineConfig(
        method_name="splatfacto-baseline",
        pipeline=SplatPipelineConfig(datamanager=BaselineDatamanagerConfig(), model=BaselineModelConfig()),
        optimizers=_stock_optimizers(),
    ),
    description="Splatfacto's recipe on the ns-splat rasterizer, for comparison.",
)
