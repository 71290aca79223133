"""Posing many photos with COLMAP's incremental mapper, set to give the same poses every time."""

from pathlib import Path

import numpy as np
import pycolmap

from splatbase.capture.lens import colmap_lens
from splatbase.capture.posing.features import extract
from splatbase.capture.posing.matching import mutual_matches
from splatbase.capture.posing.model import Model
from splatbase.capture.posing.outcome import Fault, Outcome, fewest_to_place
from splatbase.capture.posing.pairs import pairs_to_match
from splatbase.capture.posing.two_views import TwoViews, all_from_one_spot, contradicted, read_two_views
from splatbase.capture.progress import announce

SIDE = 1600
MOST_FEATURES = 4096
MAX_RATIO = 0.8
SEED = 0


def pose_many(photos: Path, names: list[str], workspace: Path) -> Outcome:
    database = workspace / "database.db"
    announce(f"Posing {len(names)} photos: finding features")
    numbers = extract(database, photos, names, pycolmap.SiftExtractionOptions(max_num_features=MOST_FEATURES))
    announce(f"Posing {len(names)} photos: matching")
    views = _match(database, names, numbers)
    if all_from_one_spot(views):
        return Outcome(dict.fromkeys(range(len(names)), Fault.ONE_SPOT))
    announce(f"Posing {len(names)} photos: placing and checking the cameras")
    # Threads would sum in a different order each time.
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=SEED, min_model_size=2)
    options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.4
    options.ba_global_max_refinements = 2
    found = pycolmap.incremental_mapping(database, photos, workspace / "models", options)
    largest = max(found.values(), key=lambda model: model.num_reg_images(), default=pycolmap.Reconstruction())
    return _checked(largest, numbers, views)


def _match(path: Path, names: list[str], numbers: list[int]) -> list[TwoViews]:
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):

        def descriptors(photo: int) -> np.ndarray:
            return database.read_descriptors(numbers[photo]).data

        pairs = pairs_to_match(len(names), descriptors)
        for first, second in pairs:
            matches = mutual_matches(descriptors(first), descriptors(second), MAX_RATIO)
            database.write_matches(numbers[first], numbers[second], matches.astype(np.uint32))
    pair_list = path.with_name("pairs.txt")
    pair_list.write_text("".join(f"{names[first]} {names[second]}\n" for first, second in pairs))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = SEED
    pycolmap.verify_matches(path, pair_list, verification)
    with pycolmap.Database.open(path) as database:
        return read_two_views(database, numbers, pairs)


def _checked(found: pycolmap.Reconstruction, numbers: list[int], views: list[TwoViews]) -> Outcome:
    """Leaves out photos until all that remain pass."""
    faults: dict[int, Fault] = {}
    shared = np.zeros((len(numbers), len(numbers)), int)
    for view in views:
        shared[view.photos] = shared[view.photos[::-1]] = view.matches
    while found.num_reg_images() >= fewest_to_place(len(numbers)):
        model = _model(found, numbers)
        if not (failed := model.faults() or dict.fromkeys(contradicted(model, views), Fault.AMBIGUOUS)):
            return model.outcome(faults, shared)
        faults |= failed
        for photo in failed:
            found.deregister_frame(found.image(numbers[photo]).frame_id)
    return Outcome({photo: faults.get(photo, Fault.UNMATCHED) for photo in range(len(numbers))})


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
