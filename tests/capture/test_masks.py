import io

import numpy as np
import pytest
from PIL import Image

from splatbase.capture.masks import part_masks
from splatbase.capture.pixels import load_pixels
from tests.capture.folders import HEIGHT, WIDTH, numbered, picture, read, refusal, save, write_colmap

HIDDEN = np.hypot(*(np.mgrid[:HEIGHT, :WIDTH] - 22)) < 13
MASK = np.uint8(255) * ~HIDDEN


@pytest.fixture
def root(tmp_path):
    return write_colmap(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])


@pytest.mark.parametrize(
    "name",
    [
        "masks/a.mask.png",
        "Masks/a.jpg.mask.png",
        "MASK/A_mask.PNG",
        "mask/images/a.jpg.png",
        "masks_2/a.png",
        "images/masks/a.png",
        "images/a.mask.png",
        "images/a.jpg.mask.png",
        "images/a_mask.jpg",
        "images/a.jpg.png",
    ],
)
def test_the_usual_names(root, name):
    save(MASK, root / name)
    assert [photo.mask for photo in read(root).train] == [name, None, None]


@pytest.mark.parametrize("name", ["masks/0001.png", "mask/deep/a.png", "images/dynamic_mask_a.png"])
def test_a_mask_that_matches_nothing_stops_the_run(root, name):
    save(MASK, root / "masks/b.png")
    save(MASK, root / name)
    assert name in refusal(root)


def test_masks_of_photos_that_are_gone_or_not_posed_are_no_mistake(root):
    (root / "images/c.jpg").rename(root / "images/d.jpg")
    for name in "acd":
        save(MASK, root / f"masks/{name}.png")
    assert [photo.mask for photo in read(root).train] == ["masks/a.png", None]


def test_two_different_masks_of_one_photo_are_refused(root):
    save(MASK, root / "masks/a.png")
    save(255 - MASK, root / "images/a_mask.png")
    assert "several masks" in refusal(root)


def test_among_bare_photos_a_photo_of_a_mask_is_a_photo(tmp_path):
    photos = [*numbered(2), "carnival_mask.png"]
    for name in photos:
        save(picture(), tmp_path / name)
    for name in ("00_mask.png", "other.mask.png"):
        save(MASK, tmp_path / name)
    assert part_masks(tmp_path, [*photos, "00_mask.png", "other.mask.png"])[0] == photos


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
@pytest.mark.parametrize("then_as_png", [False, True])
def test_a_lossy_mask_masks_whole(root, kind, then_as_png):
    Image.fromarray(MASK).save(file := io.BytesIO(), kind, quality=40)
    (root / "masks").mkdir()
    if then_as_png:
        Image.open(file).save(root / "masks/a.png")
    else:
        (root / f"masks/a.{kind.lower()}").write_bytes(file.getvalue())
    assert np.array_equal(load_pixels(root, read(root).train[0]).mask, ~HIDDEN)


@pytest.mark.parametrize("size", [64, 45, 20])
@pytest.mark.parametrize("bend", [0, -0.2])
def test_no_masked_colour_is_blended_into_a_pixel(tmp_path, size, bend):
    write_colmap(tmp_path, ["a.png", "b.png"], cameras=[("SIMPLE_RADIAL", WIDTH, HEIGHT, [60, 32, 24, bend])])
    save(MASK, tmp_path / "masks/a.png")
    loaded = []
    for level in (0, 255):
        save(np.where(HIDDEN, level, 100).astype(np.uint8), tmp_path / "images/a.png")
        loaded.append(load_pixels(tmp_path, read(tmp_path, max_photo_size=size).train[0]))
    assert np.abs(loaded[0].image.astype(int) - loaded[1].image).max() <= 2 and loaded[0].mask.mean() > 0.5
