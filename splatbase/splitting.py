"""Splitting a Gaussian along its longest axis, which disturbs the picture less than two random samples of it do."""

from typing import Any

import torch
from gsplat.strategy import ops
from gsplat.utils import normalized_quat_to_rotmat
from torch import Tensor
from torch.nn.functional import normalize

# Each half's scales and opacity over the whole's.
_ALONG, _ACROSS, _OPACITY = 0.55, 0.85, 0.7


@torch.no_grad()
def split_lengthwise(params: Any, optimizers: Any, state: dict[str, Any], chosen: Tensor, jitter: float = 0.0) -> None:
    """Takes what gsplat's `ops.split` takes. The halves lie one standard deviation to either side."""
    count = len(chosen)
    ops.duplicate(params, optimizers, state, chosen)
    first = chosen.nonzero()[:, 0]
    scales = params["scales"][first].exp()
    longest = scales.argmax(dim=1, keepdim=True) == torch.arange(3, device=scales.device)
    rotations = normalized_quat_to_rotmat(normalize(params["quats"][first], dim=1))
    offsets = (rotations * (scales * longest)[:, None]).sum(dim=2)
    for half, side in ((first, 1), (slice(count, None), -1)):
        params["means"][half] += side * offsets
        if jitter:
            params["means"][half] += jitter * (rotations * (scales * torch.randn_like(scales))[:, None]).sum(dim=2)
        params["scales"][half] += torch.where(longest, _ALONG, _ACROSS).log()
        params["opacities"][half] = torch.logit(_OPACITY * params["opacities"][half].sigmoid(), eps=1e-6)
    # Both halves start afresh, as the copies do.
    for name, parameter in params.items():
        for moment in optimizers[name].state[parameter].values():
            if moment.ndim:
                moment[first] = 0
