"""3DGS's densification rules, as gsplat's `DefaultStrategy` has them, without its traps.

Statistics are gathered without making the host wait for a GPU. Opacity is not reset at step 0, the number of Gaussians
is capped, and pruning never removes them all. `lengthwise` replaces the rules for splitting and duplicating.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from gsplat.strategy import DefaultStrategy, ops
from torch import Tensor

from splatbase.render import Image, Splats
from splatbase.spatial import morton_order
from splatbase.splitting import split_lengthwise

Parameters = MutableMapping[str, torch.nn.Parameter] | torch.nn.ParameterDict
Optimizers = dict[str, torch.optim.Optimizer]
State = dict[str, Any]
TWIN = "twin"
"""The key of a mark on each Gaussian, which its offspring inherit."""


@dataclass
class Densifier(DefaultStrategy):
    """Call `observe` after each backward pass and `refine` after each optimizer step. `reset_every=0` never resets."""

    max_gaussians: int = 5_000_000
    lengthwise: bool = False
    """Whether every Gaussian that grows is split along its longest axis, whatever its size."""
    jitter: float = 0.0
    """The standard deviation, in its own, by which such a split moves each half at random."""
    keeps_spatial_order: bool = False
    """Whether each densification ends with `sort_spatially`."""
    split_rules: Sequence[Callable[[int], Tensor | bool]] = ()
    """Each tells from the step which Gaussians to split whatever their gradient."""
    prune_rules: Sequence[Callable[[Tensor], Tensor | bool]] = ()
    """Each tells from the means which Gaussians to remove whatever their opacity and size."""

    def initialize_state(self, scene_scale: float = 1.0) -> State:
        return {"scene_scale": scene_scale}

    @torch.no_grad()
    def observe(self, state: State, splats: Splats, image: Image, group: str = "") -> None:
        """`group` is that of the view's photo, for densifiers that tell groups apart."""
        self.accumulate(state, splats, image, splats.radii > 0)

    def accumulate(self, state: State, splats: Splats, image: Image, weight: Tensor, suffix: str = "") -> None:
        """Adds a view to the weighted mean gradient that `suffix` names."""
        gradient, view = image.screen_gradient.value, splats.view
        assert gradient is not None, "observe after the backward pass"
        length = torch.hypot(gradient[:, 0] * (view.width / 2), gradient[:, 1] * (view.height / 2))
        for key in ("grad2d" + suffix, "count" + suffix, "radii"):
            if key not in state:
                state[key] = torch.zeros_like(length)
        state["grad2d" + suffix].addcmul_(length.nan_to_num_(0, 0, 0), weight)
        state["count" + suffix].add_(weight)
        state["radii"].clamp_(min=splats.radii / max(view.width, view.height))

    def refines_at(self, step: int) -> bool:
        settling = 0 < self.reset_every <= step and step % self.reset_every < self.pause_refine_after_reset
        return self.refine_start_iter < step < self.refine_stop_iter and step % self.refine_every == 0 and not settling

    def is_due(self, state: State, step: int) -> bool:
        return self.refines_at(step) and "radii" in state

    @torch.no_grad()
    def refine(self, params: Parameters, optimizers: Optimizers, state: State, step: int) -> None:
        if self.is_due(state, step):
            self._grow(params, optimizers, state, step)
            self._prune(params, optimizers, state, step)
            clear_statistics(state)
            if self.keeps_spatial_order:
                sort_spatially(params, optimizers, state)
        if 0 < self.reset_every <= step < self.refine_stop_iter and step % self.reset_every == 0:
            ops.reset_opa(params, optimizers, state, value=2 * self.prune_opa)

    def step_post_backward(
        self, params: Parameters, optimizers: Optimizers, state: State, step: int, info: Any, packed: bool = False
    ) -> None:
        """`observe` and `refine` for a loop round gsplat's `rasterization`, which gives `info`."""
        for key in ("grad2d", "count", "radii"):
            state.setdefault(key, params["means"].new_zeros(len(params["means"])))
        self._update_state(params, state, info, packed)
        self.refine(params, optimizers, state, step)

    def mean_gradient(self, state: State, suffix: str = "") -> Tensor:
        return state["grad2d" + suffix] / state["count" + suffix].clamp_min(1e-12)

    def most_gaussians_at(self, step: int) -> int:
        return self.max_gaussians

    def forced(self, state: State, step: int) -> Tensor:
        """The Gaussians to split whatever their gradient."""
        forced = (state["radii"] > self.grow_scale2d) & (step < self.refine_scale2d_stop_iter)
        for rule in self.split_rules:
            forced |= rule(step)
        return forced

    def _grow(self, params: Parameters, optimizers: Optimizers, state: State, step: int) -> None:
        gradient, forced = self.mean_gradient(state), self.forced(state, step)
        chosen = (gradient > self.grow_grad2d) | forced
        room = max(self.most_gaussians_at(step) - len(chosen), 0)
        if int(chosen.sum()) > room:
            best = gradient.masked_fill(~chosen, -1).topk(room).indices
            chosen = torch.zeros_like(chosen).index_fill_(0, best, True)
        if self.lengthwise:
            split_lengthwise(params, optimizers, state, chosen, self.jitter)
            return
        splitting = chosen & (forced | (_largest_scale(params) > self.grow_scale3d * state["scene_scale"]))
        copying = chosen & ~splitting
        if copies := int(copying.sum()):
            ops.duplicate(params, optimizers, state, copying)
        if splitting.any():
            ops.split(params, optimizers, state, torch.cat([splitting, splitting.new_zeros(copies)]))

    def _prune(self, params: Parameters, optimizers: Optimizers, state: State, step: int) -> None:
        pruned = params["opacities"].flatten().sigmoid() < self.prune_opa
        if step > self.reset_every:
            pruned |= _largest_scale(params) > self.prune_scale3d * state["scene_scale"]
            pruned |= (state["radii"] > self.prune_scale2d) & (step < self.refine_scale2d_stop_iter)
        self.prune(params, optimizers, state, pruned)

    def prune(self, params: Parameters, optimizers: Optimizers, state: State, pruned: Tensor) -> None:
        """Removes those, and the ones that the rules name."""
        for rule in self.prune_rules:
            pruned |= rule(params["means"])
        # If all would go, the thresholds are at fault, and training may yet raise what is there.
        if pruned.any() and not pruned.all():
            ops.remove(params, optimizers, state, pruned)


@contextmanager
def undone_on_failure(params: Parameters, optimizers: Optimizers, state: State) -> Iterator[None]:
    """Growing and pruning replace one tensor after another, so an error midway would leave them of unequal length."""
    before = {name: (p, dict(optimizers[name].state.get(p, {}))) for name, p in params.items()}
    statistics = dict(state)
    try:
        yield
    except BaseException:
        for name, (parameter, moments) in before.items():
            params[name] = parameter
            optimizers[name].param_groups[0]["params"] = [parameter]
            optimizers[name].state = defaultdict(dict, {parameter: moments})
        state.clear()
        state.update(statistics)
        raise


def statistics_in(state: State) -> list[str]:
    """The keys of what `observe` has gathered since the last densification."""
    return [key for key, value in state.items() if isinstance(value, Tensor) and key != TWIN]


def clear_statistics(state: State) -> None:
    for key in statistics_in(state):
        del state[key]


@torch.no_grad()
def remove_least(params: Parameters, optimizers: Optimizers, state: State, worth: Tensor, count: int) -> None:
    least = worth.topk(count, largest=False).indices
    ops.remove(params, optimizers, state, torch.zeros_like(worth, dtype=torch.bool).index_fill_(0, least, True))


@torch.no_grad()
def append(params: Parameters, optimizers: Optimizers, state: State, added: dict[str, Tensor]) -> None:
    """Adds Gaussians, with optimizer moments of 0."""
    count, wanted = len(params["means"]), len(added["means"])
    while (lacking := count + wanted - len(params["means"])) > 0:
        ops.duplicate(
            params, optimizers, state, torch.arange(len(params["means"]), device=params["means"].device) < lacking
        )
    for name, values in added.items():
        params[name][count:] = values.to(params[name].device)


@torch.no_grad()
def sort_spatially(params: Parameters, optimizers: Optimizers, state: State) -> None:
    """So that what a view or a tile shows lies together in memory."""
    order = morton_order(params["means"])
    ops._update_param_with_optimizer(
        lambda _, values: torch.nn.Parameter(values.index_select(0, order), values.requires_grad),
        lambda _, moment: moment.index_select(0, order),
        params,
        optimizers,
    )
    state.update({key: marks[order] for key, marks in state.items() if isinstance(marks, Tensor)})


def _largest_scale(params: Parameters) -> Tensor:
    return params["scales"].amax(dim=-1).exp()
