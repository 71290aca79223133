"""Stereo against the ray caster's true depths, and against planes whose depth is known in closed form."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from splatbase.capture import progress
from splatbase.capture.capture import Photo, Pinhole
from splatbase.capture.options import CaptureOptions
from splatbase.capture.pixels import load_depth
from splatbase.capture.read import read_capture
from splatbase.capture.seeding import cloud, fuse, neighbours, seed
from splatbase.capture.seeding.depth_map import DepthMap
from splatbase.capture.seeding.fill import filled
from splatbase.capture.seeding.frames import Frame, Picture
from splatbase.capture.seeding.stereo import depth_maps
from splatbase.capture.seeding.votes import without_outvoted
from splatcli.town import TOWNS, write_town

CAMERA = Pinhole(96, 72, 110, 110, 48, 36)


def above_the_floor(heading, camera=CAMERA, distance=3.0):
    """Looks at the origin from 40° above the plane z = 0."""
    rotation = Rotation.from_euler("xz", [-130, heading], degrees=True).as_matrix()
    return Frame(camera, rotation, -distance * rotation[:, 2])


def true_map(frame):
    x, y = np.meshgrid(*((np.arange(side) + 0.5) for side in frame.camera.size))
    camera = frame.camera
    rays = np.dstack([(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, np.ones_like(x)]) @ frame.rotation.T
    inverse_depth = -rays[..., 2] / frame.position[2]
    floor = ((frame.position + rays / inverse_depth[..., None])[..., :2] * 12 + 128).astype(np.float32)
    texture = np.random.default_rng(0).integers(0, 256, (256, 256, 3), dtype=np.uint8)
    everywhere = np.ones(x.shape, bool)
    picture = Picture(frame, cv2.remap(texture, floor, None, cv2.INTER_CUBIC), everywhere, everywhere)
    planes = np.dstack([inverse_depth, *np.gradient(inverse_depth)[::-1]]).astype(np.float32)
    return DepthMap(picture, planes, everywhere, ~everywhere)


@pytest.mark.parametrize("other", [CAMERA, Pinhole(60, 90, 75, 80, 25, 50)], ids=["same cameras", "mixed cameras"])
def test_a_floor_is_found_from_35_degrees_apart(other):
    truth = [true_map(above_the_floor(*pose)) for pose in ((0,), (35, other), (-35,))]
    found = depth_maps([one.picture for one in truth], 0)[0]
    assert found.trusted.mean() > 0.6
    error = np.abs(found.planes - truth[0].planes)[found.trusted]
    assert np.quantile(error[:, 0] / truth[0].inverse_depth[found.trusted], 0.95) < 0.01
    assert np.median(error[:, 2]) < 0.2 * truth[0].planes[0, 0, 2]


def test_the_seed_decides_the_maps_and_the_threads_do_not(monkeypatch):
    pictures = [true_map(above_the_floor(heading)).picture for heading in (0, 20)]
    first, other = (depth_maps(pictures, number)[0].planes for number in (1, 2))
    monkeypatch.setattr(progress, "MAX_THREADS", 1)
    assert np.array_equal(depth_maps(pictures, 1)[0].planes, first) and not np.array_equal(first, other)


def test_masked_pixels_are_neither_matched_nor_seeded():
    pictures = [true_map(above_the_floor(heading)).picture for heading in (0, 20, -20)]
    used = np.ones((72, 96), bool)
    used[20:50, 30:60] = False
    maps = depth_maps([replace(pictures[0], used=used), *pictures[1:]], 0)
    assert not maps[0].trusted[~used].any() and maps[0].trusted[used].mean() > 0.6
    assert not fuse.is_first_choice(maps, 0, [1, 2])[~used].any()


def test_a_surface_that_four_photos_see_is_seeded_once_and_flat():
    maps = [true_map(above_the_floor(heading)) for heading in (0, 90, 180, 270)]
    chosen = [fuse.is_first_choice(maps, own, [other for other in range(4) if other != own]) for own in range(4)]
    parts = [fuse.surfels(*pair) for pair in zip(maps, chosen, strict=True)]
    spots = np.random.default_rng(0).uniform(-0.7, 0.7, (500, 3)) * [1, 1, 0]
    seeded_by = sum(cKDTree(xyz).query(spots)[0] < 0.03 for xyz, *_ in parts)
    assert np.mean(seeded_by == 1) > 0.85 and np.mean(seeded_by == 0) < 0.02
    thinnest = np.linalg.eigh(parts[0][2])[1][..., 0]
    assert np.median(np.abs(thinnest[:, 2])) > 0.95


def with_a_floater(found, trusted):
    planes, flags = found.planes.copy(), found.trusted.copy()
    planes[30:42, 40:56, 0] *= 1.3
    flags[30:42, 40:56] = trusted
    return replace(found, planes=planes, trusted=flags)


def test_a_surface_that_others_see_through_loses_its_trust():
    maps = [true_map(above_the_floor(heading)) for heading in (0, 15, -15)]
    voted = without_outvoted([with_a_floater(maps[0], True), *maps[1:]], [[1, 2], [0, 2], [0, 1]])
    assert not voted[0].trusted[30:42, 40:56].any()
    assert voted[0].trusted.mean() > 0.9 and voted[1].trusted.mean() > 0.95


def test_a_hole_is_filled_on_the_surface_and_not_where_stereo_strayed():
    maps = [true_map(above_the_floor(heading)) for heading in (0, 60, -60, 120, -120)]
    np.testing.assert_allclose(
        filled(with_a_floater(maps[0], False), maps[1:], 1).inverse_depth, maps[0].inverse_depth, rtol=0.03
    )


def test_a_street_is_seeded_on_its_surfaces_with_the_sky_far_away(tmp_path):
    write_town(tmp_path, replace(TOWNS["stroll"], width=160, height=120, street_photos=6, off_path=0), depth=True)
    capture = read_capture(tmp_path, CaptureOptions(depth_folder=tmp_path / "depth"))
    seeds, photo = seed(capture, "stereo", 0, 0), capture.train[2]
    truth, matched = load_depth(capture.root, photo) * capture.scale, seeds.surfaces[2]
    assert np.mean(np.abs((matched * truth)[(matched > 0) & (truth > 0)] - 1) < 0.05) > 0.75
    frame = Frame.of(photo, 1000)
    pixels, depths, inside = frame.project(seeds.xyz)
    in_the_sky = inside & frame.look_up(cv2.erode((truth == 0).view(np.uint8), np.ones((9, 9))) > 0, pixels)
    assert np.mean(depths[in_the_sky] > 10 * seeds.scene_depth(capture.train)) > 0.8


def test_the_work_levels_off_with_the_number_of_photos(town, monkeypatch):
    capture = read_capture(town, CaptureOptions())
    monkeypatch.setattr(cloud, "_MOST_PHOTOS", 6)
    monkeypatch.setattr(cloud, "_MOST_PIXELS", 8000)
    seeds = seed(capture, "stereo", 0, 0)
    pixels = [values.size for values in seeds.surfaces.values()]
    assert len(pixels) == 6 < len(capture.train) and 7000 < sum(pixels) < 8300


def test_a_choice_of_many_photos_covers_their_path():
    places = np.concatenate([np.linspace(0, 1, 90), np.linspace(1, 10, 10)])
    photos = [Photo(str(x), np.column_stack([np.eye(3), [x, 0, 0]]), CAMERA) for x in places]
    chosen = [photo.camera_to_world[0, 3] for photo in neighbours.spread_out(photos, 6)]
    assert np.abs(places[:, None] - chosen).min(axis=1).max() <= 2
