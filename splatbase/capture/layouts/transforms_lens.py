"""A frame's camera in transforms.json, as nerfstudio, instant-ngp and Blender scripts write it."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.decode import stored_size
from splatbase.capture.lens import BROWN, checked

PERSPECTIVE_MODELS = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
FISHEYE_MODELS = ("OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE")
FOCAL_KEYS = ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov")
COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")


def with_shared(frame: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """A frame's own values over those of the file. Its own angle of view also overrides a shared focal length."""
    if "camera_angle_x" in frame or "x_fov" in frame:
        shared = {key: value for key, value in shared.items() if key not in FOCAL_KEYS}
    return shared | frame


def states_size(fields: Mapping[str, Any]) -> bool:
    return "w" in fields and "h" in fields


def frame_lens(fields: Mapping[str, Any], photo: Path) -> Lens:
    model = str(fields.get("camera_model", "OPENCV")).strip().upper()
    if model not in PERSPECTIVE_MODELS + FISHEYE_MODELS:
        raise ValueError(f"the camera model {model!r} is not supported")
    pinhole = _pinhole(fields, photo)
    if model == "FULL_OPENCV" or (model == "OPENCV" and any(_numbers(fields, ("k5", "k6")))):  # k4 to k6 divide
        return checked(Lens(pinhole, "FULL_OPENCV", _numbers(fields, ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"))))
    coefficients = fields.get("distortion_params") or _numbers(fields, COEFFICIENTS)
    return nerfstudio_lens(pinhole, coefficients, fisheye=model in FISHEYE_MODELS or fields.get("is_fisheye") is True)


def nerfstudio_lens(pinhole: Pinhole, coefficients: Sequence[float], fisheye: bool) -> Lens:
    """From nerfstudio's six distortion coefficients."""
    if len(coefficients) != len(COEFFICIENTS):
        raise ValueError(f"distortion_params must be the six numbers {', '.join(COEFFICIENTS)}")
    k1, k2, k3, k4, p1, p2 = map(float, coefficients)
    if fisheye:
        return checked(Lens(pinhole, "OPENCV_FISHEYE", (k1, k2, k3, k4)))
    if k4:
        return checked(Lens(pinhole, BROWN, (k1, k2, k3, k4, p1, p2)))
    return checked(Lens(pinhole, "FULL_OPENCV", (k1, k2, p1, p2, k3, 0.0, 0.0, 0.0)))


def _number(fields: Mapping[str, Any], key: str, default: float = 0.0) -> float:
    value = fields.get(key, default)
    try:
        if math.isfinite(float(value)) and not isinstance(value, bool):
            return float(value)
    except TypeError, ValueError:
        pass
    raise ValueError(f"{key} is {value!r}, not a finite number")


def _numbers(fields: Mapping[str, Any], keys: Sequence[str]) -> tuple[float, ...]:
    return tuple(_number(fields, key) for key in keys)


def _pinhole(fields: Mapping[str, Any], photo: Path) -> Pinhole:
    sized = states_size(fields)
    width, height = map(round, _numbers(fields, ("w", "h"))) if sized else stored_size(photo)
    fx, fy = _focal(fields, "x", width), _focal(fields, "y", height)
    if fx is None:
        raise ValueError("it has no focal length (fl_x, camera_angle_x or x_fov)")
    cx, cy = _number(fields, "cx", width / 2), _number(fields, "cy", height / 2)
    if not sized and max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.2:
        raise ValueError(
            f"cx and cy do not suit a photo of {width}×{height}, and no w and h say what size they are for"
        )
    return Pinhole(width, height, fx, fx if fy is None else fy, cx, cy)


def _focal(fields: Mapping[str, Any], axis: str, side: int) -> float | None:
    if f"fl_{axis}" in fields:
        return _number(fields, f"fl_{axis}")
    for key, half_turn in ((f"camera_angle_{axis}", math.pi), (f"{axis}_fov", 180)):
        if key in fields:
            angle = _number(fields, key)
            if not 0 < angle < half_turn:
                raise ValueError(f"{key} is {angle}, not an angle between 0 and {half_turn:.4g}")
            return side / 2 / math.tan(angle / half_turn * math.pi / 2)
    return None
