"""Viewpoints that no photo had. Every run looks right from its training photos, and these tell runs apart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation, Slerp

from splatbase.capture.capture import Capture, Photo
from splatbase.host.model import SplatModel
from splatbase.host.subject import distance_ahead, find_subject

_TURN, _FARTHER = 20, 1.6


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Relative to a training photo, as runs on one scene may have different scene coordinates."""

    label: str
    photo: str
    rotation: np.ndarray
    offset: np.ndarray  # in the data set's units

    def in_scene(self, capture: Capture) -> Photo:
        photo = next(photo for photo in capture.train if photo.name == self.photo)
        axes, position = photo.camera_to_world[:, :3], photo.camera_to_world[:, 3]
        pose = np.column_stack([axes @ self.rotation, position + capture.scale * axes @ self.offset])
        return replace(photo, camera_to_world=pose)


def choose_viewpoints(model: SplatModel) -> list[Viewpoint]:
    capture, subject = model.training_photos.capture, find_subject(model)
    photo, distance = subject.photo, distance_ahead(model, subject.photo)
    axes, position = photo.camera_to_world[:, :3], photo.camera_to_world[:, 3]
    target = position - distance * axes[:, 2]

    def at(label: str, rotation: np.ndarray, place: np.ndarray) -> Viewpoint:
        return Viewpoint(label, photo.name, axes.T @ rotation, axes.T @ (place - position) / capture.scale)

    def orbiting(label: str, axis: np.ndarray, degrees: float, farther: float = 1) -> Viewpoint:
        rotation = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix() @ axes
        return at(label, rotation, target + farther * distance * rotation[:, 2])

    looks_down = axes[:, 2] @ subject.up > 0.8
    return [
        *([at("between two photos", *_between(capture.train, distance))] if len(capture.train) > 1 else []),
        orbiting(f"{_TURN}° to the side of a photo", axes[:, 1] if looks_down else subject.up, _TURN),
        orbiting(f"{_TURN}° {'below' if looks_down else 'above'} it", axes[:, 0], _TURN if looks_down else -_TURN),
        orbiting(f"{_FARTHER} times as far", subject.up, 0, _FARTHER),
    ]


def _between(photos: list[Photo], distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Halfway between two neighbours that are fairly far apart."""
    poses = np.array([photo.camera_to_world for photo in photos])
    places = np.column_stack([poses[:, :, 3], distance * poses[:, :, 2], distance / 2 * poses[:, :, 1]])
    gaps, nearest = (found[:, 0] for found in cKDTree(places).query(places, k=[2]))
    first = np.argsort(gaps)[int(0.75 * len(gaps))]
    pair = poses[[first, nearest[first]]]
    return Slerp([0, 1], Rotation.from_matrix(pair[:, :, :3]))(0.5).as_matrix(), pair[:, :, 3].mean(axis=0)
