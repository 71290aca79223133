"""One browser's view of the scene: where it stands, what it orbits, and the cameras that it is shown."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO as SCALE
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Photo
from splatbase.host.subject import Subject
from splatbase.viewer.shows import Colour

_IN_THE_WAY = 16  # a camera is hidden within this many of its sizes
_LEAST_TILT = math.radians(2)


@dataclass(frozen=True, eq=False)
class Marker:
    photo: Photo
    colour: Colour
    thumbnail: np.ndarray


def marker_sizes(markers: list[Marker], subject: Subject) -> np.ndarray:
    """In scene units: large enough to see, larger far from the subject, and if possible clear of the next."""
    positions = np.array([marker.photo.camera_to_world[:, 3] for marker in markers]).reshape(-1, 3)
    spacing = np.median(cKDTree(positions).query(positions, k=2)[0][:, 1]) if len(markers) > 1 else np.inf
    distances = np.maximum(np.linalg.norm(positions - subject.centre, axis=1), subject.distance)
    return np.clip(0.3 * spacing / subject.distance, 0.03, 0.045) * distances


class Visitor:
    def __init__(self, client: Any, subject: Subject, distance_ahead: Callable[[Photo], float]) -> None:
        self._client, self._subject, self._distance_ahead = client, subject, distance_ahead
        self._frustums: list[Any] = []
        self._positions, self._sizes, self.shows_cameras = np.zeros((0, 3)), np.zeros(0), True
        client.camera.on_update(lambda _: self.clear_the_way())

    def add_cameras(self, markers: list[Marker]) -> None:
        frustums, sizes = [], marker_sizes(markers, self._subject)
        for number, marker in enumerate(markers):
            camera, pose = marker.photo.camera, marker.photo.camera_to_world
            frustum = self._client.scene.add_camera_frustum(
                f"/cameras/{number}",
                2 * math.atan(camera.height / 2 / camera.fy),
                camera.width / camera.height,
                sizes[number] * SCALE,
                marker.colour,
                marker.thumbnail,
                wxyz=np.roll(Rotation.from_matrix(pose[:, :3] * [1, -1, -1]).as_quat(), 1),
                position=pose[:, 3] * SCALE,
                visible=False,
            )
            frustum.on_click(lambda _, photo=marker.photo: self.go_to(photo))
            frustums.append(frustum)
        positions = np.array([marker.photo.camera_to_world[:, 3] for marker in markers]).reshape(-1, 3)
        self._positions, self._sizes, self._frustums = positions, sizes, frustums
        self.clear_the_way()

    def distances(self) -> np.ndarray:
        """To each camera that is drawn, in scene units."""
        return np.linalg.norm(self._positions - self._client.camera.position / SCALE, axis=1)

    def clear_the_way(self) -> None:
        wanted = self.shows_cameras & (self.distances() > _IN_THE_WAY * self._sizes)
        for frustum, visible in zip(self._frustums, wanted.tolist(), strict=False):
            if frustum.visible != visible:
                frustum.visible = visible

    def go_to(self, photo: Photo) -> None:
        """Stands where the photo was taken, and orbits what it shows."""
        _, top, back, position = photo.camera_to_world.T
        distance, up = self._distance_ahead(photo), self._subject.up
        to_centre = self._subject.centre - position
        if -back @ to_centre > 0.94 * np.linalg.norm(to_centre) and 0.7 < -back @ to_centre / distance < 1.5:
            distance = float(-back @ to_centre)  # the subject's middle, not its near side
        target = position - distance * back
        if abs(back @ up) > math.cos(4 * _LEAST_TILT):  # looking straight down, only a tilt says which way is ahead
            leaning = math.copysign(1, back @ up) * (up * math.cos(_LEAST_TILT) - top * math.sin(_LEAST_TILT))
            position = target + distance * leaning
        # The photo's height fills the window, unless much of its width would then be cut.
        half_height = max(photo.camera.height, 0.7 * photo.camera.width / self._client.camera.aspect) / 2
        self._look(position, target, 2 * math.atan(half_height / photo.camera.fy))

    def go_to_overview(self) -> None:
        """Behind and above the first view, from where the subject and nearly all cameras show."""
        subject, fov = self._subject, math.radians(50)
        away = np.linalg.norm(self._positions - subject.centre, axis=1)
        usual = self._positions[away <= np.quantile(away, 0.9, method="higher")] if len(away) else self._positions
        seen = np.vstack([usual, subject.centre + np.outer([-0.5, 0.5], subject.axes @ subject.size)])
        centre = (seen.min(axis=0) + seen.max(axis=0)) / 2
        radius = np.linalg.norm(seen - centre, axis=1).max()
        direction = subject.axes @ [0.3, -0.83, 0.47]
        narrowest = min(fov / 2, math.atan(math.tan(fov / 2) * self._client.camera.aspect))
        self._look(centre + direction * radius / math.tan(narrowest), centre, fov)

    def _look(self, position: np.ndarray, target: np.ndarray, fov: float) -> None:
        camera = self._client.camera
        with self._client.atomic():
            camera.fov = fov
            camera.position = position * SCALE
            camera.look_at = target * SCALE
            camera.up_direction = self._subject.up
        self.clear_the_way()
