"""The coordinates that a file is written in."""

from typing import Any

import numpy as np

from splatbase.capture.capture import Capture
from splatbase.export.similarity import Similarity
from splatbase.host.subject import Subject

_LARGE = 100  # times the subject's distance; farther out, float32 and SPZ lose detail


def upright(capture: Capture, subject: Subject, y_up: bool) -> Similarity:
    """About the subject, in metres or else the data's units. x points east, or else to its best photo's right.

    With `y_up` the axes are right, up and back, as in SPZ and three.js; without, right, down and ahead, as in PLY.
    """
    right, ahead, up = np.eye(3) if capture.place else subject.axes.T
    scale = capture.place.metres if capture.place else 1 / capture.scale
    return Similarity(subject.centre, np.array([right, up, -ahead] if y_up else [right, -up, ahead]), scale)


def as_input(capture: Capture, subject: Subject, crs: str | None) -> tuple[Similarity, dict[str, Any]]:
    """The data's own axes and units, and what to write beside the file: the offset to add, and the system's name."""
    rotation, shift = capture.transform[:, :3], capture.transform[:, 3]
    centre = (subject.centre / capture.scale - shift) @ rotation
    is_far = np.abs(centre).max() > _LARGE * subject.distance / capture.scale
    digits = int(-np.floor(np.log10(subject.distance / capture.scale)))
    offset = centre.round(max(digits, 0)) if is_far else np.zeros(3)
    facts: dict[str, Any] = {"offset": offset.tolist(), "crs": crs}
    if capture.place and capture.place.origin:
        latitude, longitude, altitude = capture.place.origin
        tangent_plane = f"+proj=ortho +lat_0={latitude:.9f} +lon_0={longitude:.9f} +datum=WGS84 +units=m"
        facts = {"offset": (offset + np.array([0, 0, altitude])).tolist(), "crs": tangent_plane}
    return Similarity(capture.scale * (rotation @ offset + shift), rotation.T, 1 / capture.scale), facts
