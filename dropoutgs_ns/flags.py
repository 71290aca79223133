"""The flags of dropout, edge-guided splitting and the depth term, which both methods take."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from splatbase.capture.capture import Capture
from splatbase.errors import Refusal
from splatbase.host.flags import UNSET, Filled, Idle, Run, idle, switched_off
from splatbase.host.model_config import SplatModelConfig
from splatbase.ranges import FROM_ONE, FROM_ZERO, THRESHOLD, Range


@dataclass
class DropoutFlags(SplatModelConfig):
    dropout: Literal["rdr", "dropgaussian"] = "rdr"
    """rdr compares a render with dropout to the full render. dropgaussian compares it to the photo instead of the
    full render, with a rate that rises from 0 and survivors made more opaque."""
    dropout_rate: Filled[float] = UNSET
    """The share of Gaussians dropped in each step. By default 0.15, or 0.2 at the end for dropgaussian."""
    rdr_weight: Filled[float] = UNSET
    """The weight of the dropout loss; 0 skips the second render. By default it falls as photos are added."""
    rdr_every: int = 1
    """Steps between second renders. Each counts that many times."""
    rdr_detach: bool = False
    """Whether the full render is a fixed target of the dropout loss."""
    edge_threshold: float = 0.001
    """Large Gaussians with at least this edge score are split; inf turns that off."""
    edge_min_radius: Filled[float] = UNSET
    """The radius on screen, in pixels at three standard deviations, from which a Gaussian counts as large. Grows with
    the photos."""
    edge_start: Filled[int] = UNSET
    """The step at which edge-guided splitting starts. Stretches with the run."""
    depth_weight: float = 0.1
    """The weight of the depth term, which is off without depth maps."""
    depth_kind: Literal["depth", "disparity"] = "depth"
    """What the depth maps hold, up to scale and shift. Disparity is larger for nearer things."""
    depth_tolerance: float = 0.01
    """Smaller differences of normalised depth are ignored."""
    depth_patch_sizes: Filled[tuple[int, int]] = UNSET
    """The smallest and largest side, in pixels, of the patches that depth is normalised in. Grow with the photos."""
    soft_depth_start: Filled[int] = UNSET
    """The step from which the depth term also moves opacities. Stretches with the run."""

    added_later: ClassVar = {"rdr_every": 1}

    def uses_depth(self) -> bool:
        return bool(self.depth_weight)

    def defaults(self, run: Run) -> dict[str, Any]:
        return super().defaults(run) | {
            "dropout_rate": 0.15 if self.dropout == "rdr" else 0.2,
            "rdr_weight": 5 / max(run.photos, 3),
            "edge_min_radius": 10 * run.photo_scale,
            "edge_start": run.share(0.45),
            "depth_patch_sizes": tuple(max(round(side * run.photo_scale), 2) for side in (5, 17)),
            "soft_depth_start": run.share(1 / 6),
        }

    def ranges(self) -> dict[str, Range]:
        from_zero = [
            "rdr_weight",
            "edge_min_radius",
            "edge_start",
            "depth_weight",
            "depth_tolerance",
            "soft_depth_start",
        ]
        return (
            super().ranges()
            | dict.fromkeys(from_zero, FROM_ZERO)
            | {"dropout_rate": Range(0, 1), "rdr_every": FROM_ONE, "edge_threshold": THRESHOLD}
        )

    def idle_flags(self) -> dict[str, Idle]:
        return (
            super().idle_flags()
            | switched_off(self, "dropout", self.dropout != "rdr", "rdr_weight", "rdr_every", "rdr_detach")
            | switched_off(
                self, "rdr_weight", self.dropout == "rdr" and self.rdr_weight == 0, "dropout_rate", "rdr_every"
            )
            | switched_off(self, "edge_threshold", math.isinf(self.edge_threshold), "edge_min_radius", "edge_start")
        )

    def wanting(self, capture: Capture, has_surfaces: bool) -> dict[str, Idle]:
        of_depth = ["depth_weight", "depth_kind", "depth_tolerance", "depth_patch_sizes", "soft_depth_start"]
        lacks_depth = not any(photo.depth for photo in capture.train)
        return super().wanting(capture, has_surfaces) | idle(lacks_depth, "there are no depth maps", *of_depth)

    def check(self) -> None:
        super().check()
        if self.depth_patch_sizes and not 2 <= self.depth_patch_sizes[0] <= self.depth_patch_sizes[1]:
            raise Refusal(
                "--pipeline.model.depth-patch-sizes must be the smallest side, at least 2, and then the largest."
            )
