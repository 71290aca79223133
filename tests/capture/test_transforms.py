import numpy as np
import pytest

from splatbase.capture.capture import Pinhole
from tests.capture import folders as f

PHOTOS = [f"images/{name}" for name in f.numbered(4)]


@pytest.fixture
def root(tmp_path):
    return f.write_transforms(tmp_path / "scene", PHOTOS)


def test_points_keep_their_place_before_the_cameras(root):
    f.write_ply(root / "cloud.ply")
    f.edit(root, lambda content: content.update(ply_file_path="cloud.ply"))
    capture = f.read(root / "transforms.json")
    assert capture.root == capture.root_as_typed == root
    np.testing.assert_array_equal(capture.points.rgb, f.COLOURS)
    for photo, written in zip(capture.train, f.poses(4), strict=True):
        seen = f.seen_from(photo.camera_to_world, capture.points.xyz)
        np.testing.assert_allclose(seen, f.seen_from(written, f.POINTS), atol=1e-5)


def test_a_truncated_cloud_is_refused(root):
    f.write_ply(root / "cloud.ply")
    (root / "cloud.ply").write_bytes((root / "cloud.ply").read_bytes()[:-300])
    f.edit(root, lambda content: content.update(ply_file_path="cloud.ply"))
    assert "cloud.ply" in f.refusal(root)


@pytest.mark.parametrize(("count", "colours"), [(0, None), (40, None), (40, f.COLOURS)])
def test_binary_clouds(root, count, colours):
    columns = [(axis, "<f4") for axis in "xyz"] + [(c, "u1") for c in ("red", "green", "blue") if colours is not None]
    values = f.POINTS if colours is None else np.hstack([f.POINTS, colours])
    properties = "".join(f"property {'uchar' if kind == 'u1' else 'float'} {name}\n" for name, kind in columns)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n{properties}end_header\n"
    (root / "cloud.ply").write_bytes(header.encode() + np.array(list(map(tuple, values[:count])), columns).tobytes())
    f.edit(root, lambda content: content.update(ply_file_path="cloud.ply"))
    points = f.read(root).points
    assert (points is None) == (count == 0)
    if points:
        np.testing.assert_array_equal(points.rgb, np.full((40, 3), 128) if colours is None else colours)


def test_colmap_points_are_used_only_if_the_cameras_agree(root):
    f.write_colmap(root, f.numbered(4), "colmap/sparse/0")
    assert len(f.read(root).points.xyz) == 40
    f.write_transforms(root, PHOTOS, seed=5)
    assert f.read(root).points is None


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: ".\\" + name.replace("/", "\\"),
        lambda name: name.removesuffix(".png"),
        str.upper,
        lambda name: f"C:\\Users\\me\\scene\\{name}",
        lambda name: f"/elsewhere/scene/{name}",
    ],
)
def test_paths_as_people_write_them(root, spell):
    for i, name in enumerate(PHOTOS):
        f.edit_frame(root, i, file_path=spell(name))
    path = root / "transforms.json"
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert f.names(f.read(root).train) == PHOTOS


def test_a_name_that_fits_two_files_is_refused(root):
    f.save(f.picture(), root / "images/00.jpg")
    assert len(f.read(root).train) == 4
    f.edit_frame(root, 0, file_path="images/00")
    assert "00.jpg, 00.png" in f.refusal(root)


def test_a_frame_overrides_the_shared_camera(root):
    f.save(f.picture(size=(30, 40)), root / PHOTOS[1])
    f.edit_frame(root, 1, w=60, h=80, fl_x=100, fl_y=90, cx=28, cy=44)
    assert [photo.camera for photo in f.read(root).train[:2]] == [
        Pinhole(64, 48, 60, 60, 32, 24),
        Pinhole(30, 40, 50, 45, 14, 22),
    ]


def test_a_frames_angle_overrides_the_shared_focal_length(root):
    f.edit_frame(root, 1, camera_angle_x=np.pi / 2)
    camera = f.read(root).train[1].camera
    assert (camera.fx, camera.fy) == pytest.approx((32, 32))


def test_blender_has_its_own_split(tmp_path):
    capture = f.read(f.write_blender(tmp_path))
    assert f.names(capture.train) == [f"train/r_{i}.png" for i in range(5)]
    assert f.names(capture.held_out) == sorted(f"test/r_{i}.png" for i in range(12))
    assert capture.train[0].camera.fy == pytest.approx(f.FOCAL)
    thinned = f.read(tmp_path, hold_out_every=8, train_views=3)
    assert f.names(thinned.held_out) == ["test/r_0.png", "test/r_8.png"]
    assert f.names(thinned.train) == ["train/r_0.png", "train/r_2.png", "train/r_4.png"]


def test_listed_filenames_are_the_split(root):
    f.edit(root, lambda content: content.update(train_filenames=PHOTOS[:2], val_filenames=PHOTOS[3:]))
    capture = f.read(root)
    assert (f.names(capture.train), f.names(capture.held_out)) == (PHOTOS[:2], PHOTOS[3:])


def test_matrixcity_padding_scale_and_photos_outside_the_folder(root, tmp_path):
    expected = f.read(root)
    folder = tmp_path / "pose"
    folder.mkdir()
    f.write_transforms(folder, [f"../scene/{name}" for name in PHOTOS], "transforms_train.json")
    for i, pose in enumerate(f.poses(4)):
        matrix = [*(pose[:3] * [0.01, 0.01, 0.01, 1]).tolist(), [0, 0, 0, 0]]
        f.edit(folder, lambda c, i=i, m=matrix: c["frames"][i].update(transform_matrix=m), "transforms_train.json")
    f.assert_same_cameras(f.read(folder), expected)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"transform_matrix": None}, "'transform_matrix' is missing"),
        ({"transform_matrix": [[1, 0], [0, 1]]}, "rows of four"),
        ({"transform_matrix": f.poses(1)[0].T.tolist()}, "transposed"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "mirrored"),
        ({"file_path": PHOTOS[0]}, "two different poses"),
        ({"file_path": 3}, "frame 2 has no file_path"),
        ({"fl_x": "60,5"}, "fl_x is '60,5'"),
        ({"fl_x": 0}, "not positive"),
        ({"camera_angle_x": 50}, "not an angle"),
        ({"camera_model": "EQUIRECTANGULAR"}, "not supported"),
        ({"mask_path": "gone.png"}, "gone.png"),
    ],
)
def test_bad_frames(root, fields, cause):
    f.edit_frame(root, 1, **fields)
    message = f.refusal(root)
    assert "transforms.json" in message and cause in message


@pytest.mark.parametrize(("text", "cause"), [("{\n,", "line 2"), ("[]", "no list"), ('{"frames": []}', "no photos")])
def test_bad_files(root, text, cause):
    (root / "transforms.json").write_text(text)
    assert cause in f.refusal(root)
