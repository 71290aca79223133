"""FSGS (Zhu et al., ECCV 2024, arXiv 2312.00451): new Gaussians in the gaps, and depth that correlates with a prior.

The paper's prior comes from a network. Ours is the seeds' depth, which can be had from any camera.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from splatbase.backbones.geometry import inverse_depths, nearest
from splatbase.backbones.pseudo_views import WithPseudoViews
from splatbase.capture.seeding.seeds import Seeds
from splatbase.render import Image, View
from splatbase.step.part import Losses
from splatbase.step.view_pass import ViewPass

_PRIOR_POINTS = 50_000
_POINTS_PER_CELL = 6  # enough that a cell's nearest point is seldom one behind the surface
_NEIGHBOURS = 3


def correlation(first: Tensor, second: Tensor, known: Tensor) -> Tensor:
    """Pearson's, over the known elements; 0 if either is constant there."""
    count = known.sum().clamp_min(1)
    first, second = ((values - (values * known).sum() / count) * known for values in (first, second))
    return (first * second).sum() * (first.square().sum() * second.square().sum() + 1e-20).rsqrt()


class Unpooling(WithPseudoViews):
    _points = torch.zeros(0, 3)

    def plant(self, seeds: Seeds) -> None:
        if not seeds.is_random:
            self._points = torch.tensor(seeds.at_most(_PRIOR_POINTS).measured, device=self.model.device)

    def needs_depth(self) -> bool:
        return len(self._points) > 0 and self.config.pseudo_view_weight > 0

    def losses(self, seen: ViewPass) -> Losses:
        if not self.needs_depth():
            return {}
        view = seen.drawing.splats.view
        cell = math.ceil(math.sqrt(_POINTS_PER_CELL * view.width * view.height / len(self._points)))
        cell = min(cell, view.width, view.height)
        loss = self._mismatch(seen.drawing.image, view.reduced(cell), cell)
        if between := self.pseudo_view(seen):
            coarse = between.reduced(cell)
            loss = loss + self._mismatch(self.model.project(coarse).composite(seen.background, depth=True), coarse, 1)
        return {"correlation_loss": self.config.pseudo_view_weight * loss}

    def _mismatch(self, image: Image, coarse: View, cell: int) -> Tensor:
        assert image.depth_sum is not None
        alpha, depth_sum = avg_pool2d(torch.stack([image.alpha, image.depth_sum]), cell)
        prior = inverse_depths(self._points, coarse)
        known = (prior > 0) & (alpha > 0.1)
        return 1 - correlation(alpha / depth_sum.where(known, 1), prior, known)

    def refine(self, step: int) -> None:
        params, strategy = self.model.gauss_params, self.model.strategy
        is_due = strategy.is_due(self.model.strategy_state, step)
        super().refine(step)
        room = (strategy.most_gaussians_at(step) - self.count()) // _NEIGHBOURS
        if not is_due or room <= 0 or self.count() <= _NEIGHBOURS:
            return
        means = params["means"]
        distances, neighbours = nearest(means, means, list(range(2, 2 + _NEIGHBOURS)))
        lonely = self.is_gap(distances.mean(dim=1), means).nonzero()[:, 0]
        lonely = lonely[torch.randperm(len(lonely))[:room].to(lonely.device)]
        added = {name: parameter[neighbours[lonely].flatten()] for name, parameter in params.items()}
        self.add_last(added | {"means": ((means[lonely, None] + means[neighbours[lonely]]) / 2).flatten(0, 1)})

    def state(self) -> dict[str, Any]:
        return {"prior_points": self._points}

    def restore(self, state: dict[str, Any]) -> None:
        self._points = state["prior_points"].to(self.model.device)
