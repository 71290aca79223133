"""Ways of doing less in a step, each against the full work."""

from dataclasses import replace

import pytest
import torch
from gsplat.cuda._torch_impl import _spherical_harmonics as spherical_harmonics

from splatbase.densify import TWIN, sort_spatially
from splatbase.render import Gaussians, View, project
from splatbase.render.types import SH_CONSTANT
from splatbase.step.grid import Grid
from tests.render.oracle import random_scene
from tests.runs import prepare


@pytest.mark.parametrize("stride", [2, 3])
def test_grids_render_their_own_pixels_and_together_cover_each_once(stride):
    gaussians, view = random_scene(stride)
    whole = project(gaussians, view, 1).composite(torch.zeros(3)).rgb
    covered = torch.zeros(view.height, view.width)
    for grid in (Grid.in_turn(stride, 5 + turn) for turn in range(stride**2)):
        part = project(gaussians, grid.of_view(view), 1).composite(torch.zeros(3)).rgb
        # gsplat's rule cuts a splat at the first tile's border beyond 3σ, and the tiles differ.
        assert (part - grid.of_picture(whole)).abs().max() < 0.012
        assert (part - grid.of_picture(whole)).abs().mean() < 2e-4
        grid.of_picture(covered).add_(1)
    assert (covered == 1).all()


def test_a_step_compares_the_same_pixels_of_render_and_photo(town, tmp_path):
    settings = {"model__num_downscales": 0, "model__pixel_stride": 2, "data__seeding": "points"}
    pipeline = prepare("dropoutgs", town, tmp_path, 100, model__background_color="black", **settings).pipeline
    model, (camera, batch), black = pipeline.model, pipeline.datamanager.train_photos[0], torch.zeros(3)
    model.step = model.config.stride_stop
    render, photo = model.get_outputs(camera)["rgb"], model.target(batch, black).photo
    assert photo.shape == (48, 64, 3)
    model.step = model.num_train_data
    assert torch.equal(model.target(batch, black).photo, photo[1::2, 1::2])
    assert (model.get_outputs(camera)["rgb"] - render[1::2, 1::2]).abs().mean() < 1e-3


def test_sorting_keeps_each_row_with_its_moments_and_brings_neighbours_together():
    means = torch.randn(4000, 3, generator=torch.Generator().manual_seed(0))
    params = {"means": torch.nn.Parameter(means.clone()), "scales": torch.nn.Parameter(2 * means)}
    optimizers = {name: torch.optim.Adam([p], lr=0, betas=(0.0, 0.5)) for name, p in params.items()}
    for name, parameter in params.items():
        parameter.grad = means.clone()
        optimizers[name].step()
    state = {TWIN: means[:, 0] > 0}
    sort_spatially(params, optimizers, state)
    after = params["means"].detach()
    assert torch.equal(after.sort(dim=0).values, means.sort(dim=0).values)
    assert torch.equal(params["scales"], 2 * after) and torch.equal(state[TWIN], after[:, 0] > 0)
    assert all(torch.equal(optimizers[name].state[p]["exp_avg"], after) for name, p in params.items())
    assert after.diff(dim=0).norm(dim=1).mean() < 0.2 * means.diff(dim=0).norm(dim=1).mean()


def test_higher_harmonics_and_dropout_take_their_turns(method, town, tmp_path):
    settings = {"model__sh_every": 3, "model__sh_degree_interval": 1, "model__rdr_every": 2, "model__rdr_weight": 1}
    trainer = prepare(method, town, tmp_path, 100, data__seeding="points", **settings)
    model, moved, dropped = trainer.pipeline.model, [], []
    for step in range(7):
        before = model.features_rest.detach().clone()
        model.step_cb(trainer.optimizers, step)
        dropped.append("rdr_loss" in trainer.train_iteration(step)[1])
        moved.append(not torch.equal(before, model.features_rest))
    assert moved == [False, False, False, True, False, False, True]
    assert dropped == [True, False] * 3 + [True]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_held_harmonics_act_as_fixed_colours(device):
    scene, view = random_scene(0)
    shading = spherical_harmonics(
        3, scene.means - view.origin, torch.cat([0 * scene.features_dc[:, None], scene.features_rest], 1)
    )
    view, found = replace(view, world_to_camera=view.world_to_camera.to(device)), []
    for one, degree in ((scene, 3), (replace(scene, features_dc=scene.features_dc + shading / SH_CONSTANT), 0)):
        leaves = [tensor.to(device).requires_grad_() for tensor in vars(one).values()]
        rgb = project(Gaussians(*leaves), view, degree, hold_harmonics=True).composite(leaves[0].new_zeros(3)).rgb
        *gradients, by_rest = torch.autograd.grad(rgb.square().sum(), leaves, allow_unused=True)
        found.append([gradient.cpu() for gradient in gradients])
        assert by_rest is None
    torch.testing.assert_close(*found, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("mode", ["SO3xR3", "SE3"])
def test_optimised_poses_are_nerfstudios(town, tmp_path, mode):
    pipeline = prepare("crossgrad", town, tmp_path, model__camera_optimizer__mode=mode).pipeline
    model, (camera, _) = pipeline.model, pipeline.datamanager.train_photos[3]
    model.camera_optimizer.pose_adjustment.data.normal_(0, 0.3, generator=torch.Generator().manual_seed(0))
    expected = View.pose_from_opengl(model.camera_optimizer.apply_to_camera(camera)[0])
    torch.testing.assert_close(model.training_view(camera).world_to_camera, expected)
