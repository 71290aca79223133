"""Flags whose value depends on the run, on other flags, or on the release that stored them."""

import math
from collections.abc import Mapping
from copy import copy
from dataclasses import FrozenInstanceError, dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Optional, Self

STOCK_STEPS = 30_000
_USUAL_PIXELS = 190_000

# A field that is None on the command line until `fill_unset` gives it a value, which is all that a run ever sees.
if TYPE_CHECKING:
    type Filled[Value] = Value
else:
    Filled = Optional
UNSET: Any = None


def photo_scale(pixels: int, photos: int) -> float:
    """The photos' size over that of 500×380, in which defaults in pixels are stated."""
    return math.sqrt(pixels / photos / _USUAL_PIXELS)


@dataclass(frozen=True)
class Run:
    """What defaults may depend on."""

    steps: int
    photos: int
    pixels: int
    """Of all training photos together."""
    scene_depth: float
    """The typical distance from a training camera to what it sees, in scene units."""
    groups: int = 1

    def share(self, fraction: float) -> int:
        """That part of the run, and at least one step."""
        return max(round(fraction * self.steps), 1)

    def slowing(self, steps: int) -> float:
        """A factor for learning rates that suit a run of `steps`: a longer run gains from shorter steps."""
        return min(math.sqrt(steps / self.steps), 1)

    @property
    def photo_scale(self) -> float:
        return photo_scale(self.pixels, self.photos)


class Stored:
    """A config that runs keep in their config.yml."""

    added_later: ClassVar[dict[str, Any]] = {}
    """Of the class's own fields that some stored runs lack, the values that those runs were trained with."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for kind in type(self).__mro__:
            vars(self).update(vars(kind).get("added_later", {}))
        vars(self).update(state)

    def frozen(self) -> Self:
        """A copy that cannot be changed."""
        settled = copy(self)
        vars(settled)["_is_frozen"] = True
        return settled

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_frozen" in vars(self):
            raise FrozenInstanceError(f"{name} is settled once a run is set up")
        super().__setattr__(name, value)


class Idle(NamedTuple):
    """Why a flag would change nothing."""

    reason: str
    switch: str | None = None
    """The field that has turned its feature off."""


def idle(condition: bool, reason: str, *fields: str) -> dict[str, Idle]:
    return dict.fromkeys(fields, Idle(reason)) if condition else {}


def switched_off(config: Any, switch: str, is_off: bool, *fields: str) -> dict[str, Idle]:
    reason = f"{switch.replace('_', '-')} is {attrgetter(switch)(config)}"
    return dict.fromkeys(fields, Idle(reason, switch)) if is_off else {}


def fill_unset(config: Any, defaults: Mapping[str, Any]) -> None:
    """tyro does not say which flags were typed, so a field whose default depends on the run starts as None."""
    for name, value in defaults.items():
        if getattr(config, name) is None:
            setattr(config, name, value)
