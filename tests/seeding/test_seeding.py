import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from splatbase.capture.options import CaptureOptions
from splatbase.capture.pixels import load_depth
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import seed
from splatbase.capture.seeding.frames import Frame
from splatbase.capture.seeding.interpolate import fill_holes
from splatbase.capture.seeding.seeds import Seeds
from splatcli.town import TOWNS, write_town


@pytest.fixture(scope="module")
def arc(tmp_path_factory):
    write_town(folder := tmp_path_factory.mktemp("arc"), replace(TOWNS["sparse"], width=160, height=120), depth=True)
    return read_capture(folder, CaptureOptions(train_views=3, depth_folder=folder / "depth"))


def depth_ratios(capture, seeds):
    """The depth of each seed in the middle photo's view over the true depth of its pixel."""
    photo = capture.train[1]
    frame = Frame.of(photo, 1000)
    pixels, depths, inside = frame.project(seeds.xyz)
    truth = frame.look_up(load_depth(capture.root, photo), pixels) * capture.scale
    return depths[inside & (truth > 0)] / truth[inside & (truth > 0)]


def test_stereo_finds_the_true_surfaces(arc):
    seeds = seed(arc, "auto", 0, 0)
    assert "stereo" in seeds.origin
    assert np.mean(np.abs(depth_ratios(arc, seeds) - 1) < 0.05) > 0.7


def test_random_seeds_fill_the_view_at_the_scenes_depths(arc):
    seeds = seed(arc, "random", 2000, 0)
    assert len(seeds.xyz) == 2000
    assert np.any([Frame.of(photo, 1000).project(seeds.xyz)[2] for photo in arc.train], axis=0).mean() > 0.99
    assert 0.6 < np.median(depth_ratios(arc, seeds)) < 1.6


def write_blank_ball(folder, count):
    """A ball of radius 1 without any texture, on transparency, from all round."""
    x, y = np.meshgrid(*[(np.arange(64) + 0.5 - 32) / 80] * 2)
    alpha = np.hypot(x, y) < np.tan(np.arcsin(1 / 4))
    frames = []
    for number in range(count):
        sine, cosine = np.sin(2 * np.pi * number / count), np.cos(2 * np.pi * number / count)
        pose = [[-sine, 0, cosine, 4 * cosine], [cosine, 0, sine, 4 * sine], [0, 1, 0, 0], [0, 0, 0, 1]]
        Image.fromarray(np.dstack([np.full((64, 64, 3), 90), 255 * alpha]).astype(np.uint8)).save(
            folder / f"{number}.png"
        )
        frames.append({"file_path": f"{number}.png", "transform_matrix": pose})
    (folder / "transforms.json").write_text(json.dumps({"fl_x": 80, "w": 64, "h": 64, "frames": frames}))
    return read_capture(folder, CaptureOptions())


def test_silhouettes_bound_an_object_that_cannot_be_matched(tmp_path):
    capture = write_blank_ball(tmp_path, 7)
    distances = np.linalg.norm(seed(capture, "stereo", 0, 0).xyz, axis=1) / capture.scale
    assert np.quantile(distances, 0.95) < 1.35


@pytest.mark.parametrize("seeding", ["stereo", "random"])
def test_one_photo_is_enough_to_start(tmp_path, seeding):
    capture = write_blank_ball(tmp_path, 1)
    seeds = seed(capture, seeding, 100, 0)
    assert Frame.of(capture.train[0], 64).project(seeds.xyz)[2].all() and (seeds.scales > 0).all()


def test_a_hole_in_a_slanted_wall_is_filled_on_the_wall():
    wall = (1 + 0.01 * np.arange(60) + 0.005 * np.arange(40)[:, None]).astype(np.float32)
    known = np.ones(wall.shape, bool)
    known[10:30, 20:45] = False
    np.testing.assert_allclose(
        fill_holes(wall * known, np.where(known, np.inf, 0), np.zeros((40, 60, 3), np.uint8)), wall, atol=0.01
    )


@pytest.mark.parametrize("count", [1, 2, 6])
def test_few_or_coincident_points_get_usable_sizes(count):
    radius = Seeds.from_points(np.ones((count, 3)), np.zeros((count, 3), np.uint8)).scales
    assert np.isfinite(np.log(radius)).all()


def test_points_seed_only_captures_with_too_many_photos_for_stereo(town):
    capture = read_capture(town, CaptureOptions())
    assert seed(replace(capture, train=capture.train[:12]), "auto", 0, 0).surfaces
    assert np.array_equal(seed(replace(capture, train=capture.train * 10), "auto", 0, 0).xyz, capture.points.xyz)
