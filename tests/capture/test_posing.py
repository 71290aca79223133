"""The parts of posing, each against what it should compute."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from splatbase.capture.capture import Lens, Pinhole
from splatbase.capture.lens import distort
from splatbase.capture.posing import cache
from splatbase.capture.posing.adjustment import adjust, uncertainties
from splatbase.capture.posing.agreement import disagreements
from splatbase.capture.posing.cameras import Cameras, triangulate
from splatbase.capture.posing.growth import canvas, grow
from splatbase.capture.posing.matching import mutual_matches
from splatbase.capture.posing.model import Model
from splatbase.capture.posing.outcome import Fault, Link, Outcome
from splatbase.capture.posing.pairs import pairs_to_match
from splatbase.capture.posing.tracks import Tracks
from splatbase.capture.posing.two_views import TwoViews, contradicted, explained_matches
from tests.capture.cards import CARDS, POSES, photograph, poses

LENS = Lens(Pinhole(320, 240, 270.0, 270.0, 163.0, 118.0), "SIMPLE_DIVISION", (-0.05,))
POINTS = np.random.default_rng(0).uniform((-1.5, -1, 3), (1.5, 1, 7), (300, 3))


def pixels(pose, points=POINTS):
    """By COLMAP's own camera model."""
    local = (points - pose[:, 3]) @ pose[:, :3]
    return distort(LENS, local[:, :2] / local[:, 2:])


def exact(all_poses):
    """Cameras, and the matches of the first photo with every other."""
    count, lenses = len(all_poses), np.array([[np.log(270), 163, 118, -0.05]])
    placed, lens_of, leeway = np.ones(count, bool), np.zeros(count, int), np.array([[0.4, 50, 50, 1]])
    cameras = Cameras(placed, all_poses[:, :, :3].copy(), all_poses[:, :, 3].copy(), lens_of, lenses, lenses, leeway)
    seen = np.array([pixels(pose) for pose in all_poses])
    point, target = np.repeat(np.arange(len(POINTS)), count - 1), np.tile(np.arange(1, count), len(POINTS))
    shapes, ones = np.tile(np.eye(2), (len(point), 1, 1)), np.ones(len(point))
    return cameras, Tracks(point, 0 * point, target, seen[0, point], seen[target, point], shapes, ones, ones)


def model(sees, all_poses=POSES, lens=LENS):
    """`sees` has the numbers of each photo's points."""
    photo = np.repeat(np.arange(len(sees)), [len(points) for points in sees])
    lenses = dict.fromkeys(range(len(sees)), lens)
    return Model(dict(enumerate(all_poses)), lenses, POINTS, 0 * POINTS, np.concatenate(sees), photo, 0.1)


def test_descriptors_are_matched_exactly():
    random = np.random.default_rng(0)
    first = random.integers(0, 100, (700, 128), np.uint8)
    second = (
        first[random.permutation(700)[:600]] + random.integers(0, np.arange(1, 601)[:, None] // 4 + 2, (600, 128))
    ).astype(np.uint8)
    distances = cdist(first, second)
    rivals = np.minimum(np.sort(distances, axis=1)[:, 1:2], np.sort(distances, axis=0)[1:2])
    expected = np.argwhere(distances < 0.8 * rivals)
    assert 100 < len(expected) < 600
    assert sorted(mutual_matches(first, second, 0.8).tolist()) == expected.tolist()


def test_one_rough_match_grows_over_its_surface_and_chance_ones_do_not():
    picture, warp = photograph(POSES[0], CARDS[:1]), np.array([[0.8, 0.3, 10], [-0.1, 0.6, 60]])
    source, target = canvas(picture), canvas(cv2.warpAffine(picture, warp, (320, 240)) // 2 + 30)

    def landing(points):
        return (points - 0.5) @ warp[:, :2].T + warp[:, 2] + 0.5

    starts = np.array([[150.0, 100.0]])
    found = grow(source, target, starts, np.column_stack([1.1 * warp[:, :2], landing(starts)[0] + 0.5]).reshape(1, 6))
    assert len(found.anchors) > 0.6 * len(source.anchors)
    assert np.quantile(np.abs(found.warps[:, 2::3] - landing(source.anchors[found.anchors])), 0.9) < 0.2
    guesses = np.random.default_rng(0).uniform((1, 0, 20, 0, 1, 20), (1, 0, 300, 0, 1, 220), (500, 6))
    assert len(grow(source, target, source.anchors[:500].copy(), guesses).anchors) < 0.02 * len(source.anchors)


def test_triangulation_sets_aside_the_match_that_the_others_contradict():
    cameras, tracks = exact(POSES)
    tracks.pixel[0] = pixels(POSES[1], POSES[0, :, 3] + 1.5 * (POINTS[:1] - POSES[0, :, 3]))  # on its epipolar line
    fit = triangulate(cameras, tracks, 1.0)
    np.testing.assert_allclose(fit.points(), POINTS[tracks.point[1:]], atol=1e-5)


def test_adjustment_recovers_poses_and_lens():
    truth, tracks = exact(POSES)
    random = np.random.default_rng(1)
    turns = Rotation.from_rotvec(random.normal(0, 0.01, (4, 3))).as_matrix()
    rough = replace(truth, rotations=turns @ truth.rotations, centres=truth.centres + random.normal(0, 0.02, (4, 3)))
    rough = replace(rough, lenses=np.array([[np.log(300), 160, 120, 0]]))
    found = adjust(triangulate(rough, tracks, 50.0), softness=5.0, steps=10)
    assert disagreements(POSES, found.poses()).max() < 1e-3
    np.testing.assert_allclose(found.lenses, truth.lenses, atol=1e-3)


def test_cameras_that_never_turn_leave_the_focal_length_uncertain():
    sliding = poses(np.zeros((4, 3)), POSES[:, :, 3])
    turning = poses([[0, 0.3, 0], [0.3, 0, 0.5], [0, -0.3, 0], [0.1, 0, -0.5]], POSES[:, :, 3])
    assert uncertainties(triangulate(*exact(turning), 1.0)).max() < 1
    assert uncertainties(triangulate(*exact(sliding), 1.0)).max() > 3


def test_disagreement_ignores_the_world_but_not_one_camera():
    moved = Rotation.from_rotvec([1, 2, 3]).as_matrix() @ POSES * [1, 1, 1, 5] + [0, 0, 0, 7]
    assert disagreements(POSES, moved).max() < 1e-4
    moved[2, :, :3] = moved[2, :, :3] @ Rotation.from_euler("x", 10, degrees=True).as_matrix()
    assert disagreements(POSES, moved)[0] == pytest.approx([0, 0, 10, 0], abs=1e-4)


def test_every_model_is_checked():
    everything = [np.arange(300)] * 4
    assert not model(everything).faults()
    assert model([np.arange(300), np.arange(200), np.arange(200), np.arange(200, 300)]).faults() == {
        3: Fault.UNCONFIRMED
    }
    assert set(model(everything, POSES * [1, 1, 1, 0.02]).faults().values()) == {Fault.ONE_SPOT}
    assert set(model(everything, lens=Lens(Pinhole(320, 240, 50, 50, 160, 120))).faults().values()) == {
        Fault.IMPLAUSIBLE
    }


def test_the_weakest_link_is_the_bottleneck():
    sees = [np.arange(140), np.arange(150), np.arange(130, 300), np.arange(145, 300)]
    assert model(sees).weakest_link() == Link(1, 2, 20)


def test_a_pose_that_contradicts_its_matches_is_found():
    views = [
        TwoViews((i, j), 300, np.array([pixels(POSES[i]), pixels(POSES[j])]), (LENS, LENS))
        for j in range(4)
        for i in range(j)
    ]
    wrong = POSES.copy()
    wrong[2, :, :3] = Rotation.from_euler("x", 5, degrees=True).as_matrix()
    for all_poses, expected in ((POSES, []), (wrong, [2])):
        posed = model([np.arange(300)] * 4, all_poses)
        assert contradicted(explained_matches(posed, views, 4), 300 * (1 - np.eye(4)), posed) == expected


def test_a_damaged_or_unwritable_cache_is_no_obstacle(tmp_path, capsys):
    file, outcome = tmp_path / "poses.npz", Outcome({1: Fault.AMBIGUOUS}, {1: 0}, {0: POSES[0]}, {0: LENS}, POINTS)
    cache.store(file, outcome)
    assert (cache.load(file).lenses, cache.load(file).faults) == (outcome.lenses, outcome.faults)
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:3000] + bytes(8) + whole[3008:]):
        file.write_bytes(damaged)
        assert cache.load(file) is None
    cache.store(file / "below a file" / "poses.npz", outcome)
    assert "cannot be cached" in capsys.readouterr().err


def test_many_photos_are_matched_with_those_that_share_features():
    random = np.random.default_rng(0)
    places = random.integers(0, 256, (20, 100, 128))
    descriptors = [places[i % 20][random.permutation(100)[:70]] for i in range(100)]
    pairs = pairs_to_match(100, descriptors.__getitem__)
    assert {(i, j) for i in range(100) for j in range(i + 20, 100, 20)} <= set(pairs)
    assert len(pairs) <= 1300
