"""What keeps views off the photos' path clear."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from dropoutgs_ns.surfaces import floaters, surface_loss
from splatbase.capture.seeding.backdrop import backdrop
from splatbase.render import Image, View
from splatbase.terms.regularisers import Settling
from tests.runs import prepare, train
from tests.seeding.test_seeding import write_blank_ball
from tests.seeding.test_stereo import above_the_floor, true_map

STREET = {"data__train_photos": "street/*", "data__train_views": 4}


@pytest.fixture(scope="module")
def street(town, tmp_path_factory):
    return train("dropoutgs", town, tmp_path_factory.mktemp("street"), 40, model__max_angular_size=0.02, **STREET)


def test_only_what_hangs_before_a_matched_surface_is_a_floater():
    view, wall = View(torch.eye(4), 40, 40, 20, 20, 40, 40), torch.full((20, 20), 1 / 4)
    wall[:, 14:] = 0
    means = torch.tensor([[0, 0, 2], [0, 0, 3.9], [0, 0, 6], [0, 0, -2], [0.8, 0, 2], [5, 0, 2], [0, 0, 0]])
    assert floaters(means, [(view, wall)]).tolist() == [True, *[False] * 6]


def test_the_surface_loss_counts_matched_pixels_only():
    depth = torch.full((4, 6), 2.0, requires_grad=True)
    loss = surface_loss(Image(torch.zeros(4, 6, 3), torch.ones(4, 6), depth), torch.tensor([[1, 0.5, 0]] * 2))
    assert loss.item() == pytest.approx(math.log(2) / 3)
    loss.backward()
    assert (depth.grad[:, :2] > 0).all() and not depth.grad[:, 2:].any()


def test_no_gaussian_outgrows_its_distance(street):
    model = street.pipeline.model
    cameras = torch.tensor(
        np.array([photo.camera_to_world[:, 3] for photo in street.pipeline.datamanager.capture.train])
    )
    angles = model.scales.exp().amax(dim=1) / (model.means[:, None] - cameras).norm(dim=2).amin(dim=1)
    assert angles[~model.sky()].max().item() == pytest.approx(0.02, rel=0.01)


def test_the_backdrop_fills_unseen_directions_but_not_the_depth(street):
    model = street.pipeline.model
    ahead = model.view_of(street.pipeline.datamanager.train_photos[0][0])
    behind = replace(ahead, world_to_camera=torch.tensor([-1.0, 1, -1, 1])[:, None] * ahead.world_to_camera)
    with torch.no_grad():
        on_black, on_white = (model.render(behind, torch.full((3,), shade))["rgb"] for shade in (0.0, 1.0))
        assert (on_white - on_black).mean() < 0.03
        outputs = model.render(ahead, torch.ones(3))
        torch.testing.assert_close(outputs["rgb"], model.project(ahead).composite(torch.ones(3)).rgb, atol=5e-3, rtol=0)
    assert outputs["depth"].max() < model.config.sky_distance + 4


def test_a_longer_run_has_one_backdrop(street, town, tmp_path):
    longer = prepare("dropoutgs", town, tmp_path, 44, load_dir=street.base_dir, model__stop_split_at=0)
    longer.take_step()
    assert longer.pipeline.model.num_points < street.pipeline.model.num_points
    longer.train()
    assert longer.pipeline.model.num_points == street.pipeline.model.num_points


def test_a_cut_out_object_gets_no_backdrop(tmp_path):
    write_blank_ball(tmp_path, 3)
    assert not train("dropoutgs", tmp_path, tmp_path / "outputs").pipeline.model.sky().any()


def test_unseen_sky_is_pale_above_a_green_scene():
    pictures = [true_map(above_the_floor(heading)).picture.reduced(24) for heading in (0, 120, 240)]
    green = [replace(picture, colour=np.broadcast_to(np.uint8([40, 120, 30]), (18, 24, 3))) for picture in pictures]
    shell = backdrop([(picture, np.ones((18, 24))) for picture in green], np.zeros(3), np.array([0, 0, 1]), 10, 500)
    assert (shell.rgb[shell.xyz[:, 2] < -1] == [40, 120, 30]).all()
    red, _, blue = shell.rgb[shell.xyz[:, 2] > 5].T
    assert (blue > red).all() and red.min() > 150


def test_unseen_ground_has_the_colour_of_all_the_ground_and_not_of_one_patch():
    pictures = [true_map(above_the_floor(heading)).picture.reduced(24) for heading in (0, 120, 240)]
    views = [
        (replace(picture, colour=np.full((18, 24, 3), grey, np.uint8)), np.ones((18, 24)))
        for picture, grey in zip(pictures, (250, 50, 50), strict=True)
    ]
    shell = backdrop(views, np.zeros(3), np.array([0, 0, 1]), 10, 500)
    assert np.abs(shell.rgb[shell.xyz[:, 2] < -8] - np.mean([250, 50, 50])).max() < 50


def test_learning_slows_to_a_tenth_by_the_end(street):
    assert 0.003 <= street.optimizers.optimizers["scales"].param_groups[0]["lr"] < 0.004  # from 0.03


def test_sizes_in_pixels_follow_the_photos(town, tmp_path):
    full, half = (
        prepare("dropoutgs", town, tmp_path / str(size), data__max_photo_size=size).config.pipeline.model
        for size in (64, 32)
    )
    assert full.edge_min_radius == pytest.approx(2 * half.edge_min_radius)


def test_a_stored_run_keeps_the_recipe_that_it_ran_with(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored", tmp_path / "stored")
    model = eval_setup(stored / "format-1/dropoutgs/config.yml")[1].model
    assert not model.config.backdrop and model.config.squared_weight == 0 and model.config.max_angular_size == math.inf
    assert model.sky() is None and model.part(Settling).pace() == 1
