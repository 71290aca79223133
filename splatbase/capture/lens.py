"""COLMAP's camera models, through pycolmap."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from typing import Any

import numpy as np

from splatbase.capture.capture import Lens, Pinhole


@cache
def _template(model: str | int) -> Any:
    import pycolmap

    known = {key: id_ for name, id_ in pycolmap.CameraModelId.__members__.items() for key in (name, id_.value)}
    camera = None if model in ("INVALID", -1) or model not in known else _create(known[model])
    if camera is None or not camera.is_perspective():
        raise ValueError(f"the camera model {camera.model_name if camera else model} is not supported")
    return camera


def _create(model_id: Any) -> Any:
    import pycolmap

    return pycolmap.Camera.create_from_model_id(0, model_id, 1.0, 1, 1)


def parameter_count(model: str | int) -> int:
    return len(_template(model).params)


def colmap_lens(model: str | int, width: int, height: int, parameters: Sequence[float]) -> Lens:
    """From a model's name or number and its parameters in COLMAP's order."""
    template = _template(model)
    if len(parameters) != parameter_count(model):
        raise ValueError(f"{template.model_name} takes {template.params_info}, but has {len(parameters)} values")
    focal = [float(parameters[i]) for i in template.focal_length_idxs()]
    cx, cy = (float(parameters[i]) for i in template.principal_point_idxs())
    distortion = tuple(float(parameters[i]) for i in template.extra_params_idxs())
    return checked(Lens(Pinhole(width, height, focal[0], focal[-1], cx, cy), template.model_name, distortion))


def checked(lens: Lens) -> Lens:
    pinhole = lens.pinhole
    if not np.isfinite([*astuple(pinhole), *lens.distortion]).all():
        raise ValueError("a camera parameter is not a finite number")
    if min(*pinhole.size, pinhole.fx, pinhole.fy) <= 0:
        raise ValueError("a camera's size or focal length is not positive")
    return lens


def is_ideal(lens: Lens) -> bool:
    return "FISHEYE" not in lens.model and not any(lens.distortion)


def distort(lens: Lens, rays: np.ndarray) -> np.ndarray:
    """The pixels [N, 2] that see the rays (x, y, 1), given as [N, 2] in OpenCV axes."""
    bent = _unit_camera(lens).img_from_cam(np.column_stack([rays, np.ones(len(rays))]))
    return to_pixels(lens.pinhole, bent)


def undistort(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """The inverse of `distort`; NaN for a pixel that no forward ray reaches."""
    rays = _unit_camera(lens).cam_from_img(to_rays(lens.pinhole, pixels))
    exact = np.abs(distort(lens, rays) - pixels).max(axis=1, keepdims=True) < 0.01
    return np.where(exact, rays, np.nan)


def to_rays(pinhole: Pinhole, pixels: np.ndarray) -> np.ndarray:
    return (pixels - (pinhole.cx, pinhole.cy)) / (pinhole.fx, pinhole.fy)


def to_pixels(pinhole: Pinhole, rays: np.ndarray) -> np.ndarray:
    return rays * (pinhole.fx, pinhole.fy) + (pinhole.cx, pinhole.cy)


def _unit_camera(lens: Lens) -> Any:
    """Focal length 1 and centre 0, as a model with one focal length cannot hold an unevenly resized photo."""
    camera = _create(_template(lens.model).model)
    camera.params = [1.0] * len(camera.focal_length_idxs()) + [0.0, 0.0, *lens.distortion]
    return camera
