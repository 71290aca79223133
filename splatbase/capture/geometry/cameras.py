"""Checking a data set's poses against matches between its photos. Only training photos serve as witnesses."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from splatbase.capture.capture import Photo
from splatbase.capture.geometry.conventions import CONVENTIONS, Convention
from splatbase.capture.geometry.matches import Matches, find_matches
from splatbase.capture.listing import Listing
from splatbase.capture.messages import counted, flag, some
from splatbase.errors import Refusal

_ALL_PAIRS_UP_TO = 8
_MOST_CHECKED = 48
# Each an angle, or so many pixels if that is more.
_FITS, _RUINS, _CONTRADICTS = (math.radians(0.5), 1.5), (math.radians(1.2), 2.5), (math.radians(2.5), 5)
_ISOLATED = 5  # times the radius of the other cameras
_LOOKING_AWAY = 3  # times the size of the scene
_SPECK = 0.03  # of the photo's width


@dataclass(frozen=True, eq=False)
class Verdict:
    """The photos that may be used, with their poses mended if need be."""

    train: list[Photo]
    held_out: list[Photo]
    matches: Matches
    """Between training photos whose poses fit."""


def check_cameras(listing: Listing, train: list[Photo], held_out: list[Photo]) -> Verdict:
    photos, count = train + held_out, len(train)
    poses = np.array([photo.camera_to_world for photo in photos])
    matches = find_matches(listing.root, photos, _pairs(poses, count))
    in_training = matches.pairs.max(axis=1) < count
    usual = in_training & (_isolation(poses[:, :, 3], count)[matches.pairs] <= _ISOLATED).all(axis=1)
    if (convention := _convention(matches.of(usual), poses)) is not CONVENTIONS[0]:
        poses = convention.read(poses)
        listing.notes.append(f"The poses in {listing.source} fit the photos only as {convention}, and are read so.")
    errors = matches.errors(poses)
    astray = _astray(matches, poses, errors, count) | _lost(matches, poses, errors, photos, count)
    remaining = in_training & ~np.isin(matches.pairs, list(astray)).any(axis=1)
    _check_overall(listing, matches.of(remaining), errors[remaining])
    if astray:
        listing.notes.append(
            f"Left out {counted(len(astray))} whose camera is astray, as its pose does not fit the other photos: "
            f"{some([photos[index].name for index in sorted(astray)])}."
        )
    fitting = remaining & (errors < _tolerance(matches, _FITS))
    kept = [index for index in range(len(photos)) if index not in astray]
    mended = [replace(photos[index], camera_to_world=poses[index]) for index in kept]
    matches, count = matches.of(fitting), int(np.searchsorted(kept, count))
    return Verdict(mended[:count], mended[count:], replace(matches, pairs=np.searchsorted(kept, matches.pairs)))


def _tolerance(matches: Matches, limits: tuple[float, float]) -> np.ndarray:
    return np.maximum(limits[0], limits[1] * matches.pixel)


def _isolation(positions: np.ndarray, count: int) -> np.ndarray:
    """Each camera's distance from the training cameras' middle, over the radius that holds nine tenths of them."""
    distances = np.linalg.norm(positions - np.median(positions[:count], axis=0), axis=1)
    usual = np.quantile(distances[:count], 0.9, method="lower")
    return distances / usual if count > 2 and usual > 0 else np.zeros(len(positions))


def _pairs(poses: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Each checked photo with its neighbours by name and by position, as either may be meaningless."""
    positions, everyone = poses[:, :, 3], np.arange(len(poses))
    isolation = _isolation(positions, count)
    isolated = [index for index in np.argsort(-isolation)[:8] if isolation[index] > _ISOLATED]
    if count <= _ALL_PAIRS_UP_TO:
        pairs = set(combinations(range(count), 2))
    else:
        # Of many photos, runs of four are checked, so that each one's features serve several pairs.
        starts = np.linspace(0, count - 4, _MOST_CHECKED // 4).round().astype(int)
        sample = everyone[:count] if count <= _MOST_CHECKED else np.unique(starts[:, None] + np.arange(4))
        nearest = sample[cKDTree(positions[sample]).query(positions[sample], k=[2, 3])[1]]
        pairs = {(index, other) for index, others in zip(sample, nearest, strict=True) for other in others}
        pairs |= {(index, index + step) for index in sample for step in (1, 2) if index + step in sample}
    witnesses = sorted({index for pair in pairs for index in pair})
    pairs |= {(index, other) for index in isolated for other in witnesses}
    return sorted({(int(min(pair)), int(max(pair))) for pair in pairs if pair[0] != pair[1]})


def _convention(matches: Matches, poses: np.ndarray) -> Convention:
    def share_fitting(convention: Convention) -> float:
        return float(np.mean(matches.errors(convention.read(poses)) < _tolerance(matches, _FITS)))

    if len(matches.pairs) < 2 or (as_written := share_fitting(CONVENTIONS[0])) > 0.7:
        return CONVENTIONS[0]
    best = max(CONVENTIONS, key=share_fitting)
    return best if share_fitting(best) > max(as_written + 0.3, 0.7) else CONVENTIONS[0]


def _check_overall(listing: Listing, matches: Matches, errors: np.ndarray) -> None:
    if len(errors) < 3 or np.mean(errors < _tolerance(matches, _FITS)) >= 0.5:
        return
    miss = f"miss what the photos share by about {math.degrees(np.median(errors)):.1f}°"
    if np.mean(errors > _tolerance(matches, _RUINS)) > 1 / 3:
        raise Refusal(
            f"The cameras in {listing.source} do not fit the photos: they {miss}. The poses may belong to other "
            "photos, or the focal length to another size. Pose the photos again, or give --data a folder with the "
            f"photos alone. {flag('check_geometry')} False trains all the same."
        )
    listing.notes.append(
        f"The cameras {miss}, which will blur the splat. Pose the photos again, or try "
        "--pipeline.model.camera-optimizer.mode SO3xR3."
    )


def _astray(matches: Matches, poses: np.ndarray, errors: np.ndarray, count: int) -> set[int]:
    """The photos that no other supports, and that are contradicted by photos which fit a third."""
    isolated, wrong = _isolation(poses[:, :, 3], count) > _ISOLATED, errors > _tolerance(matches, _CONTRADICTS)
    distances = np.median(np.abs(matches.triangulated(poses)[0]), axis=2)
    sound = _sound(matches, errors, isolated, count)
    astray = set()
    for photo in {*matches.pairs[wrong].ravel(), *np.flatnonzero(isolated)}:
        own = (matches.pairs == photo).any(axis=1)
        support = against = 0
        for pair in np.flatnonzero(own):
            side = int(matches.pairs[pair, 0] == photo)
            usual = distances[(matches.pairs == matches.pairs[pair, side]) & (sound & ~own)[:, None]]
            # A camera that has slid along its baseline still fits the pair, but puts the scene at another distance.
            slid = isolated[photo] and len(usual) > 0 and distances[pair, side] > 4 * usual.max()
            support += not (wrong[pair] or slid)
            against += (wrong[pair] or slid) and len(usual) > 0
        if not support and against >= (1 if isolated[photo] else 2):
            astray.add(int(photo))
    return astray


def _sound(matches: Matches, errors: np.ndarray, isolated: np.ndarray, count: int) -> np.ndarray:
    fits = errors < _tolerance(matches, _FITS)
    return fits & ~isolated[matches.pairs].any(axis=1) & (matches.pairs.max(axis=1) < count)


def _lost(matches: Matches, poses: np.ndarray, errors: np.ndarray, photos: list[Photo], count: int) -> set[int]:
    """The photos that match no other, and stand alone where they cannot see the scene."""
    positions = poses[:, :, 3]
    isolation, towards = _isolation(positions, count), np.median(positions[:count], axis=0) - positions
    seen = matches.triangulated(poses)[0][_sound(matches, errors, isolation > _ISOLATED, count)]
    lost = set()
    for index in set(np.flatnonzero(isolation > _ISOLATED).tolist()).difference(matches.pairs.ravel()):
        distance, camera = np.linalg.norm(towards[index]), photos[index].camera
        radius = distance / isolation[index]
        size = max(radius, np.median(np.abs(seen)) if len(seen) else 5 * radius)
        half_view = math.atan2(math.hypot(*camera.size) / 2, camera.fx) + size / distance
        looks_away = -poses[index, :, 2] @ towards[index] < distance * math.cos(half_view)
        alone = (np.linalg.norm(positions - positions[index], axis=1) < distance / 2).sum() == 1
        is_speck = size / distance * camera.fx < _SPECK * camera.width
        if alone and distance > _LOOKING_AWAY * size and (looks_away or is_speck):
            lost.add(index)
    return lost
