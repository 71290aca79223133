"""The order in which photos are trained on."""

import random
from collections.abc import Callable


class Epochs:
    """An endless sequence of photos, made an epoch at a time. As it is indexed by the draw, it needs no saving."""

    def __init__(self, next_epoch: Callable[[], list[int]]) -> None:
        self._next_epoch = next_epoch
        self._order: list[int] = []

    @staticmethod
    def shuffled(photos: list[int], generator: random.Random) -> Epochs:
        return Epochs(lambda: generator.sample(photos, len(photos)))

    def __getitem__(self, draw: int) -> int:
        while draw >= len(self._order):
            self._order += self._next_epoch()
        return self._order[draw]
