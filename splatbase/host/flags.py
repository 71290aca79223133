"""Checking flags, and filling in those that depend on the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

from splatbase.errors import Refusal

STOCK_STEPS = 30_000
_USUAL_PIXELS = 190_000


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


class Range(NamedTuple):
    low: float = 0
    high: float = math.inf
    high_included: bool = False

    def admits(self, value: float) -> bool:
        return self.low <= value < self.high or (self.high_included and value == self.high)

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:g}" + ("" if self.high_included else " and finite")
        return f"at least {self.low:g} and {'at most' if self.high_included else 'below'} {self.high:,.10g}"


FRACTION = Range(0, 1, high_included=True)
FROM_ONE = Range(1)
FROM_ZERO = Range()
THRESHOLD = Range(high_included=True)  # may be inf


def check_ranges(config: Any, prefix: str, ranges: Mapping[str, Range]) -> None:
    for name, allowed in ranges.items():
        value = getattr(config, name)
        if value is not None and not allowed.admits(value):
            raise Refusal(f"--{prefix}{name} is {value}, but must be {allowed}.".replace("_", "-"))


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
