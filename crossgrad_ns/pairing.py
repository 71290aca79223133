"""Which photos each step trains on."""

import random
from collections.abc import Callable, Sequence
from typing import Literal

from splatbase.epochs import Epochs

Pairing = Literal["balanced", "random", "active", "single"]

_CANDIDATES = 4


class Pairs:
    """`balanced` draws a near and a far photo, and `random` any two. `active` gives a photo the partner, of a few
    drawn, whose last loss differs most from its own. Each stream goes through all its photos before it repeats one.
    """

    def __init__(self, pairing: Pairing, far: Sequence[bool], generator: Callable[[str], random.Random]) -> None:
        self._pairing = pairing
        everything = list(range(len(far)))
        sides = [[index for index in everything if far[index] == side] for side in (False, True)]
        if pairing != "balanced" or not all(sides):
            sides = [everything, everything]
        self._first, self._second = (
            Epochs.shuffled(side, generator(name)) for side, name in zip(sides, ("first", "second"), strict=True)
        )

    def at(self, step: int, last_losses: Sequence[float] = ()) -> list[int]:
        first = self._first[step]
        if self._pairing == "balanced":
            return [first, self._second[step]]
        if self._pairing == "random":
            return [self._first[2 * step], self._first[2 * step + 1]]
        candidates = (self._second[_CANDIDATES * step + draw] for draw in range(_CANDIDATES))
        return [
            first,
            max(candidates, key=lambda other: (abs(last_losses[other] - last_losses[first]), other != first)),
        ]
