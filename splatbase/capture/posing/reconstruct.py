"""Structure from motion, with settings that suit a handful of photos and give the same poses every time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pycolmap

from splatbase.capture.posing.pairs import pairs_to_match
from splatbase.capture.progress import announce

FEW_PHOTOS = 12
SEED = 0
USUAL_FOCAL = 0.85  # of the longer side, as in phones and drones; the guess for photos without EXIF
FOCAL_DRIFT = 1.4
WORSE_FIT = 1.25


def reconstruct(photos: Path, names: list[str], workspace: Path) -> Path | None:
    """The folder of the largest model, or None if no two photos fit together."""
    database = workspace / "database.db"
    few = len(names) <= FEW_PHOTOS
    with _quiet():
        announce(f"Posing {len(names)} photos: finding features")
        _extract(database, photos, names, few)
        announce(f"Posing {len(names)} photos: matching")
        _match(database, names, workspace / "pairs.txt")
        announce(f"Posing {len(names)} photos: placing the cameras")
        model = _map(database, photos, workspace / "free", _mapping_options(few))
        if few and (model is None or _focal_ran_away(model, database)):
            options = _mapping_options(few)
            options.ba_refine_focal_length = options.mapper.abs_pose_refine_focal_length = False
            model = _better(model, _map(database, photos, workspace / "fixed", options))
    if model is None:
        return None
    model.write_binary(workspace)
    return workspace


def _map(
    database: Path, photos: Path, output: Path, options: pycolmap.IncrementalPipelineOptions
) -> pycolmap.Reconstruction | None:
    models = pycolmap.incremental_mapping(database, photos, output, options)
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def _focal_ran_away(model: pycolmap.Reconstruction, database: Path) -> bool:
    """A few cameras that aim at one spot fit about as well at any focal length."""
    with pycolmap.Database.open(database) as opened:
        ratios = [camera.focal_length / opened.read_camera(id_).focal_length for id_, camera in model.cameras.items()]
    return any(max(ratio, 1 / ratio) > FOCAL_DRIFT for ratio in ratios)


def _better(
    free: pycolmap.Reconstruction | None, fixed: pycolmap.Reconstruction | None
) -> pycolmap.Reconstruction | None:
    """The model with the guessed focal length, unless the photos speak against it."""
    if free is None or fixed is None:
        return fixed if free is None else free
    fits = fixed.compute_mean_reprojection_error() <= WORSE_FIT * free.compute_mean_reprojection_error()
    return fixed if fits and fixed.num_reg_images() >= free.num_reg_images() else free


@contextmanager
def _quiet() -> Iterator[None]:
    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, pycolmap.logging.FATAL.value
    try:
        yield
    finally:
        pycolmap.logging.minloglevel = level


def _extract(database: Path, photos: Path, names: list[str], few: bool) -> None:
    # A few photos cannot tell distortion from the shape of the scene.
    reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_PINHOLE" if few else "SIMPLE_RADIAL")
    reader.default_focal_length_factor = USUAL_FOCAL
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features = 8192 if few else 4096
    if few:
        options.sift.peak_threshold /= 3
    pycolmap.Database.open(database).close()
    # Importing first numbers the photos in order, not as their threads finish.
    pycolmap.import_images(database, photos, pycolmap.CameraMode.PER_FOLDER, sorted(names), reader)
    pycolmap.extract_features(
        database, photos, sorted(names), pycolmap.CameraMode.PER_FOLDER, reader, options, pycolmap.Device.cpu
    )


def _match(database: Path, names: list[str], pair_list: Path) -> None:
    with pycolmap.Database.open(database) as opened:
        ids = {image.name: image.image_id for image in opened.read_all_images()}
        pairs = pairs_to_match(len(names), lambda i: opened.read_descriptors(ids[names[i]]).data)
    pair_list.write_text("".join(f"{names[i]} {names[j]}\n" for i, j in pairs))
    verification = pycolmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = SEED
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(),
        pycolmap.ImportedPairingOptions(match_list_path=pair_list),
        verification,
        pycolmap.Device.cpu,
    )


def _mapping_options(few: bool) -> pycolmap.IncrementalPipelineOptions:
    # Threads would sum in a different order each time.
    options = pycolmap.IncrementalPipelineOptions(num_threads=1, random_seed=SEED, min_model_size=2)
    if few:
        options.triangulation.ignore_two_view_tracks = False
        options.mapper.init_min_tri_angle = 4.0
        options.mapper.abs_pose_min_num_inliers = 15
    else:
        options.ba_global_frames_ratio = options.ba_global_points_ratio = 1.4
        options.ba_global_max_refinements = 2
    return options
