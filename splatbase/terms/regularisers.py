"""What restrains the Gaussians whatever the photos show."""

import math

import torch

from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import ViewPass

_INTERVAL = 10
_SETTLING = ("scales", "quats", "opacities", "features_dc", "features_rest", "features", "decoder")
_LAST_PACE = 0.1


class ShortNeedles(Part):
    """Splatfacto's scale regularisation."""

    def losses(self, seen: ViewPass) -> Losses:
        if not self.config.use_scale_regularization or self.model.step % _INTERVAL:
            return {}
        scales = seen.drawing.gaussians.scales
        ratio = (scales.amax(dim=-1) - scales.amin(dim=-1)).exp()
        return {"scale_reg": 0.1 * (ratio - self.config.max_gauss_ratio).clamp_min(0).mean()}


class Settling(Part):
    """Opacities decay. From `settle_start` on, that and the learning of all but the means slow down."""

    def pace(self) -> float:
        """The decay keeps in step with the opacities' learning rate, or they would all fade."""
        start = self.config.settle_start
        return _LAST_PACE ** (max(self.model.step - start, 0) / max(self.model.total_steps - start, 1))

    def before_step(self, step: int) -> None:
        for name in self.model.optimizers.keys() & _SETTLING if step > self.config.settle_start else ():
            (group,) = self.model.optimizers[name].param_groups
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.pace()

    def after_step(self, step: int) -> None:
        decay, total, opacities = (
            self.config.opacity_decay,
            self.model.total_steps,
            self.model.gauss_params.get("opacities"),
        )
        # Not in the last steps, so that the run ends with opacities that fit the photos.
        if decay and opacities is not None and step % _INTERVAL == 0 and step + _INTERVAL < total:
            factor = math.exp(-decay * self.pace() * _INTERVAL / total)
            opacities.copy_(torch.logit(opacities.sigmoid() * factor, eps=1e-6))
