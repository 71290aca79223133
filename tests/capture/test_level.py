from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Photo, Pinhole
from splatbase.capture.level import find_up, levelled
from splatbase.capture.seeding import seed
from splatcli.town import TOWNS, write_town
from tests.capture.folders import edit, read, seen_from
from tests.runs import train

RANDOM = np.random.default_rng(0)
GROUND = np.column_stack([RANDOM.uniform(-8, 8, (600, 2)), RANDOM.normal(0, 0.02, 600)])
WALL = GROUND[:, [0, 2, 1]] + [0, 6, 8]
CLUTTER = RANDOM.uniform([-3, -3, 0], [3, 3, 2], (300, 3))
SPAN = np.linspace(-1, 1, 8)


def photos(positions, headings, pitch, roll=0.0):
    angles = np.column_stack(np.broadcast_arrays(headings, 90 + np.asarray(pitch), roll))
    return np.concatenate([Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix(), positions[..., None]], axis=2)


def along(x, y, z):
    return np.column_stack(np.broadcast_arrays(x, y, z)).astype(float)


SCENES = {
    "round an object": (photos(along(5 * np.sin(SPAN), -5 * np.cos(SPAN), 4), np.degrees(SPAN), -40), CLUTTER),
    "over a table, all one way": (photos(along(SPAN, -6, 5), 0 * SPAN, -40), np.vstack([GROUND, CLUTTER])),
    "before a wall": (photos(along(3 * SPAN, -4, 2), 0 * SPAN, 0), WALL),
    "a survey there and back": (photos(along(np.sign(SPAN), 5 * SPAN, 10), 180 * (SPAN > 0), -90), GROUND),
    "a survey all one way": (photos(along(np.sign(SPAN), 5 * SPAN, 10), 0 * SPAN, -90), GROUND),
    "a swaying kite": (photos(along(SPAN, 0, 10), 200 * SPAN, -70, 25 * np.sin(9 * SPAN)), GROUND),
}


@pytest.mark.parametrize("name", SCENES)
def test_up_is_found_however_the_scene_lies(name):
    poses, points = SCENES[name]
    for turn in Rotation.random(3, random_state=1).as_matrix():
        turned = [Photo("", turn @ pose, Pinhole(4, 3, 4, 4, 2, 1.5)) for pose in poses]
        assert find_up(turned, points @ turn.T) @ turn[:, 2] > np.cos(np.radians(1))


@pytest.fixture
def aerial(tmp_path):
    write_town(tmp_path, replace(TOWNS["tiny"], street_photos=0, aerial_photos=5, aerial_pitch=75))
    edit(tmp_path, lambda content: content.update(frames=content["frames"][1:4]))  # their mean up is far from level
    return tmp_path


def test_a_run_is_level_and_its_transform_says_how(aerial):
    capture = train("crossgrad", aerial, aerial / "outputs", 1).pipeline.datamanager.capture
    assert read(aerial).transform[2, 2] < 0.9 and capture.transform[2, 2] > 0.999 and capture.is_level


def test_turning_changes_nothing_that_a_camera_sees(aerial):
    capture = read(aerial)
    seeds = seed(capture, "stereo", 0, 0)
    views = []
    for one, cloud in ((capture, seeds), levelled(capture, seeds)):
        pose = one.train[0].camera_to_world
        axes = pose[:, :3].T @ Rotation.from_quat(np.roll(cloud.quats, -1, axis=1)).as_matrix()
        views.append(np.column_stack([seen_from(pose, cloud.xyz), axes.reshape(-1, 9)]))
    np.testing.assert_allclose(*views, atol=1e-4)


def test_an_orientation_that_the_data_set_asks_for_is_kept(aerial):
    edit(aerial, lambda content: content.update(orientation_override="up"))
    capture = read(aerial)
    assert levelled(capture, seed(capture, "points", 0, 0))[0] is capture
