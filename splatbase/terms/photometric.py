"""The loss against the photo."""

from torch import Tensor

from splatbase.loss import photometric_loss
from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import Target, ViewPass


class Photometric(Part):
    def losses(self, seen: ViewPass) -> Losses:
        return {"main_loss": self.compare(seen.rgb, seen.target)}

    def compare(self, rgb: Tensor, target: Target) -> Tensor:
        image, photo, weight = target.masked(rgb), target.masked(target.photo), self.config.squared_weight
        loss = photometric_loss(image, photo, self.config.ssim_lambda)
        return loss + weight * (image - photo).square().mean() if weight else loss
