"""`ns-train dropoutgs`."""

from dataclasses import dataclass

from nerfstudio.plugins.types import MethodSpecification

from dropoutgs_ns.length import default_views
from dropoutgs_ns.model import DropoutGSModelConfig
from splatbase.capture.capture import Capture
from splatbase.host.flags import UNSET, Run
from splatbase.host.optimizers import optimizer_groups
from splatbase.host.pipeline import SplatPipelineConfig
from splatbase.host.trainer_config import SplatTrainerConfig


@dataclass
class DropoutGSConfig(SplatTrainerConfig):
    means_decay = 0.05
    short_run = 700

    def default_steps(self, capture: Capture) -> int:
        return default_views(capture)

    def learning_rates(self, run: Run) -> dict[str, float]:
        # It takes more than a few photos to tell a colour that changes with the view from a wrong shape.
        rates = {"means": 1e-3 * run.scene_depth, "features_rest": min(1.25e-4 * (run.photos / 3) ** 2, 3e-3)}
        return {name: rate * run.slowing(self.short_run) for name, rate in rates.items()}


method = MethodSpecification(
    DropoutGSConfig(
        method_name="dropoutgs",
        pipeline=SplatPipelineConfig(model=DropoutGSModelConfig()),
        optimizers=optimizer_groups(features_dc=0.0025, features_rest=UNSET, opacities=0.05, scales=0.03, quats=0.02),
    ),
    description="DropoutGS: Gaussian splats from a handful of photos, with or without a GPU.",
)
