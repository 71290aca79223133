"""Scale, heading and level from the positions in the photos' EXIF."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags
from scipy.spatial.transform import Rotation

from splatbase.capture.decode import opened
from splatbase.capture.messages import counted, some

_EQUATOR, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3  # WGS 84
_FEWEST = 4
_TRIALS = 200
_LEAST_ERROR = 0.3  # metres; a few positions may fit better by chance
_SHORTEST_SPREAD = 3.0  # metres; neighbouring fixes share their error, so a smaller spread says nothing
_MOST_ERROR = 0.25  # of the spread
_SURE_TILT = math.radians(1.5)
_TAG = ExifTags.GPS


@dataclass(frozen=True, eq=False)
class Fit:
    """East, north and up in metres from `origin` are `metres * rotation.apply(scene) + shift`."""

    rotation: Rotation
    metres: float
    shift: np.ndarray
    origin: tuple[float, float, float] = (0, 0, 0)

    def misses(self, scene: np.ndarray, local: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.metres * self.rotation.apply(scene) + self.shift - local, axis=1)


def read_position(path: Path) -> tuple[float, float, float] | None:
    """Latitude and longitude in degrees, and the altitude in metres, or NaN if the photo has none."""
    with opened(path) as image, suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        if image.format == "PNG" and "exif" not in image.info:
            return None  # looking further would decode the whole file
        tags = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
        latitude, longitude = (
            float(np.array(tags[value], float) @ [1, 1 / 60, 1 / 3600]) * (-1 if tags[side][:1] in "SWsw" else 1)
            for value, side in ((_TAG.GPSLatitude, _TAG.GPSLatitudeRef), (_TAG.GPSLongitude, _TAG.GPSLongitudeRef))
        )
        below = tags.get(_TAG.GPSAltitudeRef) in (1, b"\x01")
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude):  # 0, 0 stands for no fix
            return latitude, longitude, float(tags.get(_TAG.GPSAltitude, math.nan)) * (-1 if below else 1)
    return None


def east_north_up(places: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """[N, 3] metres, from latitudes, longitudes and altitudes."""
    both = np.vstack([origin, places])
    (latitude, longitude), altitude = np.radians(both[:, :2].T), both[:, 2]
    ups = np.array([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])
    radius = _EQUATOR / np.sqrt(1 - _ECCENTRICITY_SQUARED * ups[2] ** 2)
    centred = (ups * (radius + altitude)).T - np.outer(radius * _ECCENTRICITY_SQUARED * ups[2], [0, 0, 1])
    east = np.array([-np.sin(longitude[0]), np.cos(longitude[0]), 0])
    return (centred[1:] - centred[0]) @ np.array([east, np.cross(ups[:, 0], east), ups[:, 0]]).T


def fit_positions(
    cameras: dict[str, np.ndarray], positions: dict[str, tuple[float, float, float]], up: np.ndarray
) -> tuple[Fit | None, str]:
    """The fit, if the positions allow one, and what to tell the user. `up` is the scene's own best guess."""
    names, unused = np.array(list(positions)), "The GPS positions are not used, as"
    if len(names) < _FEWEST:
        return None, f"{unused} it takes {_FEWEST}, and only {len(names)} of the photos have one."
    scene, places = np.array([cameras[name] for name in names]), np.array(list(positions.values()))
    has_altitude = np.isfinite(places[:, 2])
    if is_spatial := has_altitude.sum() >= max(_FEWEST, len(names) / 2):
        names, scene, places = names[has_altitude], scene[has_altitude], places[has_altitude]
    else:
        scene, places = scene - np.outer(scene @ up, up), np.column_stack([places[:, :2], np.zeros(len(names))])
    origin = np.quantile(places, 0.5, axis=0, method="lower")
    local = east_north_up(places, origin)
    kept = _consistent(scene, local)
    spreads = np.linalg.svd(local[kept] - local[kept].mean(axis=0), compute_uv=False) / math.sqrt(kept.sum())
    if spreads[0] < _SHORTEST_SPREAD:
        return None, f"{unused} they lie within a few metres of each other."
    fit = _similarity(scene[kept], local[kept])
    error = _root_mean_square(fit.misses(scene[kept], local[kept]))
    if error > _MOST_ERROR * spreads[0] or kept.sum() < _FEWEST:
        return None, f"{unused} they miss the poses by {error:,.1f} m, in a spread of {spreads[0]:,.1f} m."
    tells_level = is_spatial and max(error, _LEAST_ERROR) < _SURE_TILT * spreads[1] * math.sqrt(kept.sum())
    if not tells_level:
        fit = _similarity(scene[kept], local[kept], up)
        error = _root_mean_square(fit.misses(scene[kept], local[kept]))
    note = f"GPS: the scene is level, in metres and turned to north. {kept.sum()} of {counted(len(cameras))} fit"
    note += f" with an error of {error:.2f} m."
    if not tells_level:
        cause = "lie along a line, or are too rough," if is_spatial else "have no altitudes,"
        note += f" The positions {cause} so which way is up comes from the photos."
    if not kept.all():
        note += f" Ignored the wrong positions of {some(names[~kept].tolist())}."
    return Fit(fit.rotation, fit.metres, fit.shift, tuple(origin.tolist())), note


def _consistent(scene: np.ndarray, local: np.ndarray) -> np.ndarray:
    """[N] bool: the positions near the fit of three that has the least median error."""
    generator, rank = np.random.default_rng(0), len(scene) // 2 + 1
    triples = (generator.choice(len(scene), 3, replace=False) for _ in range(_TRIALS))
    trials = (_similarity(scene[triple], local[triple]).misses(scene, local) for triple in triples)
    misses = min(trials, key=lambda found: np.sort(found)[rank])
    return misses <= 5 * max(np.sort(misses)[rank], _LEAST_ERROR)


def _similarity(scene: np.ndarray, local: np.ndarray, up: np.ndarray | None = None) -> Fit:
    """By least squares. With `up`, that direction goes exactly to +z."""
    ours, theirs = scene - scene.mean(axis=0), local - local.mean(axis=0)
    if up is None:
        left, _, right = np.linalg.svd(theirs.T @ ours)
        rotation = Rotation.from_matrix(left * [1, 1, np.linalg.det(left @ right)] @ right)
    else:
        rotation = Rotation.align_vectors([[0, 0, 1], *theirs], [up, *ours], [np.inf, *np.ones(len(ours))])[0]
    metres = float((rotation.apply(ours) * theirs).sum() / max(np.square(ours).sum(), 1e-30))
    return Fit(rotation, metres, local.mean(axis=0) - metres * rotation.apply(scene.mean(axis=0)))


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))
