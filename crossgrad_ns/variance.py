"""How much of the gradient's variance over views lies between the two groups, and how much within them."""

from collections.abc import Iterable

import torch
from torch import Tensor


def _mean_and_variance(samples: Iterable[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the unbiased total variance, and the variance of that mean. One sample is held at a time (Welford)."""
    stream = iter(samples)
    mean, count = next(stream).clone(), 1
    squares = mean.new_zeros((), dtype=torch.float64)
    for sample in stream:
        count += 1
        offset = sample - mean
        squares += torch.dot(offset, offset).double() * (count - 1) / count
        mean.add_(offset, alpha=1 / count)
    variance = squares / (count - 1)
    return mean, variance, variance / count


def decompose(near: Iterable[Tensor], far: Iterable[Tensor], near_share: float) -> tuple[Tensor, Tensor]:
    """Unbiased σ²_b and σ²_w, from at least two flat gradients of each group, drawn independently at fixed parameters.

    σ²_b = π(1 − π)‖μ_n − μ_f‖². With the sampling error of both means taken out, its estimate can be negative.
    """
    near_mean, near_variance, near_error = _mean_and_variance(near)
    far_mean, far_variance, far_error = _mean_and_variance(far)
    apart = near_mean - far_mean
    between = near_share * (1 - near_share) * (torch.dot(apart, apart) - near_error - far_error)
    return between, near_share * near_variance + (1 - near_share) * far_variance
