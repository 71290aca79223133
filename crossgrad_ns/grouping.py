"""Telling near cameras from far ones. Every rule is fitted on the training photos, and then applied to all."""

import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np

from splatbase.capture.capture import Capture
from splatbase.capture.level import up_of
from splatbase.capture.seeding.seeds import Seeds
from splatbase.errors import Refusal

Rule = Literal["auto", "radial", "altitude", "footprint", "names"]

NEAR_COLOUR = (255, 150, 40)
FAR_COLOUR = (60, 160, 255)

_SMALLEST_GROUP = 3
_SMALLEST_SHARE = 0.05
_STRAY_SHARE = 0.01  # so many photos may lie within a gap
_NARROWEST_GAP = math.log(1.4)


@dataclass(frozen=True)
class Grouping:
    far: np.ndarray  # bool, for the training photos and then the held-out ones
    distances: np.ndarray  # from each camera to what it sees
    has_gap: bool
    description: str

    def by_name(self, capture: Capture) -> dict[str, str]:
        photos = capture.train + capture.held_out
        return {photo.name: "far" if far else "near" for photo, far in zip(photos, self.far, strict=True)}


def natural_gap(values: np.ndarray) -> float | None:
    """The middle of the widest gap between these logarithms, if it is wide and leaves enough on each side."""
    ordered, count = np.sort(values), len(values)
    smallest, strays = max(_SMALLEST_GROUP, math.ceil(_SMALLEST_SHARE * count)), int(_STRAY_SHARE * count)
    lower = np.arange(smallest - 1, count - smallest - strays)
    widths = ordered[lower + 1 + strays] - ordered[lower]
    if not len(widths) or widths.max() < _NARROWEST_GAP:
        return None
    return float(ordered[lower[widths.argmax()]] + widths.max() / 2)


def group_photos(capture: Capture, seeds: Seeds, rule: Rule, far_pattern: str = "*aerial*") -> Grouping:
    photos, trained = capture.train + capture.held_out, slice(len(capture.train))
    positions = np.array([photo.camera_to_world[:, 3] for photo in photos])
    radial = np.linalg.norm(positions - np.median(seeds.measured, axis=0), axis=1)
    seen = seeds.depths_seen(photos)
    distances = np.maximum(np.where(np.isfinite(seen), seen, radial), 1e-9)

    def grouping(far: np.ndarray, has_gap: bool, how: str) -> Grouping:
        sizes = [int(side.sum()) for side in (~far[trained], far[trained])]
        text = f"Grouped {how}: {sizes[0]} near and {sizes[1]} far training photos"
        if min(sizes):
            ratio = np.median(distances[trained][far[trained]]) / np.median(distances[trained][~far[trained]])
            text += f", the far ones {ratio:.1f}× as distant"
        return Grouping(far, distances, has_gap, text + ".")

    def cut(values: np.ndarray, measure: str) -> Grouping:
        gap = natural_gap(values[trained])
        if gap is not None:
            return grouping(values > gap, True, f"at the gap in {measure}")
        if np.ptp(np.quantile(values[trained], [0.25, 0.75])) < _NARROWEST_GAP:
            text = f"One group of {len(capture.train)} training photos, as most have a similar {measure}."
            return Grouping(np.zeros(len(photos), bool), distances, False, text)
        return grouping(values > np.median(values[trained]), False, f"at the median {measure}, as there is no gap")

    if rule == "radial":
        return grouping(radial > np.median(radial[trained]), False, "at the median distance from the scene's centre")
    if rule == "names":
        far = np.array([fnmatchcase(photo.name, far_pattern) for photo in photos])
        if far[trained].all() or not far[trained].any():
            raise Refusal(
                f"--pipeline.datamanager.far-pattern {far_pattern!r} matches {'every' if far[0] else 'no'} training "
                f"photo. It must match the far ones only, whose paths look like {photos[0].name!r}."
            )
        return grouping(far, True, f"by the pattern {far_pattern!r}")

    by_footprint = cut(np.log(distances / [photo.camera.fx for photo in photos]), "footprint")
    up = up_of(capture, seeds.measured)
    heights = positions @ up - np.quantile(seeds.measured @ up, 0.1)
    # The floor keeps small differences near the ground from counting as a gap.
    by_altitude = cut(np.log(np.maximum(heights, 0) + 0.25 * np.quantile(distances[trained], 0.1)), "altitude")
    if rule == "altitude" or (rule == "auto" and by_altitude.has_gap and not by_footprint.has_gap):
        return by_altitude
    return by_footprint
