"""Roughly how long a default run takes, by a fit to the runs of docs/results.md."""

import math

from llvmlite.binding import get_host_cpu_features

from crossgrad_ns import length as crossgrad
from dropoutgs_ns import length as dropoutgs
from splatbase.capture.capture import Capture

# A run's views, and its Gaussians over the square root of the photos' pixels.
_SIZES = {"dropoutgs": (dropoutgs.default_views, 250), "crossgrad": (crossgrad.default_views, 110)}
_SECONDS_EACH = 2e-7  # of a view on one core, for each of its pixels and for each Gaussian
_WITHOUT_AVX_512 = 1.8
_STEREO_SECONDS_EACH, _MOST_STEREO_SECONDS = 1.5, 50  # for each photo, and for all
_GAIN_OF_CORES = 0.8  # an exponent


def default_run(method: str, capture: Capture, cores: int) -> tuple[int, float]:
    """The views that it renders, and its seconds on a CPU."""
    default_views, density = _SIZES[method]
    views, photos, pixels = default_views(capture), len(capture.train), capture.train_pixels
    training = views * _SECONDS_EACH * (pixels / photos + density * math.sqrt(pixels))
    training *= 1 if get_host_cpu_features().get("avx512f") else _WITHOUT_AVX_512
    return views, (training + min(_STEREO_SECONDS_EACH * photos, _MOST_STEREO_SECONDS)) / cores**_GAIN_OF_CORES


def in_words(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 2:
        return "a minute"
    return f"{minutes} minutes" if minutes < 100 else f"{round(minutes / 60)} hours"
