"""The Edge-guided Splitting Strategy: on top of the usual densification, split large Gaussians that sit on edges."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from dropoutgs_ns.edges import edge_scores
from splatbase.densify import Densifier
from splatbase.render import Splats

__all__ = ["EdgeSplitting", "large_on_edges"]

EdgeViews = Callable[[], Iterable[tuple[Splats, Tensor]]]
"""Projects the current Gaussians into some training views, and gives each with its photo's edge strength."""


class EdgeSettings(Protocol):
    edge_threshold: float
    edge_min_radius: float
    edge_start: int


def large_on_edges(views: EdgeViews, settings: EdgeSettings, step: int) -> Tensor | bool:
    if step < settings.edge_start or math.isinf(settings.edge_threshold):
        return False
    scores, radii = edge_scores(views())
    return (scores >= settings.edge_threshold) & (radii >= settings.edge_min_radius)


@dataclass
class EdgeSplitting(Densifier):
    """A densifier with that rule, for a loop of one's own."""

    edge_views: EdgeViews = tuple
    edge_threshold: float = 0.001
    edge_min_radius: float = 10.0
    """In pixels, at three standard deviations."""
    edge_start: int = 0

    def __post_init__(self) -> None:
        self.split_rules = [*self.split_rules, lambda step: large_on_edges(self.edge_views, self, step)]
