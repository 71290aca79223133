"""`ns-train dropoutgs`."""

from dataclasses import dataclass

from nerfstudio.plugins.types import MethodSpecification

from dropoutgs_ns.model import DropoutGSModelConfig
from splatbase.capture.capture import Capture
from splatbase.host.datamanager import SplatDatamanagerConfig
from splatbase.host.flags import Run
from splatbase.host.optimizers import optimizer_groups
from splatbase.host.pipeline import SplatPipelineConfig
from splatbase.host.trainer_config import SplatTrainerConfig


@dataclass
class DropoutGSConfig(SplatTrainerConfig):
    def default_steps(self, capture: Capture) -> int:
        return 1000

    def means_lr(self, run: Run) -> float:
        return 5e-4 * run.scene_depth


method = MethodSpecification(
    DropoutGSConfig(
        method_name="dropoutgs",
        pipeline=SplatPipelineConfig(datamanager=SplatDatamanagerConfig(), model=DropoutGSModelConfig()),
        optimizers=optimizer_groups(
            features_dc=0.0025, features_rest=0.0025 / 20, opacities=0.05, scales=0.03, quats=0.02
        ),
    ),
    description="DropoutGS: Gaussian splats from a handful of photos, with or without a GPU.",
)
