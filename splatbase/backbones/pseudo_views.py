"""A backbone that is also trained from cameras between the photos'."""

from dataclasses import replace

import torch
from torch import Tensor

from splatbase.backbones.explicit import Explicit
from splatbase.backbones.geometry import pose_between
from splatbase.render import View
from splatbase.step.view_pass import ViewPass
from splatbase.surroundings import camera_distances

_START = 0.2  # of the run


class WithPseudoViews(Explicit):
    def pseudo_view(self, seen: ViewPass) -> View | None:
        """Near the photo's, and of its size; None while the model is still too rough to learn from itself."""
        if self.model.step < _START * self.model.total_steps or not self.config.pseudo_view_weight:
            return None
        pose = pose_between(self.cameras, seen.photo).to(self.model.device)
        return replace(seen.drawing.splats.view, world_to_camera=pose)

    @torch.no_grad()
    def is_gap(self, lengths: Tensor, means: Tensor) -> Tensor:
        """Whether a length, at each of the means, looks large from the nearest camera."""
        return lengths > self.config.gap_angle * camera_distances(means, self.cameras[:, :, 3].to(means.device))
