"""DropoutGS: splatfacto with a dropout loss and edge-guided splitting, kept to stereo's surfaces."""

import math
from dataclasses import dataclass, field
from typing import Any

from dropoutgs_ns.guidance import GUIDED_PARTS, GuidanceFlags
from splatbase.host.flags import Run
from splatbase.host.model import SplatModel
from splatbase.step.part import Part


@dataclass
class DropoutGSModelConfig(GuidanceFlags):
    """DropoutGS, for a handful of photos."""

    _target: type = field(default_factory=lambda: DropoutGSModel)
    rdr_every: int = 2
    """Steps between second renders. Each counts that many times."""
    sh_degree: int = 1
    """The highest degree of spherical harmonics, from 0 to 3."""
    num_downscales: int = 1
    """Training starts at 1/2^n of the resolution."""
    densify_grad_thresh: float = 0.0012
    """Gaussians whose mean gradient on screen is above this are split."""
    cull_alpha_thresh: float = 0.02
    """Fainter Gaussians are removed."""
    ssim_lambda: float = 0.4
    """The share of SSIM in the loss."""

    def defaults(self, run: Run) -> dict[str, Any]:
        # A strong decay suits a few photos taken close together. From far apart, blank surfaces would wear thin.
        fewest = min(max(18 / run.scene_depth, 3), 9)
        # Per step it must also stay well below the opacities' learning rate, or they all fade.
        most_per_step = min(max(0.004 * run.scene_depth, 0.008), 0.025)
        past_few = min(max((run.photos - 3) / 3, 0), 1)  # from three photos to six
        return super().defaults(run) | {
            "warmup_length": run.share(0.1),
            "refine_every": max(run.share(0.05), 10),
            "resolution_schedule": run.share(0.2),
            "pixel_stride": 1 + (run.photo_scale > 0.75) + (run.photo_scale > 1.5),
            "sh_degree_interval": run.share(0.2),
            "stop_split_at": run.share(0.7),
            "max_gaussians": self.gaussian_budget(run.pixels / 2),
            "densify_size_thresh": 0.003 * run.scene_depth,
            "opacity_decay": min(most_per_step * run.steps, 24 / math.sqrt(max(run.photos, fewest))),
            "surface_weight": min((run.photos / 10) ** 2, 1.0),
            "squared_weight": 5 + 5 * past_few,
            "settle_start": run.share(0.5 + 0.1 * past_few),
        }


class DropoutGSModel(SplatModel):
    def choose_parts(self) -> list[type[Part]]:
        return [*super().choose_parts(), *GUIDED_PARTS]
