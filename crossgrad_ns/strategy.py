"""Densification that a minority of the cameras can trigger."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from splatbase.densify import Densifier, State
from splatbase.render import Image, Splats
from splatbase.render.coverage import covered_pixels


@dataclass
class GroupDensifier(Densifier):
    by_group: bool = True
    """A Gaussian grows if either group's mean gradient is high, rather than that of all views (Horizon-GS)."""
    by_pixels: bool = False
    """A view counts by the pixels that the Gaussian covers in it (Pixel-GS)."""

    @torch.no_grad()
    def observe(self, state: State, splats: Splats, image: Image, group: str = "") -> None:
        weight = covered_pixels(splats) if self.by_pixels else splats.radii > 0
        self.accumulate(state, splats, image, weight, group if self.by_group else "")

    def most_gaussians_at(self, step: int) -> int:
        """The budget is released gradually, so that some is left for what only later steps show to be blurred."""
        progress = (step + self.refine_every - self.refine_start_iter) / (
            self.refine_stop_iter - self.refine_start_iter
        )
        return round(self.max_gaussians * math.sqrt(min(progress, 1)))

    def mean_gradient(self, state: State, suffix: str = "") -> Tensor:
        groups = [key.removeprefix("count") for key in state if key.startswith("count")]
        return torch.stack([super(GroupDensifier, self).mean_gradient(state, group) for group in groups]).amax(dim=0)
