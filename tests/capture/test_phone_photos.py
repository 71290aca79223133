import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from splatbase.capture.decode import read_photo
from splatbase.capture.pixels import load_pixels
from tests.capture import folders as f

# Display P3's primaries in XYZ under D50, and CSS Color 4's value there of sRGB's red.
PRIMARIES = {b"rXYZ": (0.5151, 0.2412, -0.0011), b"gXYZ": (0.2920, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}
RED = (234, 51, 35)


def display_p3():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in PRIMARIES.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize("ending", ["jpg", "png", "HEIC"])
def test_display_p3_is_converted_but_not_for_runs_that_ignored_it(tmp_path, ending):
    f.write_colmap(tmp_path, f.numbered(3))
    (tmp_path / "images/00.png").unlink()
    f.save(Image.new("RGB", (f.WIDTH, f.HEIGHT), RED), tmp_path / f"images/00.{ending}", icc_profile=display_p3())
    photo = f.read(tmp_path).train[0]
    assert load_pixels(tmp_path, photo).image[9, 9].tolist() == pytest.approx([255, 0, 0], abs=9)
    assert load_pixels(tmp_path, replace(photo, apply_profile=False)).image[9, 9].tolist() == pytest.approx(RED, abs=3)


def test_a_damaged_profile_is_ignored(tmp_path):
    f.save(f.picture(), tmp_path / "a.png", icc_profile=b"damaged")
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png", False, apply_profile=True), f.picture())


def test_a_portrait_heic_is_turned_once(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    f.save(f.picture(), tmp_path / "a.heic", exif=exif.tobytes(), quality=95)
    assert np.abs(read_photo(tmp_path / "a.heic", True) - np.rot90(f.picture(), -1).astype(int)).mean() < 4
