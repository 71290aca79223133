"""CoR-GS (Zhang et al., ECCV 2024, arXiv 2405.12110): two models, each distrusted where it differs from the other.

Both lie in the same tensors, so that one densifier and one projection serve them. `TWIN` marks the second's rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from gsplat.strategy import ops
from torch import Tensor

from splatbase.backbones.geometry import nearest
from splatbase.backbones.pseudo_views import WithPseudoViews
from splatbase.capture.seeding.seeds import Seeds
from splatbase.densify import TWIN
from splatbase.loss import photometric_loss
from splatbase.render import Gaussians, View
from splatbase.render.types import ABSENT
from splatbase.step.part import Losses
from splatbase.step.view_pass import Drawing, ViewPass

_REFINEMENTS_PER_PRUNING = 5
_OVERLAP = 2  # standard deviations, within which a neighbour is no gap away
_SPLIT_JITTER = 0.3  # lengthwise splits have no randomness of their own, and the two would stay one


class Twins(WithPseudoViews):
    _draws_twin = False

    def first_parameters(self, seeds: Seeds, most: int) -> dict[str, Tensor]:
        return super().first_parameters(seeds, most // 2)

    def _twin(self) -> Tensor | None:
        """There is none before the first step and after the last."""
        return self.model.strategy_state.get(TWIN)

    def before_step(self, step: int) -> None:
        model = self.model
        model.strategy.jitter = _SPLIT_JITTER
        if self._twin() is None:
            model.keep_at_most(self.config.max_gaussians // 2, model.optimizers)
            numbers = torch.arange(2 * self.count(), device=model.device)
            is_twin = numbers >= self.count()
            ops.duplicate(model.gauss_params, model.optimizers, model.strategy_state, is_twin[self.count() :])
            model.strategy_state[TWIN] = is_twin

    def each_member(self) -> Iterator[None]:
        try:
            for self._draws_twin in (False, True):
                yield
        finally:
            self._draws_twin = False

    def gaussians(self, view: View | None = None) -> Gaussians:
        both, twin = super().gaussians(), self._twin()
        if twin is None:
            return both
        return replace(both, opacities=both.opacities.where((twin == self._draws_twin)[:, None], ABSENT))

    def losses(self, seen: ViewPass) -> Losses:
        twin, between = self._twin(), self.pseudo_view(seen) if self._draws_twin else None
        if twin is None or between is None:
            return {}
        splats = self.model.project_to_train(between, super().gaussians())
        first, second = (splats.composite(seen.background, rows).rgb for rows in (~twin, twin))
        return {"twin_loss": photometric_loss(first, second, self.config.ssim_lambda, self.config.pseudo_view_weight)}

    def observe(self, drawing: Drawing, group: str) -> None:
        drawing.forget_absent()
        super().observe(drawing, group)

    def to_prune(self, means: Tensor) -> Tensor | bool:
        twin = self._twin()
        if twin is None or self.model.step // self.config.refine_every % _REFINEMENTS_PER_PRUNING:
            return False
        distances = torch.zeros_like(means[:, 0])
        for own in (twin, ~twin):
            distances[own] = nearest(means[own], means[~own], [1])[0][:, 0]
        sizes = self.model.gauss_params["scales"].amax(dim=1).exp()
        return self.is_gap(distances - _OVERLAP * sizes, means)

    def after_step(self, step: int) -> None:
        model = self.model
        if step == model.total_steps - 1:
            ops.remove(model.gauss_params, model.optimizers, model.strategy_state, model.strategy_state.pop(TWIN))
