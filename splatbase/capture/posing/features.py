"""SIFT features, found by COLMAP and kept in its database."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap

from splatbase.capture.progress import tracked

_BATCH = 24  # photos
USUAL_FOCAL = 0.85  # of the longer side, as in phones and drones; the guess for photos without EXIF


@dataclass(frozen=True, eq=False)
class Features:
    rows: np.ndarray  # [N], in the database
    frames: np.ndarray  # [N, 2, 3]: from a feature's own coordinates to pixels
    descriptors: np.ndarray  # [N, 128] uint8


def extract(database: Path, photos: Path, names: list[str], sift: pycolmap.SiftExtractionOptions) -> list[int]:
    """Returns the photos' numbers in the database."""
    reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL", default_focal_length_factor=USUAL_FOCAL)
    options = pycolmap.FeatureExtractionOptions(sift=sift)
    pycolmap.Database.open(database).close()
    # Importing first numbers the photos in order, not as their threads finish.
    pycolmap.import_images(database, photos, pycolmap.CameraMode.PER_FOLDER, sorted(names), reader)
    batches = [sorted(names)[start : start + _BATCH] for start in range(0, len(names), _BATCH)]
    for batch in tracked(batches, "Finding features", len(batches)):
        pycolmap.extract_features(
            database, photos, batch, pycolmap.CameraMode.PER_FOLDER, reader, options, pycolmap.Device.cpu
        )
    with pycolmap.Database.open(database) as opened:
        numbers = {image.name: image.image_id for image in opened.read_all_images()}
    return [numbers[name] for name in names]


def read_features(database: pycolmap.Database, number: int, most: int) -> Features:
    """A photo's largest features. COLMAP's own limit lets whole octaves through."""
    frames = database.read_keypoints(number).reshape(-1, 6)[:, [2, 3, 0, 4, 5, 1]].reshape(-1, 2, 3).astype(float)
    areas = frames[:, 0, 0] * frames[:, 1, 1] - frames[:, 0, 1] * frames[:, 1, 0]
    rows = np.argsort(-areas, kind="stable")[:most]
    return Features(rows, frames[rows], database.read_descriptors(number).data[rows])
