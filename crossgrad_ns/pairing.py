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

    def __init__(
        self,
        pairing: Pairing,
        far: Sequence[bool],
        generator: Callable[[str], random.Random],
        minority_share: float | None = 0.5,
    ) -> None:
        """A `minority_share` of None lies midway between the smaller group's share of the photos and a half."""
        self._pairing = pairing
        everything = list(range(len(far)))
        sides = [[index for index in everything if far[index] == side] for side in (False, True)]
        if pairing != "balanced" or not all(sides):
            sides = [everything, everything]
        sizes = [len(side) for side in sides]
        if minority_share is None:
            minority_share = (min(sizes) / sum(sizes) + 0.5) / 2
        self._is_minority_first = sizes[0] < sizes[1]
        self._mixed_share = 2 * minority_share if sizes[0] != sizes[1] else 1
        self._first, self._second = (
            Epochs.shuffled(side, generator(name)) for side, name in zip(sides, ("first", "second"), strict=True)
        )

    def at(self, step: int, last_losses: Sequence[float] = ()) -> list[int]:
        if self._pairing == "balanced":
            return self._balanced(step)
        if self._pairing == "random":
            return [self._first[2 * step], self._first[2 * step + 1]]
        first = self._first[step]
        candidates = (self._second[_CANDIDATES * step + draw] for draw in range(_CANDIDATES))
        return [
            first,
            max(candidates, key=lambda other: (abs(last_losses[other] - last_losses[first]), other != first)),
        ]

    def _balanced(self, step: int) -> list[int]:
        """Some steps, spread evenly, have a second photo of the majority in the minority's place."""
        order = -1 if self._is_minority_first else 1
        majority, minority = (self._first, self._second)[::order]
        mixed_before = int(step * self._mixed_share)
        is_mixed, taken = int((step + 1) * self._mixed_share) > mixed_before, 2 * step - mixed_before
        return [majority[taken], minority[mixed_before] if is_mixed else majority[taken + 1]][::order]
