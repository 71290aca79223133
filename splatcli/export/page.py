"""A page with the splat inside, drawn by Spark."""

import base64
from typing import Any

import jinja2
import numpy as np
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Photo
from splatbase.capture.seeding import neighbours
from splatbase.export.similarity import Similarity
from splatbase.host.model import SplatModel
from splatbase.host.subject import Subject, distance_ahead
from splatcli.export.libraries import import_map

_VIEWS = 5


def page_of(spz: bytes, title: str, model: SplatModel, subject: Subject, frame: Similarity) -> bytes:
    """`frame` is that of the SPZ."""
    spread = [
        photo for photo in neighbours.spread_out(model.training_photos.photos, _VIEWS) if photo is not subject.photo
    ]
    settings = {
        "views": [
            view_from(photo, distance_ahead(model, photo), frame) for photo in [subject.photo, *spread[: _VIEWS - 1]]
        ],
        "background": model.scoring_background.tolist(),
        "antialiased": model.config.rasterize_mode == "antialiased",
        "near": model.config.near_plane * frame.scale,
    }
    environment = jinja2.Environment(loader=jinja2.PackageLoader("splatcli.export"), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title, import_map=import_map(), settings=settings, splat=base64.b64encode(spz).decode()
    )
    return page.encode(errors="replace")


def view_from(photo: Photo, distance: float, frame: Similarity) -> dict[str, Any]:
    """The camera of a photo, which orbits what lies `distance` ahead."""
    pose, camera = frame.of_pose(photo.camera_to_world), photo.camera
    return {
        "position": pose[:, 3].tolist(),
        "quaternion": Rotation.from_matrix(pose[:, :3]).as_quat().tolist(),
        "distance": distance * frame.scale,
        "tangents": np.divide(camera.size, (2 * camera.fx, 2 * camera.fy)).tolist(),
        "focal": camera.fy,
    }
