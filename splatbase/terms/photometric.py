"""The loss against the photo."""

from torch import Tensor

from splatbase.loss import photometric_loss
from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import Target, ViewPass


class Photometric(Part):
    def losses(self, seen: ViewPass) -> Losses:
        return {"main_loss": self.compare(seen.rgb, seen.target)}

    def compare(self, rgb: Tensor, target: Target) -> Tensor:
        config = self.config
        return photometric_loss(
            target.masked(rgb), target.masked(target.photo), config.ssim_lambda, 1.0, config.squared_weight
        )
