import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from splatbase.capture.pixels import load_pixels
from splatbase.capture.posing.pairs import pairs_to_match
from splatbase.capture.record import fingerprint
from tests.capture import folders as f

MATRIX = np.array([[270, 0, 159.5], [0, 270, 119.5], [0, 0, 1]])
POSITIONS = np.array([[-0.6, 0.1, 0], [0, -0.2, 0.2], [0.6, 0.1, 0], [0.2, 0.4, -0.1]])
TURNS = Rotation.from_rotvec([[0, 0.1, 0], [0.05, 0, 0.05], [0, -0.05, 0], [0.1, 0, -0.05]]).as_matrix()


def photograph(position, turn):
    """Three textured cards at different depths, in OpenCV axes."""
    image = np.zeros((240, 320, 3), np.uint8)
    for seed, (left, top, depth, side) in enumerate([(-6, -6, 7, 12), (-2, -1.5, 4, 2), (0.3, -0.4, 3, 1.3)]):
        cells = round(60 * side / depth)
        noise = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), dtype=np.uint8)
        texture = cv2.resize(noise, (512, 512), interpolation=cv2.INTER_CUBIC)
        card = np.column_stack([(side / 512, 0, 0), (0, side / 512, 0), (left, top, depth) - position])
        cv2.warpPerspective(texture, MATRIX @ turn.T @ card, (320, 240), image, borderMode=cv2.BORDER_TRANSPARENT)
    return image


def test_bare_photos_are_posed_the_same_every_time(tmp_path):
    for i, view in enumerate(zip(POSITIONS, TURNS, strict=True)):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 3 if i == 1 else 1
        f.save(np.rot90(photograph(*view), 2 * (i == 1)), tmp_path / f"my photo {i}.PNG", exif=exif)
    f.save(np.zeros((240, 320), np.uint8), tmp_path / "lens cap.png")
    (tmp_path / "._my photo 0.PNG").write_bytes(b"macOS")
    before = f.snapshot(tmp_path)

    capture = f.read(tmp_path)

    assert f.names(capture.train) == [f"my photo {i}.PNG" for i in range(4)]
    assert "lens cap.png" in capture.notes[0]
    positions = np.array([photo.camera_to_world[:, 3] for photo in capture.train])
    expected = f.seen_from(np.column_stack([TURNS[0] * [1, -1, -1], POSITIONS[0]]), POSITIONS[1:])
    np.testing.assert_allclose(f.seen_from(capture.train[0].camera_to_world, positions[1:]), expected, atol=0.05)
    np.testing.assert_array_equal(load_pixels(tmp_path, capture.train[1]).image, photograph(POSITIONS[1], TURNS[1]))
    assert len(capture.points.xyz) > 100
    assert fingerprint(f.read(tmp_path)) == fingerprint(capture)
    assert f.snapshot(tmp_path) == before


def test_unrelated_photos_are_explained(tmp_path):
    for i in range(3):
        f.save(f.picture(i), tmp_path / f"{i}.jpg")
    assert "0 of the 3 photos" in f.refusal(tmp_path)


@pytest.mark.parametrize(("file", "cause"), [("a.jpg", "1 photo and no"), ("a.HEIC", "Convert a.HEIC")])
def test_nothing_to_pose(tmp_path, file, cause):
    (tmp_path / file).touch()
    assert cause in f.refusal(tmp_path)


def test_wrong_folders(tmp_path):
    assert "There is no folder" in f.refusal(tmp_path / "typo")
    f.write_colmap(tmp_path / "fern", f.numbered(2))
    assert str(tmp_path / "fern") in f.refusal(tmp_path)


def test_many_photos_are_matched_with_those_that_share_features():
    random = np.random.default_rng(0)
    places = random.integers(0, 256, (20, 100, 128))
    descriptors = [places[i % 20][random.permutation(100)[:70]] for i in range(100)]
    pairs = pairs_to_match(100, descriptors.__getitem__)
    assert {(i, j) for i in range(100) for j in range(i + 20, 100, 20)} <= set(pairs)
    assert len(pairs) <= 1300
