"""Settling contradictions between depth maps: two photos can agree by chance, but then others see through them."""

from dataclasses import replace

import cv2
import numpy as np

from splatbase.capture.progress import in_threads
from splatbase.capture.seeding.depth_map import DepthMap, without_specks

ENOUGH_WITNESSES = 4
"""With fewer other photos, a false match is seldom outvoted."""
_SPECK = 12


def without_outvoted(maps: list[DepthMap], witnesses: list[list[int]]) -> list[DepthMap]:
    """Where one map has a surface and another sees past it, the one that fewer maps confirm loses its trust."""

    def count(index: int) -> np.ndarray:
        votes = np.zeros(maps[index].trusted.shape, np.int8)
        for other in witnesses[index]:
            seen = maps[index].seen_by(maps[other])
            votes += seen.agrees & seen.read(maps[other].trusted)
        return votes

    def contest(index: int) -> list[tuple[int, np.ndarray]]:
        """Flat indices of the pixels that lose, by their map."""
        losers = []
        for other in witnesses[index]:
            seen = maps[index].seen_by(cautious[other])
            contested = np.flatnonzero(maps[index].trusted & seen.sees_past & seen.read(cautious[other].trusted))
            theirs = seen.pixels.take(contested)
            lead = votes[index].take(contested) - votes[other].take(theirs)
            losers += [(index, contested[lead <= 0]), (other, theirs[lead > 0])]
        return losers

    votes, cautious = in_threads(count, range(len(maps)), "Counting votes"), [_thickened(found) for found in maps]
    trusted = [found.trusted.copy() for found in maps]
    for losers in in_threads(contest, range(len(maps)), "Comparing"):
        for index, pixels in losers:
            trusted[index].put(pixels, False)
    return [replace(found, trusted=without_specks(kept, _SPECK)) for found, kept in zip(maps, trusted, strict=True)]


def _thickened(found: DepthMap) -> DepthMap:
    """Outlines are known only to a pixel, so each pixel takes the nearest depth about it."""
    return replace(found, planes=cv2.dilate(found.planes, None))
