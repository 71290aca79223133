import shutil

import numpy as np
import pytest

from tests.capture import folders as f

PHOTOS = f.numbered(10)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return f.read(f.write_colmap(tmp_path_factory.mktemp("clean"), PHOTOS))


def test_cameras_see_the_points_as_they_were_written(clean):
    for photo in clean.train + clean.held_out:
        written = f.poses(10)[PHOTOS.index(photo.name.removeprefix("images/"))]
        seen = f.seen_from(photo.camera_to_world, clean.points.xyz)
        np.testing.assert_allclose(seen, f.seen_from(written, f.POINTS), atol=1e-5)
    np.testing.assert_array_equal(clean.points.rgb, f.COLOURS)
    original = np.column_stack([f.POINTS, np.ones(40)])
    np.testing.assert_allclose(clean.scale * original @ clean.transform.T, clean.points.xyz, atol=1e-5)


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("model", ["sparse", "sparse/0", "colmap/sparse/0", "."])
def test_every_place_and_format_reads_alike_and_is_left_alone(tmp_path, clean, model, text):
    before = f.snapshot(f.write_colmap(tmp_path, PHOTOS, model, text))
    capture = f.read(tmp_path)
    f.assert_same_cameras(capture, clean)
    np.testing.assert_array_equal(capture.points.xyz, clean.points.xyz)
    assert capture.notes == []
    assert f.snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n").rstrip(),
        lambda text: text.replace("\n", " \n\n").replace(" ", " \t"),
    ],
)
def test_text_as_editors_save_it(tmp_path, clean, change):
    for path in (f.write_colmap(tmp_path, PHOTOS, text=True) / "sparse/0").iterdir():
        path.write_bytes(change(path.read_text()).encode())
    f.assert_same_cameras(f.read(tmp_path), clean)


@pytest.mark.parametrize("text", [False, True])
def test_names_with_spaces_accents_and_backslashes(tmp_path, text):
    f.write_colmap(tmp_path, ["day 1\\café 1.png", "my old photo.png", "x.jpg"], text=text)
    (tmp_path / "images/day 1/café 1.png").rename(tmp_path / "images/day 1/cafe\u0301 1.PNG")
    (tmp_path / "images/x.jpg").rename(tmp_path / "images/x.png")
    expected = ["images/day 1/cafe\u0301 1.PNG", "images/my old photo.png", "images/x.png"]
    assert f.names(f.read(tmp_path).train) == expected


def test_the_largest_model_is_used(tmp_path, clean):
    f.write_colmap(tmp_path, PHOTOS[:3])
    capture = f.read(f.write_colmap(tmp_path, PHOTOS, "sparse/1"))
    f.assert_same_cameras(capture, clean)
    assert "sparse/1" in capture.notes[0]


@pytest.mark.parametrize("name", ["{:02}.png", "image{:03}.png"])
def test_only_a_reduced_copy(tmp_path, clean, name):
    f.write_colmap(tmp_path, PHOTOS, folder=None, cameras=[("SIMPLE_PINHOLE", 256, 192, [240, 128, 96])])
    for i in range(10):
        f.save(f.picture(i), tmp_path / "images_4" / name.format(i))
        f.save(f.picture(i, (32, 24)), tmp_path / "images_8" / name.format(i))
    f.assert_same_cameras(f.read(tmp_path), clean)


def test_each_photo_has_its_own_camera_and_subfolder(tmp_path):
    cameras = [("SIMPLE_PINHOLE", 64, 48, [50, 32, 24]), ("OPENCV_FISHEYE", 40, 60, [70, 70, 20, 30, 0, 0, 0, 0])]
    photos = [f"{side}/{name}" for name in PHOTOS for side in ("aerial", "street")]
    capture = f.read(f.write_colmap(tmp_path, photos, cameras=cameras), hold_out_every=32)
    assert f.names(capture.held_out) == ["images/aerial/00.png", "images/street/00.png"]
    assert {(photo.name.split("/")[1], photo.camera.fx) for photo in capture.train} == {("aerial", 50), ("street", 70)}


def test_georeferenced_coordinates_lose_nothing(tmp_path, clean):
    capture = f.read(f.write_colmap(tmp_path, PHOTOS, offset=np.array([6e5, 5e6, 300])))
    f.assert_same_cameras(capture, clean, 1e-7)
    np.testing.assert_allclose(capture.points.xyz, clean.points.xyz, atol=1e-5)


def test_deleted_photos_are_listed(tmp_path):
    (f.write_colmap(tmp_path, PHOTOS) / "images/03.png").unlink()
    capture = f.read(tmp_path)
    assert len(capture.train) == 9
    assert "03.png" in capture.notes[0]
    shutil.rmtree(tmp_path / "images")
    assert "None of the photos" in f.refusal(tmp_path)


@pytest.mark.parametrize("file", ["cameras.bin", "images.bin", "points3D.bin"])
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, file):
    path = f.write_colmap(tmp_path, PHOTOS[:3]) / "sparse/0" / file
    content = path.read_bytes()
    for length in [0, len(content) - 1, *np.random.default_rng(0).integers(1, len(content), 10)]:
        path.write_bytes(content[:length])
        assert file in f.refusal(tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 PINHOLE 64 48 60,5 60 32 24", "line 1"),
        ("1 PINHOLE 64 48 60 32 24", "fx, fy, cx, cy"),
        ("1 EQUIRECTANGULAR 64 48 64 48", "EQUIRECTANGULAR is not supported"),
        ("1 PINHOLE 64 48 nan 60 32 24", "not a finite number"),
        ("2 PINHOLE 64 48 60 60 32 24", "lacks camera 1"),
    ],
)
def test_bad_cameras(tmp_path, line, cause):
    (f.write_colmap(tmp_path, PHOTOS[:3], text=True) / "sparse/0/cameras.txt").write_text(line)
    message = f.refusal(tmp_path)
    assert "cameras.txt" in message and cause in message


def test_points_are_optional(tmp_path):
    (f.write_colmap(tmp_path, PHOTOS[:3]) / "sparse/0/points3D.bin").unlink()
    assert f.read(tmp_path).points is None


def test_a_test_list_is_the_split(tmp_path):
    (f.write_colmap(tmp_path, PHOTOS) / "test_list.txt").write_bytes(b"\xef\xbb\xbf03.png\r\n04.png\r\n\r\n")
    capture = f.read(tmp_path)
    assert (f.names(capture.held_out), len(capture.train)) == (["images/03.png", "images/04.png"], 8)


def test_llff_poses_match_colmap(tmp_path, clean):
    rows = []
    for i, pose in enumerate(f.poses(10)):
        f.save(f.picture(i), tmp_path / "images_8" / PHOTOS[i])
        right, up, backward, position = pose[:3].T
        matrix = np.column_stack([-up, right, backward, position, np.array([f.HEIGHT, f.WIDTH, f.FOCAL]) * 8])
        rows.append([*matrix.ravel(), np.nan, np.nan])
    np.save(tmp_path / "poses_bounds.npy", rows)
    capture = f.read(tmp_path)
    for ours, theirs in zip(capture.train, clean.train, strict=True):
        assert ours.camera == theirs.camera
        seen = f.seen_from(ours.camera_to_world, capture.held_out[0].camera_to_world[None, :, 3])
        expected = f.seen_from(theirs.camera_to_world, clean.held_out[0].camera_to_world[None, :, 3])
        np.testing.assert_allclose(seen, expected, atol=1e-9)
    (tmp_path / "images_8/03.png").unlink()
    assert "10 poses" in f.refusal(tmp_path)
