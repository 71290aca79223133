"""The values that a flag may have."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from splatbase.errors import Refusal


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
