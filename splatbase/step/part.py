"""A feature of a recipe. A model calls each of these on each of its parts, in their order."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from splatbase.capture.seeding.seeds import Seeds
from splatbase.densify import Optimizers
from splatbase.render import Gaussians, View
from splatbase.step.view_pass import Drawing, ViewPass
from splatbase.viewer.shows import Show

if TYPE_CHECKING:
    from splatbase.host.model import SplatModel

Losses = dict[str, Tensor]


class Part:
    """Does nothing; a feature overrides what it needs."""

    def __init__(self, model: SplatModel) -> None:
        self.model = model
        self.config = model.config

    def plant(self, seeds: Seeds) -> None:
        """A new run starts from these."""

    def before_step(self, step: int) -> None: ...

    def needs_depth(self) -> bool:
        return False

    def draw(self, gaussians: Gaussians, view: View, background: Tensor, depth: bool, absgrad: bool) -> Drawing | None:
        """In place of the plain drawing. The first part to give one wins."""
        return None

    def correct(self, seen: ViewPass) -> Tensor:
        """The colours to compare with the photo."""
        return seen.rgb

    def losses(self, seen: ViewPass) -> Losses:
        return {}

    def to_split(self, step: int) -> Tensor | bool:
        """In a densification: [N] bool, whatever their gradient."""
        return False

    def to_prune(self, means: Tensor) -> Tensor | bool:
        """In a densification: [N] bool, whatever their opacity and size."""
        return False

    def after_step(self, step: int) -> None:
        """After Adam and densification, without gradients."""

    def withdraw(self, optimizers: Optimizers) -> None:
        """Removes any Gaussians that it added and that training must not touch."""

    def sky(self) -> Tensor | None:
        """[N] bool: the Gaussians that count as background."""
        return None

    def shows(self) -> list[Show]:
        """For the viewer."""
        return []

    def state(self) -> dict[str, Any]:
        """For the checkpoint, under keys of its own."""
        return {}

    def restore(self, state: dict[str, Any]) -> None: ...
