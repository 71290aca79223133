"""What a model's photos are of: where it lies, how large it is, and where to look at it from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from splatbase.capture.capture import Photo
from splatbase.capture.level import up_of
from splatbase.capture.seeding import neighbours
from splatbase.capture.seeding.frames import Frame
from splatbase.host.photos import cameras_of

if TYPE_CHECKING:
    from splatbase.host.model import SplatModel

_PHOTOS, _SIDE = 12, 48


@dataclass(frozen=True, eq=False)
class Subject:
    up: np.ndarray
    photo: Photo
    """The training photo that shows it best."""
    distance: float
    """From a typical camera."""
    centre: np.ndarray  # of a box round it
    axes: np.ndarray  # [3, 3]: the box's, as columns; the last is up
    size: np.ndarray


def up_in(model: SplatModel) -> np.ndarray:
    sky, solid = model.sky(), model.opacities[:, 0] >= model.opacities.median()
    return up_of(
        model.training_photos.capture, model.means.detach()[solid if sky is None else solid & ~sky].cpu().numpy()
    )


def find_subject(model: SplatModel) -> Subject:
    """It is what the middles of the photos show, without what lies far behind."""
    photos, up = model.training_photos.photos, up_in(model)
    sample = neighbours.spread_out(photos, _PHOTOS)
    distances, points = zip(*(_middle(model, photo) for photo in sample), strict=True)
    distance, xyz = float(np.median(distances)), np.concatenate(points)
    photo = _best_photo(photos, np.median(xyz, axis=0), up, distance)
    right = photo.camera_to_world[:, 0] - (photo.camera_to_world[:, 0] @ up) * up
    right = right / np.linalg.norm(right) if np.linalg.norm(right) > 0.1 else np.linalg.svd(up[None])[2][1]
    axes = np.column_stack([right, np.cross(up, right), up])
    low, high = np.quantile(xyz @ axes, [0.03, 0.97], axis=0)
    size = 1.2 * (high - low)
    return Subject(up, photo, distance, axes @ (low + high) / 2, axes, np.maximum(size, 0.3 * size.max()))


def distance_ahead(model: SplatModel, photo: Photo) -> float:
    """How far away the middle of a photo lies."""
    return _middle(model, photo)[0]


@torch.no_grad()
def _middle(model: SplatModel, photo: Photo) -> tuple[float, np.ndarray]:
    """That distance, and the points that the photo shows about there."""
    frame = Frame.of(photo, _SIDE)
    small = cameras_of([Photo(photo.name, photo.camera_to_world, frame.camera)])
    outputs = model.render(model.view_of(small), model.means.new_zeros(3))
    depth, alpha = (outputs[key][..., 0].cpu().numpy() for key in ("depth", "accumulation"))
    (width, height), (x, y) = frame.camera.size, frame.grid
    off_centre = np.maximum(np.abs(2 * (x + 0.5) / width - 1), np.abs(2 * (y + 0.5) / height - 1))
    drawn = alpha > 0.5 * np.quantile(alpha, 0.9)
    if not drawn.any():
        distance = float((model.means - model.means.new_tensor(frame.position)).norm(dim=1).median())
        return distance, frame.unproject_map(np.full_like(depth, distance)).reshape(-1, 3)
    central = drawn & (off_centre <= max(0.35, np.quantile(off_centre[drawn], 0.1)))
    distance = float(np.quantile(depth[central], 0.4))
    about = drawn & (off_centre < 0.75) & (depth < 1.4 * distance)
    return distance, frame.unproject_map(depth)[about | central & (depth <= distance)]


def _best_photo(photos: list[Photo], centre: np.ndarray, up: np.ndarray, distance: float) -> Photo:
    """One that looks at the centre from a typical distance, is not rolled, and stands among the others."""
    rights, _, backs, positions = np.array([photo.camera_to_world for photo in photos]).transpose(2, 0, 1)
    away = np.maximum(np.linalg.norm(positions - centre, axis=1), 1e-9)
    aim = np.arccos(((positions - centre) * backs).sum(axis=1).clip(-away, away) / away)
    upside_down = (np.cross(backs, rights) @ up < -0.02) * 1.0
    roll = np.abs(rights @ up) / np.maximum(np.linalg.norm(np.cross(backs, up), axis=1), 0.05) + upside_down
    aside = np.linalg.norm(positions - np.median(positions, axis=0), axis=1) / distance
    return photos[int(np.argmin(aim + 2 * roll + 0.5 * np.abs(np.log(away / distance)) + 0.2 * aside))]
