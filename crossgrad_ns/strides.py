"""Steps in proportion to a Gaussian's size, as no one learning rate suits both a kerbstone and a distant roof."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_FACTORS = (0.02, 20.0)


def stride_by_size(optimizer: torch.optim.Optimizer, log_scales: Callable[[], Tensor], unit: float) -> None:
    """From now on, `optimizer`'s step of each mean is multiplied by that Gaussian's largest scale over `unit`."""
    before: list[Tensor] = []

    def means() -> Tensor:
        return optimizer.param_groups[0]["params"][0].detach()

    def remember(*_: Any) -> None:
        before[:] = [means().clone()]

    def rescale(*_: Any) -> None:
        x, y, z = log_scales().detach().unbind(dim=1)  # much faster than amax along so short an axis
        factors = x.maximum(y).maximum(z).exp_().div_(unit).clamp_(*_FACTORS)
        torch.lerp(before.pop(), means(), factors[:, None], out=means())

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(rescale)
