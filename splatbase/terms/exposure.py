"""Exposure and white balance that differ between photos."""

import torch
from torch import Tensor

from splatbase.step.notes import Notes
from splatbase.step.part import Part
from splatbase.step.view_pass import ViewPass

_RATE = 0.5
# Explaining less than all of a difference keeps the splat's own brightness tied to the photos'.
_TRUST = 0.9


class Exposures(torch.nn.Module):
    """A gain per training photo and channel, which follows the ratio of the photo's mean to its render's.

    Gains average to 1 in each group, so the splat has its photos' typical exposure, and new views need no gain.
    """

    log_gains: Tensor
    averaging: Tensor

    def __init__(self, far: list[bool]) -> None:
        super().__init__()
        self.register_buffer("log_gains", torch.zeros(len(far), 3))
        sides = torch.tensor([[not side for side in far], far]).float()
        self.register_buffer("averaging", sides / sides.sum(dim=1, keepdim=True).clamp_min(1), persistent=False)
        self._far, self.ratios = far, Notes(len(far), 3)

    def gain(self, index: int) -> Tensor:
        return (_TRUST * (self.log_gains[index] - self.averaging[int(self._far[index])] @ self.log_gains)).exp()

    @torch.no_grad()
    def follow(self, index: int, photo: Tensor, render: Tensor) -> None:
        """Both are [H, W, 3]."""
        photo_mean, render_mean = (image.permute(2, 0, 1).mean(dim=(1, 2)) + 1e-3 for image in (photo, render))
        self.ratios.note(index, (photo_mean / render_mean).log().nan_to_num(0).clamp(-1, 1))

    def update(self) -> None:
        self.ratios.apply_to(self.log_gains, _RATE)


class Exposure(Part):
    def correct(self, seen: ViewPass) -> Tensor:
        config, exposures, target = self.config, self.model.exposures, seen.target
        if not config.compensate_exposure or config.use_bilateral_grid or self.model.step <= config.warmup_length:
            return seen.rgb
        gain = exposures.gain(seen.photo)
        exposures.follow(seen.photo, target.masked(target.photo), target.masked(seen.rgb))
        if target.is_transparent:  # the background is not exposed
            gain = 1 + (gain - 1) * seen.drawing.image.alpha.detach()[..., None]
        return seen.rgb * gain

    def after_step(self, step: int) -> None:
        if self.config.compensate_exposure:
            self.model.exposures.update()
