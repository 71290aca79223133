"""The Edge-guided Splitting Strategy: on top of the usual densification, split large Gaussians that sit on edges."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor

from dropoutgs_ns.edges import edge_scores
from splatbase.densify import Densifier, Parameters, State
from splatbase.render import Splats


@dataclass
class EdgeSplitting(Densifier):
    edge_views: Callable[[], Iterable[tuple[Splats, Tensor]]] = tuple
    """Projects the current Gaussians into some training views, and gives each with its photo's edge strength."""
    edge_threshold: float = 0.001
    edge_min_radius: float = 10.0
    """In pixels, at three standard deviations."""
    edge_start: int = 0
    find_floaters: Callable[[Tensor], Tensor | bool] = lambda means: False
    """Tells from the means which Gaussians hang in empty space."""

    def also_prune(self, params: Parameters) -> Tensor | bool:
        return self.find_floaters(params["means"])

    def also_split(self, params: Parameters, state: State, step: int) -> Tensor:
        usual = super().also_split(params, state, step)
        if step < self.edge_start or math.isinf(self.edge_threshold):
            return usual
        scores, radii = edge_scores(self.edge_views())
        return usual | ((scores >= self.edge_threshold) & (radii >= self.edge_min_radius))
