"""`ns-train crossgrad`."""

from dataclasses import dataclass, field

from nerfstudio.plugins.types import MethodSpecification

from crossgrad_ns.length import default_views
from crossgrad_ns.pipeline import CrossGradPipelineConfig
from dropoutgs_ns.flags import DropoutFlags
from splatbase.capture.capture import Capture
from splatbase.host.flags import UNSET, Idle, Run, fill_unset, switched_off
from splatbase.host.optimizers import optimizer_groups
from splatbase.host.trainer_config import SplatTrainerConfig

_SHORT_RUN_RATES = {"features_dc": 0.007, "features_rest": 0.0015, "scales": 0.025, "quats": 0.01}


@dataclass
class CrossGradConfig(SplatTrainerConfig):
    pipeline: CrossGradPipelineConfig = field(default_factory=CrossGradPipelineConfig)

    short_run = 3000

    def fill_switches(self) -> None:
        has_maps = self.pipeline.datamanager.depth_folder is not None
        fill_unset(self.pipeline.model, {"depth_weight": DropoutFlags.depth_weight if has_maps else 0.0})

    def default_steps(self, capture: Capture) -> int:
        return default_views(capture) // (1 if self.pipeline.datamanager.pairing == "single" else 2)

    def idle_flags(self) -> dict[str, Idle]:
        data = self.pipeline.datamanager
        return super().idle_flags() | switched_off(
            data, "pairing", data.pairing == "single", "pipeline.model.reconciler"
        )

    def learning_rates(self, run: Run) -> dict[str, float]:
        rates = _SHORT_RUN_RATES | {"means": 5e-4 * run.scene_depth}
        return {name: rate * run.slowing(self.short_run) for name, rate in rates.items()}


method = MethodSpecification(
    CrossGradConfig(
        method_name="crossgrad",
        optimizers=optimizer_groups(betas=(0.85, 0.995), opacities=0.05, **dict.fromkeys(_SHORT_RUN_RATES, UNSET)),
    ),
    description="CrossGrad-GS: Gaussian splats from near and far cameras together, with or without a GPU.",
)
