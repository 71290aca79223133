"""Where the first Gaussians go. Only the training photos and their poses are ever looked at."""

from dataclasses import replace
from typing import Literal

import numpy as np

from splatbase.capture.capture import Capture
from splatbase.capture.seeding.cloud import random_seeds, stereo_seeds
from splatbase.capture.seeding.seeds import Seeds
from splatbase.errors import Refusal

Seeding = Literal["auto", "stereo", "points", "random"]

# With more photos than this, their own points are dense enough, and stereo would take long.
MOST_PHOTOS_FOR_STEREO = 64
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
        seeds, source = stereo_seeds(capture), "by stereo"
    else:
        seeds, source = random_seeds(capture, random_count, np.random.default_rng(random_seed)), "at random"
    return replace(seeds, origin=f"Seeded {len(seeds.xyz):,} Gaussians {source}, {reason}.")


def _choose(capture: Capture) -> tuple[Seeding, str]:
    if capture.points is None:
        return "stereo", f"as {_NO_POINTS}"
    if len(capture.train) <= MOST_PHOTOS_FOR_STEREO:
        return "stereo", "which is denser than the data set's points"
    return "points", f"as there are more than {MOST_PHOTOS_FOR_STEREO} photos"
