"""Combining a near and a far gradient.

Each reconciler maps Gram matrices [..., 2, 2] to the two gradients' weights [..., 2], without a branch. They are scaled
so that two equal gradients give their sum, and none depends on the gradients' common scale.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

__all__ = ["Reconciler", "cosine", "gram_matrices", "reconcile_"]

Reconciler = Literal["project", "sum", "gradnorm", "mgda", "cagrad", "gated"]

_CAGRAD_RADIUS = 0.5


def _ratio(numerator: Tensor, denominator: Tensor, otherwise: float = 0.0) -> Tensor:
    """An ε would swamp squared norms that lie far below it."""
    return torch.where(denominator > 0, numerator / denominator, otherwise)


def _squares(gram: Tensor) -> Tensor:
    return gram.diagonal(dim1=-2, dim2=-1)


def cosine(gram: Tensor) -> Tensor:
    return _ratio(gram[..., 0, 1], _squares(gram).sqrt().prod(dim=-1)).clamp(-1, 1)


def plain_sum(gram: Tensor) -> Tensor:
    return torch.ones_like(_squares(gram))


def project(gram: Tensor) -> Tensor:
    """The paper's rule: where the two conflict, each loses its component along the other."""
    return 1 - _ratio(gram[..., 0, 1:].clamp(max=0), _squares(gram))


def gated(gram: Tensor) -> Tensor:
    """Confidence gating: as much of the projection as the conflict is sure, from none at 90° to all at 180°."""
    return 1 + (project(gram) - 1) * cosine(gram).abs()[..., None]


def gradnorm(gram: Tensor) -> Tensor:
    """GradNorm's fixed point with α = 0: both get their mean length. If one is zero, the other stays as it is."""
    lengths = _squares(gram).sqrt()
    return _ratio(lengths.mean(dim=-1, keepdim=True), lengths * (lengths.amin(dim=-1, keepdim=True) > 0), 1.0)


def _nearest_to_zero(gram: Tensor) -> tuple[Tensor, Tensor]:
    """The t that makes t·near + (1 − t)·far shortest, and the squared distance between the two."""
    apart = _squares(gram).sum(dim=-1) - 2 * gram[..., 0, 1]
    return _ratio(gram[..., 1, 1] - gram[..., 0, 1], apart, 0.5), apart.clamp_min(0)


def _mixture(t: Tensor) -> Tensor:
    return torch.stack([t, 1 - t], dim=-1).clamp(0, 1)


def mgda(gram: Tensor) -> Tensor:
    """Twice the shortest vector between the two (Désidéri 2012)."""
    return 2 * _mixture(_nearest_to_zero(gram)[0])


def cagrad(gram: Tensor) -> Tensor:
    """The direction near the mean that helps the worse-off view most (Liu et al. 2021), in closed form."""
    radius = _CAGRAD_RADIUS * gram.sum(dim=(-2, -1)).clamp_min(0).sqrt() / 2
    nearest, apart = _nearest_to_zero(gram)
    height = (gram[..., 1, 1] - apart * nearest**2).clamp_min(0).sqrt()
    sine = _ratio(gram[..., 1, 1] - gram[..., 0, 0], 2 * radius * apart.sqrt())
    inside = nearest + _ratio(height * sine, (apart * (1 - sine**2)).clamp_min(0).sqrt())
    mixture = _mixture(torch.where(sine.abs() < 1, inside, sine.sign()))
    length = torch.einsum("...i,...ij,...j->...", mixture, gram, mixture).clamp_min(0).sqrt()
    # Where the mixture cancels to rounding error, it has no direction.
    length = length * (length > 1e-6 * _squares(gram).sum(dim=-1).sqrt())
    return (1 + 2 * _ratio(radius, length)[..., None] * mixture) / (1 + _CAGRAD_RADIUS)


RECONCILERS: dict[Reconciler, Callable[[Tensor], Tensor]] = {
    "project": project,
    "sum": plain_sum,
    "gradnorm": gradnorm,
    "mgda": mgda,
    "cagrad": cagrad,
    "gated": gated,
}


def gram_matrices(near: Sequence[Tensor], far: Sequence[Tensor]) -> Tensor:
    """[tensors, 2, 2], in float64."""
    products = []
    for a, b in zip(map(torch.flatten, near), map(torch.flatten, far), strict=True):
        across = torch.dot(a, b)
        products += [torch.dot(a, a), across, across, torch.dot(b, b)]
    return torch.stack(products).view(-1, 2, 2).double()


@torch.no_grad()
def reconcile_(near: Sequence[Tensor], far: Sequence[Tensor], reconciler: Reconciler = "project") -> Tensor:
    """Overwrites each of `near` with its combination with that of `far`. Returns the Gram matrices."""
    grams = gram_matrices(near, far)
    for a, b, (weight_a, weight_b) in zip(near, far, RECONCILERS[reconciler](grams).to(near[0].dtype), strict=True):
        a.mul_(weight_a).addcmul_(b, weight_b)
    return grams
