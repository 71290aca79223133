"""What a data set says beside its poses: split lists, orientation, scale and Brown's distortion."""

import numpy as np
import pytest
import torch
from nerfstudio.cameras import camera_utils
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig

from splatbase.capture.lens import to_pixels, undistort
from splatbase.capture.options import CaptureOptions
from splatbase.host.stock_parser import read_with_parser
from tests.capture.folders import edit, names, numbered, poses, read, refusal, write_colmap, write_transforms

PHOTOS = ["a/Café.png", "a/x.png", "b/x.png", "b/y.png", "b/z.png"]
SPELLINGS = ["images/A/CAFE\u0301.JPG", "C:\\scene\\images\\b\\x.png", "y", "typo.png"]


@pytest.mark.parametrize("kind", ["test_list.txt", "sparse/0/test.txt", "beside transforms", "test_filenames"])
def test_listed_names_are_matched_as_photo_names_are(tmp_path, kind):
    if "txt" in kind:
        write_colmap(tmp_path, PHOTOS)
    else:
        listed = SPELLINGS if kind == "test_filenames" else None
        write_transforms(tmp_path, [f"images/{name}" for name in PHOTOS], test_filenames=listed)
    if kind != "test_filenames":
        (tmp_path / (kind if "txt" in kind else "test_list.txt")).write_text("\r\n".join(SPELLINGS))
    capture = read(tmp_path)
    assert names(capture.train) == ["images/a/x.png", "images/b/z.png"] and len(capture.held_out) == 3
    assert any("typo.png" in note for note in capture.notes)


def test_a_listed_name_that_could_be_two_photos_is_refused(tmp_path):
    write_colmap(tmp_path, PHOTOS)
    (tmp_path / "test_list.txt").write_text("x.png")
    assert "could be images/a/x.png, images/b/x.png" in refusal(tmp_path)


def test_flags_match_names_as_loosely(tmp_path):
    write_colmap(tmp_path, PHOTOS)
    assert names(read(tmp_path, held_out_photos=("B/Y.JPG", "A/c*")).held_out) == [
        "images/a/Café.png",
        "images/b/y.png",
    ]


@pytest.mark.parametrize("method", ["none", "up", "pca"])
def test_orientation_override_turns_up_what_nerfstudio_does(tmp_path, method):
    capture = read(write_transforms(tmp_path, numbered(6), orientation_override=method))
    theirs = camera_utils.auto_orient_and_center_poses(torch.tensor(poses(6)).float(), method)[1][2, :3].numpy()
    if method == "pca":  # the axis of least spread, which theirs only nears
        theirs = np.linalg.svd(poses(6)[:, :3, 3] - poses(6)[:, :3, 3].mean(axis=0))[2][2]
    assert abs(capture.transform[2, :3] @ theirs) == pytest.approx(1, abs=1e-4)


def test_the_recorded_transform_undoes_applied_scale(tmp_path):
    applied = np.array([[0.0, 1, 0, 5], [0, 0, 1, -2], [1, 0, 0, 3]])
    capture = read(write_transforms(tmp_path, numbered(3), applied_transform=applied.tolist(), applied_scale=0.1))
    original = (poses(3)[0, :3, 3] / 0.1 - applied[:, 3]) @ applied[:, :3]
    np.testing.assert_allclose(
        capture.scale * capture.transform @ [*original, 1], capture.train[0].camera_to_world[:, 3]
    )


def test_k4_means_what_it_does_to_nerfstudio(tmp_path):
    coefficients = {"k1": -0.1, "k2": 0.05, "k3": -0.02, "k4": 0.3, "p1": 0.01, "p2": -0.02}
    lens = read(write_transforms(tmp_path, numbered(3), **coefficients)).train[0].lens
    bent = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 2))
    theirs = camera_utils.radial_and_tangential_undistort(torch.tensor(bent), torch.tensor([*coefficients.values()]))
    np.testing.assert_allclose(undistort(lens, to_pixels(lens.pinhole, bent)), theirs, atol=1e-5)


@pytest.mark.parametrize("parser", [ColmapDataParserConfig, NerfstudioDataParserConfig])
def test_stock_parsers_keep_the_precision_of_earths_coordinates(tmp_path, parser):
    def positions(offset):
        def move(content):
            for frame in content["frames"]:
                for row in frame["transform_matrix"][:3]:
                    row[3] += offset

        root = tmp_path / str(offset)
        if parser is ColmapDataParserConfig:
            write_colmap(root, numbered(5), offset=offset)
        else:
            edit(write_transforms(root, numbered(5)), move)
        capture = read_with_parser(parser(data=root), CaptureOptions())
        found = np.array([photo.camera_to_world[:, 3] for photo in capture.train])
        return (found - found[0]) / capture.scale

    np.testing.assert_allclose(positions(6.1e6), positions(0.0), atol=1e-4)
