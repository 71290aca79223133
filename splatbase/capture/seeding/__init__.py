"""Where the first Gaussians go. Only the training photos and their poses are ever looked at."""

from dataclasses import replace
from typing import Literal

from splatbase.capture.capture import Capture
from splatbase.capture.seeding.cloud import random_seeds, stereo_seeds
from splatbase.capture.seeding.seeds import Seeds
from splatbase.errors import Refusal

Seeding = Literal["auto", "stereo", "points", "random"]

_MOST_FOR_STEREO = 128  # photos; more share its pixels too thinly
_NO_POINTS = "the data set has no points that are known to come from the training photos alone"


def seed(capture: Capture, seeding: Seeding, random_count: int, random_seed: int) -> Seeds:
    reason = "as asked"
    if seeding == "auto":
        seeding, reason = _choose(capture)
    if seeding == "points":
        if capture.points is None:
            raise Refusal(f"--pipeline.datamanager.seeding is points, but {_NO_POINTS}. Choose auto, stereo or random.")
        seeds, source = Seeds.from_points(capture.points.xyz, capture.points.rgb), "from the data set's points"
    elif seeding == "stereo":
        seeds, source = stereo_seeds(capture, random_seed), "by stereo"
    else:
        seeds, source = random_seeds(capture, random_count, random_seed), "at random"
    return replace(
        seeds, is_random=seeding == "random", origin=f"Seeded {len(seeds.xyz):,} Gaussians {source}, {reason}."
    )


def _choose(capture: Capture) -> tuple[Seeding, str]:
    if capture.points is None:
        return "stereo", f"as {_NO_POINTS}"
    if len(capture.train) <= _MOST_FOR_STEREO:
        return "stereo", "which covers more than the data set's points"
    return "points", "as there are too many photos for stereo to add to those"
