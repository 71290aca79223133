"""Posing many photos with COLMAP's mappers, set to give the same poses every time."""

import shutil
from functools import lru_cache
from pathlib import Path

import numpy as np
import pycolmap

from splatbase.capture.lens import colmap_lens
from splatbase.capture.posing.features import extract, read_features
from splatbase.capture.posing.matching import mutual_matches
from splatbase.capture.posing.model import Model
from splatbase.capture.posing.outcome import Fault, Outcome, fewest_to_place
from splatbase.capture.posing.pairs import pairs_to_match
from splatbase.capture.posing.two_views import (
    TOLERANCE,
    TwoViews,
    all_from_one_spot,
    contradicted,
    explained_matches,
    read_two_views,
)
from splatbase.capture.progress import announce, tracked

SIDE = 1600
MOST_FEATURES, MOST_MATCHED = 4096, 5000
MAX_RATIO = 0.82
MOST_TRIALS = 1500
SOFTNESS = 0.3  # pixels
CLEAR_GAIN = 0.98
FIRM_LINK = 100
NO_REPEATS = 0.975  # of the matches explained
GLOBAL_ABOVE = 60  # photos
ENOUGH_PLACED = 0.95
TRACKS_EACH = 200
SEED = 0


def pose_many(photos: Path, names: list[str], workspace: Path) -> tuple[Outcome, bool]:
    """Also whether the outcome is beyond doubt."""
    database = workspace / "database.db"
    announce(f"Posing {len(names)} photos: finding features")
    numbers = extract(database, photos, names, pycolmap.SiftExtractionOptions(max_num_features=MOST_FEATURES))
    announce(f"Posing {len(names)} photos: matching")
    views = _match(database, names, numbers)
    if all_from_one_spot(views):
        return Outcome(dict.fromkeys(range(len(names)), Fault.ONE_SPOT)), True
    announce(f"Posing {len(names)} photos: placing and checking the cameras")
    outcomes = []
    for is_global in (True, False) if len(names) > GLOBAL_ABOVE else (False,):
        mapper = _map_globally if is_global else _map_incrementally
        found = mapper(database, photos, workspace / "models")
        largest = max(found.values(), key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())
        outcomes.append(_checked(_polished(largest) if found else largest, numbers, views))
        if len(outcomes[-1][0].poses) >= ENOUGH_PLACED * len(names):
            break
    return max(outcomes, key=lambda outcome: len(outcome[0].poses))


def _map_incrementally(database: Path, *paths: Path) -> dict[int, pycolmap.Reconstruction]:
    # Threads would sum in a different order each time.
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=SEED, min_model_size=2)
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.4
    options.ba_global_max_refinements = 2
    return pycolmap.incremental_mapping(database, *paths, options)


def _map_globally(database: Path, *paths: Path) -> dict[int, pycolmap.Reconstruction]:
    """All rotations at once, and then all positions (GLOMAP). It needs the focal lengths first."""
    database = shutil.copyfile(database, database.with_name("calibrated.db"))
    pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(random_seed=SEED))
    options = pycolmap.GlobalPipelineOptions(num_threads=1, random_seed=SEED, multiple_models=False)
    mapper = options.mapper
    mapper.track_required_tracks_per_view, mapper.ba_num_iterations = TRACKS_EACH, 2
    solver = mapper.bundle_adjustment.ceres.solver_options
    solver.num_threads, solver.max_num_iterations, solver.function_tolerance = 1, 20, 1e-3
    return pycolmap.global_mapping(database, *paths, options)


def _match(path: Path, names: list[str], numbers: list[int]) -> list[TwoViews]:
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        features = lru_cache(maxsize=32)(lambda photo: read_features(database, numbers[photo], MOST_MATCHED))
        pairs = pairs_to_match(len(names), lambda photo: features(photo).descriptors)
        for first, second in tracked(pairs, "Matching", len(pairs)):
            ours, theirs = features(first), features(second)
            matches = mutual_matches(ours.descriptors, theirs.descriptors, MAX_RATIO)
            rows = np.column_stack([ours.rows[matches[:, 0]], theirs.rows[matches[:, 1]]])
            database.write_matches(numbers[first], numbers[second], rows.astype(np.uint32))
    pair_list = path.with_name("pairs.txt")
    pair_list.write_text("".join(f"{names[first]} {names[second]}\n" for first, second in pairs))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed, verification.ransac.max_num_trials = SEED, MOST_TRIALS
    pycolmap.verify_matches(path, pair_list, verification)
    with pycolmap.Database.open(path) as database:
        return read_two_views(database, numbers, pairs)


def _polished(found: pycolmap.Reconstruction) -> pycolmap.Reconstruction:
    """Adjusted to the points that three photos see, with the principal points freed if that clearly fits better."""
    centred = _adjusted(found, min_track_length=3)
    free = _adjusted(centred, min_track_length=3, refine_principal_point=True)
    held = dict.fromkeys(["refine_rig_from_world", "refine_focal_length", "refine_extra_params"], False)
    centred, free = (_adjusted(one, **held) for one in (centred, free))
    clearly = free.compute_mean_reprojection_error() < CLEAR_GAIN * centred.compute_mean_reprojection_error()
    return free if clearly else centred


def _adjusted(found: pycolmap.Reconstruction, **settings: int) -> pycolmap.Reconstruction:
    options = pycolmap.BundleAdjustmentOptions(print_summary=False, **settings)
    options.ceres.loss_function_type, options.ceres.loss_function_scale = pycolmap.LossFunctionType.CAUCHY, SOFTNESS
    solver = options.ceres.solver_options
    solver.num_threads, solver.max_num_iterations, solver.function_tolerance = 1, 30, 1e-4
    adjusted = pycolmap.Reconstruction(found)
    config = pycolmap.BundleAdjustmentConfig()
    for number in sorted(adjusted.reg_image_ids()):
        config.add_image(number)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    # `pycolmap.bundle_adjustment` would switch COLMAP's log back on.
    pycolmap.create_default_bundle_adjuster(options, config, adjusted).solve()
    pycolmap.ObservationManager(adjusted).filter_all_points3D(TOLERANCE, 0.0)
    adjusted.update_point_3d_errors()
    return adjusted


def _checked(found: pycolmap.Reconstruction, numbers: list[int], views: list[TwoViews]) -> tuple[Outcome, bool]:
    """Leaves out photos until all that remain pass."""
    faults: dict[int, Fault] = {}
    shared = np.zeros((len(numbers), len(numbers)), int)
    for view in views:
        shared[view.photos] = shared[view.photos[::-1]] = view.matches
    while found.num_reg_images() >= fewest_to_place(len(numbers)):
        model = _model(found, numbers)
        explained = explained_matches(model, views, len(numbers))
        if not (failed := model.faults() or dict.fromkeys(contradicted(explained, shared, model), Fault.AMBIGUOUS)):
            outcome = model.outcome(faults, shared)
            # Where a pattern repeats, which unexplained matches betray, a thin link may join the wrong things.
            thick = outcome.weakest is not None and outcome.weakest.points >= FIRM_LINK
            return outcome, not outcome.faults and (thick or explained.sum() > NO_REPEATS * shared.sum())
        faults |= failed
        for photo in failed:
            found.deregister_frame(found.image(numbers[photo]).frame_id)
    return Outcome({photo: faults.get(photo, Fault.UNMATCHED) for photo in range(len(numbers))}), False


def _model(found: pycolmap.Reconstruction, numbers: list[int]) -> Model:
    photo_of = {number: photo for photo, number in enumerate(numbers)}
    images = {
        photo_of[number]: found.image(number) for number in sorted(found.reg_image_ids(), key=photo_of.__getitem__)
    }
    cameras = {photo: image.camera for photo, image in images.items()}
    points = [point for _, point in sorted(found.points3D.items())]
    sightings = [(i, photo_of[seen.image_id]) for i, point in enumerate(points) for seen in point.track.elements]
    seen_point, seen_by = np.array(sightings, int).reshape(-1, 2).T
    return Model(
        {photo: image.cam_from_world().inverse().matrix() for photo, image in images.items()},
        {photo: colmap_lens(one.model_name, one.width, one.height, one.params) for photo, one in cameras.items()},
        np.array([point.xyz for point in points]).reshape(-1, 3),
        np.array([point.color for point in points], np.uint8).reshape(-1, 3),
        seen_point,
        seen_by,
        found.compute_mean_reprojection_error(),
    )
