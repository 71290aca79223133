import numpy as np
import pytest
from PIL import ExifTags, Image
from pycolmap import GPSTransform, GPSTransformEllipsoid
from scipy.spatial.transform import Rotation

from splatbase.capture.gps import east_north_up, fit_positions, read_position
from tests.capture import folders as f

ORIGIN = np.array([-33.86, 179.9999, 40.0])  # the date line runs through it
EARTH = GPSTransform(GPSTransformEllipsoid.WGS84)
SURVEY = np.array([(x, y, 50.0) for x in range(-40, 41, 20) for y in range(-30, 31, 20)])
STREET = np.array([(x, 0.3 * x, 2.0) for x in range(-60, 61, 10)])


def on_earth(local):
    return np.array(EARTH.enu_to_ellipsoid(local, *ORIGIN))


def fitted(truth, measured, up_error=0.0, seed=0, altitudes=True):
    """The fit to an arbitrary frame, its note, and the degrees by which it misses that frame's turn."""
    turn, places = Rotation.random(random_state=seed), on_earth(measured) * [1, 1, 1 if altitudes else np.nan]
    scene = turn.apply(truth) / 25 + 3
    up = (turn * Rotation.from_euler("x", up_error, degrees=True)).apply([0, 0, 1])
    names = f.numbered(len(truth))
    fit, note = fit_positions(dict(zip(names, scene, strict=True)), dict(zip(names, places, strict=True)), up)
    return fit, note, fit and np.degrees((fit.rotation * turn).magnitude())


def test_local_coordinates_are_colmaps():
    np.testing.assert_allclose(east_north_up(on_earth(20 * SURVEY), ORIGIN), 20 * SURVEY, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_survey_is_levelled_whatever_the_scene_suggests_and_wrong_positions_are_named(seed):
    measured = SURVEY + np.random.default_rng(seed).normal(0, 0.4, SURVEY.shape)
    measured[[3, 11]] += [[30, 0, 0], [0, 90_000, 0]]
    fit, note, error = fitted(SURVEY, measured, up_error=17, seed=seed)
    assert error < 1 and fit.metres == pytest.approx(25, rel=0.01)
    assert "18 of 20 photos fit with an error of 0." in note and "03.png, 11.png" in note


@pytest.mark.parametrize(
    ("truth", "altitudes", "cause"), [(STREET, True, "along a line"), (SURVEY, False, "altitudes")]
)
def test_positions_that_cannot_level_still_give_scale_and_north(truth, altitudes, cause):
    fit, note, error = fitted(truth, truth + np.random.default_rng(0).normal(0, 1, truth.shape), altitudes=altitudes)
    assert error < 2 and fit.metres == pytest.approx(25, rel=0.03) and cause in note


@pytest.mark.parametrize(
    ("measured", "cause"),
    [
        (0 * SURVEY, "within a few metres"),
        (np.random.default_rng(0).permutation(SURVEY), "miss"),
        (SURVEY[:3], "only 3"),
    ],
)
def test_useless_positions_are_named(measured, cause):
    fit, note, _ = fitted(SURVEY[: len(measured)], measured)
    assert fit is None and cause in note


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({1: "S", 2: (33, 30, 36), 3: "W", 4: (70, 15, 0), 5: b"\x01", 6: 12.5}, (-33.51, -70.25, -12.5)),
        ({1: "N", 2: (0, 0, 0), 3: "E", 4: (0, 0, 0)}, None),
        ({6: 12.5}, None),
    ],
)
def test_positions_are_read_from_exif(tmp_path, tags, expected):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(tags)
    f.save(f.picture(), tmp_path / "a.jpg", exif=exif)
    assert read_position(tmp_path / "a.jpg") == (expected and pytest.approx(expected))
