"""COLMAP's camera models, through pycolmap, and the one that it lacks."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import cache
from typing import Any

import numpy as np

from splatbase.capture.capture import Lens, Pinhole

BROWN = "BROWN"
"""Of nerfstudio, Metashape and RealityCapture: k1 to k4 multiply r² to r⁸, and p1 and p2 are OpenCV's."""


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


def load_models(lenses: Iterable[Lens | None]) -> None:
    """Importing pycolmap takes over SIGTERM, so whoever handles that signal calls this first."""
    for model in {lens.model for lens in lenses if lens and not is_ideal(lens)} - {BROWN}:
        _template(model)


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
    if lens.model == BROWN:
        return to_pixels(lens.pinhole, _brown(lens.distortion, rays))
    bent = _unit_camera(lens).img_from_cam(np.column_stack([rays, np.ones(len(rays))]))
    return to_pixels(lens.pinhole, bent)


def undistort(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """The inverse of `distort`; NaN for a pixel that no forward ray reaches."""
    bent = to_rays(lens.pinhole, pixels)
    rays = _unbend_brown(lens.distortion, bent) if lens.model == BROWN else _unit_camera(lens).cam_from_img(bent)
    exact = np.abs(distort(lens, rays) - pixels).max(axis=1, keepdims=True) < 0.01
    return np.where(exact, rays, np.nan)


def to_rays(pinhole: Pinhole, pixels: np.ndarray) -> np.ndarray:
    return (pixels - (pinhole.cx, pinhole.cy)) / (pinhole.fx, pinhole.fy)


def to_pixels(pinhole: Pinhole, rays: np.ndarray) -> np.ndarray:
    return rays * (pinhole.fx, pinhole.fy) + (pinhole.cx, pinhole.cy)


def _brown(coefficients: Sequence[float], rays: np.ndarray) -> np.ndarray:
    k1, k2, k3, k4, p1, p2 = coefficients
    squared, tangential = np.square(rays).sum(axis=1, keepdims=True), np.array([p2, p1])
    radial = np.polyval([k4, k3, k2, k1, 1], squared)
    return rays * (radial + 2 * rays @ tangential[:, None]) + squared * tangential


@np.errstate(all="ignore")  # rays that diverge are found out by the caller
def _unbend_brown(coefficients: Sequence[float], bent: np.ndarray) -> np.ndarray:
    """Newton's method, with the steeper of the slopes along and across the radius."""
    k1, k2, k3, k4, _, _ = coefficients
    rays = bent.copy()
    for _ in range(100):
        squared = np.square(rays).sum(axis=1, keepdims=True)
        slopes = [np.polyval(terms, squared) for terms in ([9 * k4, 7 * k3, 5 * k2, 3 * k1, 1], [k4, k3, k2, k1, 1])]
        rays -= (_brown(coefficients, rays) - bent) / np.maximum(*slopes)
    return rays


def _unit_camera(lens: Lens) -> Any:
    """Focal length 1 and centre 0, as a model with one focal length cannot hold an unevenly resized photo."""
    camera = _create(_template(lens.model).model)
    camera.params = [1.0] * len(camera.focal_length_idxs()) + [0.0, 0.0, *lens.distortion]
    return camera
