from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from splatbase.capture.capture import Pinhole
from splatbase.capture.pixels import load_depth, load_pixels
from tests.capture import folders as f

RGB = np.asarray(f.picture())
GREY = np.repeat(RGB[..., :1], 3, axis=2)
LEFT = np.tile(np.arange(f.WIDTH) < 20, (f.HEIGHT, 1))
WHITE_LEFT = LEFT * np.uint8(255)


@pytest.fixture
def root(tmp_path):
    return f.write_colmap(tmp_path, ["a.png", "b.png"])


def first(root, **options):
    return load_pixels(root, f.read(root, **options).train[0])


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RGB[..., 0], GREY),
        (RGB[..., 0] * np.uint16(257), GREY),
        (np.dstack([RGB, np.full_like(WHITE_LEFT, 255)]), RGB),
        (np.dstack([RGB, WHITE_LEFT]), np.dstack([RGB, WHITE_LEFT])),
        (np.dstack([RGB[..., 0], WHITE_LEFT]), np.dstack([GREY, WHITE_LEFT])),
        (f.picture().quantize(), np.asarray(f.picture().quantize().convert("RGB"))),
    ],
)
def test_kinds_of_png(root, stored, expected):
    f.save(stored, root / "images/a.png")
    np.testing.assert_array_equal(first(root).image, expected)
    assert f.read(root).has_alpha == (expected.shape[2] == 4)


def test_sixteen_bit_colour(root):
    cv2.imwrite(str(root / "images/a.png"), RGB[..., ::-1] * np.uint16(257))
    np.testing.assert_array_equal(first(root).image, RGB)


def test_invisible_colour_stays_out_of_a_scaled_outline(root):
    f.save(np.where(LEFT[..., None], np.uint8([200, 0, 0, 255]), np.uint8([0, 255, 0, 0])), root / "images/a.png")
    image = first(root, max_photo_size=27).image
    assert np.abs(image[image[..., 3] > 50][:, :3] - [200, 0, 0]).max() <= 3


@pytest.mark.parametrize("size", [(1024, 768), (1001, 751)])
def test_large_jpegs_are_scaled_down(tmp_path, size):
    f.write_colmap(tmp_path, ["a.jpg"])
    f.save(f.picture(size=size), tmp_path / "images/a.jpg", quality=98, subsampling=0)
    capture = f.read(tmp_path, max_photo_size=64)
    assert "Scaled 1 photo down" in " ".join(capture.notes)
    assert np.abs(load_pixels(tmp_path, capture.train[0]).image - RGB.astype(int)).mean() < 1


def test_scale_factor(root):
    (photo, _) = f.read(root, scale_factor=0.5).train
    assert photo.camera == Pinhole(32, 24, 30, 30, 16, 12)
    assert np.abs(load_pixels(root, photo).image - RGB.reshape(24, 2, 32, 2, 3).mean(axis=(1, 3))).max() <= 0.5
    assert "each side needs" in f.refusal(root, scale_factor=0.1)


@pytest.mark.parametrize(("stored", "orientation"), [(np.rot90(RGB), 6), (np.rot90(RGB, -1), 8), (RGB, 6)])
def test_exif_rotation_is_applied_only_if_the_pose_needs_it(root, stored, orientation):
    f.save(stored, root / "images/a.png", exif=tagged(orientation))
    np.testing.assert_array_equal(first(root).image, RGB)


def test_a_half_turn_is_pointed_out(root):
    f.save(RGB, root / "images/a.png", exif=tagged(3))
    assert "EXIF rotation of images/a.png" in " ".join(f.read(root).notes)


def test_a_quarter_turn_is_pointed_out_if_no_size_is_stated(tmp_path):
    f.save(RGB, f.write_blender(tmp_path) / "train/r_1.png", exif=tagged(6))
    assert "EXIF rotation of train/r_1.png" in " ".join(f.read(tmp_path).notes)


def test_a_cropped_photo_is_refused(root):
    f.save(RGB[:40], root / "images/b.png")
    assert "b.png is 64×40, but was posed at 64×48" in f.refusal(root)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_photo_is_refused_before_training(root, kind, share):
    path = root / "images/b.png"
    f.save(RGB, path, format=kind)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert str(path) in f.refusal(root)


def test_a_flipped_bit_is_refused_before_training(root):
    path = root / "images/b.png"
    content = bytearray(path.read_bytes())
    content[200] ^= 1
    path.write_bytes(content)
    assert str(path) in f.refusal(root)


def test_an_enormous_photo_is_refused(root, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert "megapixels" in f.refusal(root)


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("a.png", LEFT),
        ("a.png.png", LEFT.astype(np.uint8)),
        ("a.PNG", np.dstack([WHITE_LEFT * 0, WHITE_LEFT, WHITE_LEFT * 0])),
        ("a.png", np.dstack([np.full_like(RGB, 255), WHITE_LEFT])),
        ("a.png", WHITE_LEFT.repeat(2, axis=0).repeat(2, axis=1)),
        ("a.jpg", WHITE_LEFT),
    ],
)
def test_kinds_of_mask(root, name, mask):
    f.save(mask, root / "masks" / name)
    np.testing.assert_array_equal(first(root).mask, LEFT)


def test_unusable_masks(root):
    f.save(WHITE_LEFT * 0, root / "masks/a.png")
    assert f.names(f.read(root).train) == ["images/b.png"]
    f.save(WHITE_LEFT * 0, root / "masks/b.png")
    assert "all black" in f.refusal(root)
    f.save(WHITE_LEFT.T, root / "masks/b.png")
    assert "masks/b.png is 48×64" in f.refusal(root)


def test_depth_keeps_raw_values_and_holes(tmp_path):
    f.write_transforms(tmp_path, ["a.png", "b.png", "c.png"])
    f.save(LEFT * np.uint16(40_000), tmp_path / "depth/a.png")
    np.save(tmp_path / "depth/b.npy", np.where(LEFT, 40_000, np.nan)[None])
    f.edit_frame(tmp_path, 0, depth_file_path="depth\\a.png")
    for options, count in (({}, 1), ({"depth_folder": Path("depth")}, 2)):
        capture = f.read(tmp_path, max_photo_size=27, **options)
        for photo in capture.train[:count]:
            depth = load_depth(tmp_path, photo)
            assert (depth.shape, depth.dtype, set(depth.round().ravel())) == ((20, 27), np.float32, {0, 40_000})
        assert load_depth(tmp_path, capture.train[2]) is None
        assert "c.png" in capture.notes[-1]


def test_unusable_depth(tmp_path):
    f.write_colmap(tmp_path, ["aerial/a.png", "street/a.png"])
    assert "no folder" in f.refusal(tmp_path, depth_folder=Path("depth"))
    f.save(RGB, tmp_path / "depth/other.png")
    assert "No depth map" in f.refusal(tmp_path, depth_folder=Path("depth"))
    f.save(RGB, tmp_path / "depth/aerial/a.png")
    assert "colours" in f.refusal(tmp_path, depth_folder=Path("depth"))
    f.save(WHITE_LEFT, tmp_path / "flat/a.png")
    assert "same subfolders" in f.refusal(tmp_path, depth_folder=Path("flat"))
