import sys

import numpy as np
import pytest
from nerfstudio.data.dataparsers.blender_dataparser import BlenderDataParserConfig
from nerfstudio.data.dataparsers.colmap_dataparser import ColmapDataParserConfig
from nerfstudio.data.dataparsers.instant_ngp_dataparser import InstantNGPDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig

from splatbase.capture.options import CaptureOptions
from splatbase.errors import Refusal
from splatbase.host.stock_parser import read_with_parser
from tests.capture import folders as f

PHOTOS = [f"images/{name}" for name in f.numbered(10)]


@pytest.fixture(autouse=True)
def no_open3d(monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)


def read(config, **options):
    return read_with_parser(config, CaptureOptions(**options))


def assert_points_in_place(capture, index=1):
    seen = f.seen_from(capture.train[0].camera_to_world, capture.points.xyz)
    np.testing.assert_allclose(seen, f.seen_from(f.poses(10)[index], f.POINTS), atol=1e-4)


@pytest.mark.parametrize("parser", [NerfstudioDataParserConfig, InstantNGPDataParserConfig])
@pytest.mark.parametrize(
    "fields", [{}, {"applied_transform": [[0, 1, 0, 2], [0, 0, 1, 0], [1, 0, 0, 0]], "applied_scale": 3}]
)
def test_the_parsers_coordinates_with_our_split_and_points(tmp_path, parser, fields, capsys):
    f.write_transforms(tmp_path, PHOTOS, ply_file_path="cloud.ply", **fields)
    f.write_ply(tmp_path / "cloud.ply")
    capture = read(parser(data=tmp_path))
    assert capsys.readouterr().out == ""
    assert f.names(capture.held_out) == [PHOTOS[0], PHOTOS[8]]
    stock = parser(data=tmp_path, eval_mode="all").setup().get_dataparser_outputs()
    np.testing.assert_allclose(capture.train[0].camera_to_world, stock.cameras.camera_to_worlds[1], atol=1e-5)
    np.testing.assert_allclose(capture.transform, stock.dataparser_transform)
    assert capture.scale == stock.dataparser_scale
    assert_points_in_place(capture)
    assert read(parser(data=tmp_path), train_views=3).points is None


def test_an_old_nerfstudio_folder_is_not_updated(tmp_path):
    f.write_colmap(f.write_transforms(tmp_path, PHOTOS), f.numbered(10), "colmap/sparse/0")
    before = f.snapshot(tmp_path)
    assert_points_in_place(read(NerfstudioDataParserConfig(data=tmp_path, load_3D_points=True)))
    assert f.snapshot(tmp_path) == before


def test_colmap_finds_the_model_and_does_not_ask_to_downscale(tmp_path):
    f.write_colmap(tmp_path, f.numbered(10), cameras=[("SIMPLE_PINHOLE", 1700, 20, [900, 850, 10])])
    capture = read(ColmapDataParserConfig(data=tmp_path, scale_factor=2))
    assert capture.train[0].camera.width == 1600
    assert_points_in_place(capture)
    with pytest.raises(Refusal, match="images_2"):
        read(ColmapDataParserConfig(data=tmp_path, downscale_factor=2))


def test_the_parsers_split_flags_win(tmp_path):
    f.write_transforms(tmp_path, PHOTOS)
    config = NerfstudioDataParserConfig(data=tmp_path, eval_mode="interval", eval_interval=4)
    assert f.names(read(config).held_out) == PHOTOS[::4]
    assert read(NerfstudioDataParserConfig(data=tmp_path, eval_mode="all")).held_out == []
    assert f.names(read(NerfstudioDataParserConfig(data=tmp_path, train_split_fraction=0.99)).train) == PHOTOS


def test_the_data_sets_split_wins(tmp_path):
    f.write_transforms(tmp_path, PHOTOS, train_filenames=PHOTOS[:3], val_filenames=PHOTOS[5:7])
    capture = read(NerfstudioDataParserConfig(data=tmp_path))
    assert (f.names(capture.train), f.names(capture.held_out)) == (PHOTOS[:3], PHOTOS[5:7])


def test_blender(tmp_path):
    f.write_ply(f.write_blender(tmp_path) / "cloud.ply")
    capture = read(BlenderDataParserConfig(data=tmp_path, ply_path="cloud.ply", scale_factor=0.5))
    assert (len(capture.train), len(capture.held_out)) == (5, 12)
    np.testing.assert_allclose(capture.points.xyz, f.POINTS / 2, atol=1e-6)


@pytest.mark.parametrize("parser", [NerfstudioDataParserConfig, ColmapDataParserConfig, BlenderDataParserConfig])
def test_the_wrong_parser_is_refused(tmp_path, parser):
    with pytest.raises(Refusal, match="name no dataparser"):
        read(parser(data=tmp_path))
