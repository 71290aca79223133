"""`ns-train crossgrad`."""

import math
from dataclasses import dataclass

from nerfstudio.plugins.types import MethodSpecification

from crossgrad_ns.datamanager import CrossGradDatamanagerConfig
from crossgrad_ns.model import CrossGradModelConfig
from crossgrad_ns.pipeline import CrossGradPipelineConfig
from splatbase.capture.capture import Capture
from splatbase.host.flags import STOCK_STEPS, Run
from splatbase.host.optimizers import optimizer_groups
from splatbase.host.trainer_config import SplatTrainerConfig


@dataclass
class CrossGradConfig(SplatTrainerConfig):
    def default_steps(self, capture: Capture) -> int:
        """As many views as splatfacto renders, or twenty for each photo."""
        views = max(STOCK_STEPS, 20 * len(capture.train))
        return views if self.pipeline.datamanager.pairing == "single" else views // 2  # type: ignore[attr-defined]

    def means_lr(self, run: Run) -> float:
        return 3e-4 * run.scene_depth * min(math.sqrt(3000 / run.steps), 1)


method = MethodSpecification(
    CrossGradConfig(
        method_name="crossgrad",
        pipeline=CrossGradPipelineConfig(datamanager=CrossGradDatamanagerConfig(), model=CrossGradModelConfig()),
        optimizers=optimizer_groups(
            features_dc=0.005, features_rest=0.005 / 20, opacities=0.05, scales=0.015, quats=0.004
        ),
    ),
    description="CrossGrad-GS: Gaussian splats from near and far cameras together, with or without a GPU.",
)
