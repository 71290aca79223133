import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from crossgrad_ns.grouping import group_photos, natural_gap
from crossgrad_ns.pairing import Pairs
from splatbase.capture.options import CaptureOptions
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import seed
from splatbase.errors import Refusal
from splatcli.town import TOWNS, write_town

VARIANTS = ["balanced", "mostly-street", "mostly-aerial", "long-street"]


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    """The benchmark's cameras, with tiny photos."""
    found = {}
    for name in VARIANTS:
        write_town(folder := tmp_path_factory.mktemp(name), replace(TOWNS[name], width=40, height=30))
        capture = read_capture(folder, CaptureOptions())
        found[name] = capture, seed(capture, "points", 0, 0)
    return found


def accuracy(capture, seeds, rule):
    groups = group_photos(capture, seeds, rule).by_name(capture)
    return np.mean([(group == "far") == ("aerial" in name) for name, group in groups.items()])


@pytest.mark.parametrize("rule", ["auto", "altitude", "names"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_street_is_told_from_air(towns, variant, rule):
    assert accuracy(*towns[variant], rule) >= 0.98


def test_the_radial_split_fails_on_a_long_street_and_on_a_minority(towns):
    assert accuracy(*towns["long-street"], "radial") < 0.8
    assert accuracy(*towns["mostly-street"], "radial") < 0.7
    assert accuracy(*towns["mostly-street"], "footprint") >= 0.98


def test_a_zoom_lens_makes_a_far_camera_near(towns):
    capture, seeds = towns["balanced"]
    aerial = next(photo for photo in capture.held_out if "aerial" in photo.name)
    zoomed = replace(aerial, camera=replace(aerial.camera, fx=8 * aerial.camera.fx, fy=8 * aerial.camera.fy))
    assert group_photos(replace(capture, held_out=[aerial, zoomed]), seeds, "footprint").far[-2:].tolist() == [
        True,
        False,
    ]


def test_held_out_photos_do_not_move_the_rule(towns):
    capture, seeds = towns["mostly-street"]
    count = len(capture.train)
    fewer = group_photos(replace(capture, held_out=[]), seeds, "radial")
    assert np.array_equal(group_photos(capture, seeds, "radial").far[:count], fewer.far)


def test_a_range_without_a_gap_is_cut_and_one_distance_is_one_group(towns):
    capture, seeds = towns["mostly-aerial"]
    aerial = replace(capture, train=[photo for photo in capture.train if "aerial" in photo.name], held_out=[])
    grouping = group_photos(aerial, seeds, "auto")
    assert "One group" in grouping.description and not grouping.far.any()
    zooms = zip(aerial.train, np.geomspace(1, 5, len(aerial.train)), strict=True)
    zoomed = [replace(one, camera=replace(one.camera, fx=zoom * one.camera.fx)) for one, zoom in zooms]
    grouping = group_photos(replace(aerial, train=zoomed), seeds, "auto")
    assert "median" in grouping.description and grouping.far.sum() == len(zoomed) // 2
    with pytest.raises(Refusal, match="matches every"):
        group_photos(aerial, seeds, "names")


@pytest.mark.parametrize(
    ("near", "far", "found"), [(90, 10, True), (96, 4, False), (10, 2, False), (3, 3, True), (1, 0, False)]
)
def test_a_gap_must_leave_three_photos_and_a_twentieth(near, far, found):
    values = np.concatenate([np.linspace(0, 0.3, near), np.linspace(2, 2.3, far)])
    gap = natural_gap(values)
    assert (gap is not None) == found
    assert not found or (values > gap).sum() == far


def pairs(pairing, far):
    return Pairs(pairing, far, random.Random)


def test_balanced_pairs_go_evenly_through_each_group():
    drawn = [pairs("balanced", [False] * 6 + [True] * 2).at(step) for step in range(12)]
    assert Counter(near for near, _ in drawn) == dict.fromkeys(range(6), 2)
    assert Counter(far for _, far in drawn) == {6: 6, 7: 6}


@pytest.mark.parametrize("is_minority_far", [True, False])
@pytest.mark.parametrize(("asked", "share"), [(None, 0.3), (0.5, 0.5), (0.1, 0.1)])
def test_a_minority_gets_its_share_of_the_views_and_each_photo_its_turn(is_minority_far, asked, share):
    far = [is_minority_far] * 2 + [not is_minority_far] * 18
    drawn = [Pairs("balanced", far, random.Random, asked).at(step) for step in range(200)]
    counts = Counter(photo for pair in drawn for photo in pair)
    assert counts[0] + counts[1] == pytest.approx(400 * share, abs=1)
    assert np.ptp([counts[photo] for photo in range(2, 20)]) <= 1
    assert not any(far[first] and not far[second] for first, second in drawn)


def test_random_pairs_ignore_the_groups_and_active_pairs_seek_another_loss():
    far = [False] * 3 + [True]
    assert Counter(photo for step in range(6) for photo in pairs("random", far).at(step)) == dict.fromkeys(range(4), 3)
    assert all(1 in pairs("active", far).at(step, [0.1, 0.9, 0.1, 0.1]) for step in range(8))
