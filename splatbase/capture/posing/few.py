"""Posing a few photos, which may be far apart."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pycolmap

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.decode import read_photo
from splatbase.capture.posing.adjustment import uncertainties
from splatbase.capture.posing.cameras import Cameras, Fit
from splatbase.capture.posing.features import extract, read_features
from splatbase.capture.posing.growth import canvas
from splatbase.capture.posing.model import Model
from splatbase.capture.posing.outcome import Fault, Outcome, fewest_to_place
from splatbase.capture.posing.overlaps import Overlaps, find_overlaps
from splatbase.capture.posing.parallax import SWAY
from splatbase.capture.posing.placing import place
from splatbase.capture.posing.proposals import Pair, rate_pair
from splatbase.capture.posing.scene import MIN_FOUND, Scene
from splatbase.capture.progress import announce, in_threads

SIDE = 800
MOST_FEATURES = 6000
# Standard deviations, before the photos have their say.
FOCAL_LEEWAY, EXIF_FOCAL_LEEWAY = 0.4, 0.07  # of the logarithm
CENTRE_LEEWAY = 0.008  # of each side
DISTORTION_LEEWAY = 0.03
SLIGHT_DISTORTION = 2.0  # pixels at the corner
MAX_UNCERTAINTY = 1.2  # degrees


def pose_few(photos: Path, names: list[str], workspace: Path) -> Outcome:
    announce(f"Posing {len(names)} photos: finding features that survive a change of viewpoint")
    sift = pycolmap.SiftExtractionOptions(
        estimate_affine_shape=True, max_num_features=MOST_FEATURES, max_num_orientations=1
    )
    sift.peak_threshold /= 3
    numbers = extract(workspace / "database.db", photos, names, sift)
    with pycolmap.Database.open(workspace / "database.db") as database:
        features = [read_features(database, number, MOST_FEATURES) for number in numbers]
        guesses = [database.read_camera(database.read_image(number).camera_id) for number in numbers]
    announce(f"Posing {len(names)} photos: matching")
    pictures = [read_photo(photos / name, apply_exif=False) for name in names]
    overlaps = find_overlaps(in_threads(canvas, pictures, "Preparing photos"), features)
    announce(f"Posing {len(names)} photos: placing and checking the cameras")
    return solve(_unplaced(guesses), overlaps, pictures)


def solve(cameras: Cameras, overlaps: Overlaps, pictures: list[np.ndarray]) -> Outcome:
    count = len(pictures)
    pairs = [rate_pair(cameras, overlaps.tracks, *pair) for pair in combinations(range(count), 2)]
    scene, faults = place(Scene(cameras, overlaps, overlaps.tracks), pairs)
    shared = np.zeros((count, count), int)
    for pair in pairs:
        shared[pair.photos] = shared[pair.photos[::-1]] = pair.matches
    while len(scene.cameras.photos) >= fewest_to_place(count):
        scene = _without_slight_distortion(scene.polished(), pictures)
        model = _model(scene.fit, pictures)
        if not (failed := model.faults() or _least_certain(scene)):
            return model.outcome(faults, shared)
        faults |= failed
        scene = scene.posed(scene.cameras.without(*failed))
    return Outcome(_faults_of_all(pairs, faults, shared))


def _unplaced(guesses: list[pycolmap.Camera]) -> Cameras:
    _, firsts, lens_of = np.unique([guess.camera_id for guess in guesses], return_index=True, return_inverse=True)
    expected, leeway = [], []
    for guess in (guesses[first] for first in firsts):
        focal_leeway = EXIF_FOCAL_LEEWAY if guess.has_prior_focal_length else FOCAL_LEEWAY
        expected.append([np.log(guess.focal_length), guess.width / 2, guess.height / 2, 0])
        leeway.append([focal_leeway, CENTRE_LEEWAY * guess.width, CENTRE_LEEWAY * guess.height, DISTORTION_LEEWAY])
    count, lenses = len(guesses), np.array(expected)
    rotations = np.tile(np.eye(3), (count, 1, 1))
    return Cameras(np.zeros(count, bool), rotations, np.zeros((count, 3)), lens_of, lenses, lenses, np.array(leeway))


def _without_slight_distortion(scene: Scene, pictures: list[np.ndarray]) -> Scene:
    """Undistorting would blur and crop the photos for no gain."""
    cameras = scene.cameras
    corners = np.array([np.linalg.norm(picture.shape[:2]) / 2 for picture in pictures])
    shifts = np.abs(cameras.lenses[cameras.lens_of, 3]) * corners**3 / cameras.focals**2
    slight = cameras.lens_of[shifts < SLIGHT_DISTORTION]
    held, lenses = cameras.leeway.copy(), cameras.lenses.copy()
    held[slight, 3], lenses[slight, 3] = 1e-6, 0
    adjusted = scene.posed(replace(cameras, lenses=lenses, leeway=held)).polished().cameras
    adjusted.lenses[slight, 3] = 0
    return scene.posed(replace(adjusted, leeway=cameras.leeway))


def _least_certain(scene: Scene) -> dict[int, Fault]:
    degrees = uncertainties(scene.sample_fit())
    worst = scene.cameras.photos[np.square(degrees).sum(axis=1).argmax()]
    return {} if degrees.max() < MAX_UNCERTAINTY else {worst: Fault.UNCERTAIN}


def _faults_of_all(pairs: list[Pair], faults: dict[int, Fault], shared: np.ndarray) -> dict[int, Fault]:
    """When too few photos hold together. What stopped the last of them stopped all that overlap."""
    strong = [pair for pair in pairs if pair.matches >= max(MIN_FOUND, shared.max() / 4)]
    causes = [fault for fault in (Fault.ONE_SPOT, Fault.IMPLAUSIBLE, Fault.UNCERTAIN) if fault in faults.values()]
    still = strong and all(pair.parallax < SWAY for pair in strong)
    cause = Fault.ONE_SPOT if still else causes[0] if causes else Fault.UNCONFIRMED
    return {photo: cause if row.max() >= MIN_FOUND else Fault.UNMATCHED for photo, row in enumerate(shared)}


def _model(fit: Fit, pictures: list[np.ndarray]) -> Model:
    cameras, tracks = fit.cameras, fit.tracks
    _, firsts, point = np.unique(tracks.point, return_index=True, return_inverse=True)
    sources, (columns, rows) = tracks.source[firsts], tracks.anchor[firsts].astype(int).T
    rgb, lenses = np.zeros((len(firsts), 3), np.uint8), {}
    for photo in cameras.photos:
        own = sources == photo
        rgb[own] = pictures[photo][rows[own], columns[own]]
        (height, width, _), focal = pictures[photo].shape, float(cameras.focals[photo])
        _, cx, cy, k = cameras.lenses[cameras.lens_of[photo]].tolist()
        pinhole = Pinhole(width, height, focal, focal, cx, cy)
        lenses[photo] = Lens(pinhole, "SIMPLE_DIVISION", (k,)) if k else Lens(pinhole)
    return Model(
        dict(zip(cameras.photos, cameras.poses(), strict=True)),
        lenses,
        fit.points()[firsts],
        rgb,
        np.concatenate([np.arange(len(firsts)), point]),
        np.concatenate([sources, tracks.target]),
        float(fit.errors.sum() / max(1, len(tracks))),
    )
