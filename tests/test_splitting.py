import pytest
import torch
from gsplat.cuda import _torch_impl as reference

from splatbase.densify import Densifier
from splatbase.splitting import split_lengthwise
from tests.render.oracle import random_scene


def trained_for_a_step(seed):
    params = {name: torch.nn.Parameter(value) for name, value in vars(random_scene(seed)[0]).items()}
    optimizers = {name: torch.optim.Adam([value]) for name, value in params.items()}
    for name, parameter in params.items():
        parameter.grad = torch.ones_like(parameter)
        optimizers[name].step()
    return params, optimizers


@pytest.mark.parametrize("seed", range(3))
def test_halves_lie_along_the_principal_axis_and_the_rest_is_untouched(seed):
    params, optimizers = trained_for_a_step(seed)
    before = {name: value.detach().clone() for name, value in params.items()}
    chosen = torch.rand(60, generator=torch.Generator().manual_seed(seed)) < 0.4
    state = {"count": torch.ones(60)}
    split_lengthwise(params, optimizers, state, chosen)

    covariances, _ = reference._quat_scale_to_covar_preci(before["quats"].double(), before["scales"].double().exp())
    variances, axes = torch.linalg.eigh(covariances[chosen])
    first, second = params["means"][:60][chosen], params["means"][60:]
    torch.testing.assert_close((first + second) / 2, before["means"][chosen])
    along = ((first - second) / 2 * axes[..., 2]).sum(dim=1).abs()
    torch.testing.assert_close(along, variances[:, 2].sqrt(), rtol=1e-3, atol=0)
    assert (params["scales"][60:] < before["scales"][chosen]).all() and len(state["count"]) == 60 + chosen.sum()
    for name, value in params.items():
        assert torch.equal(value[:60][~chosen], before[name][~chosen])
        assert name == "means" or torch.equal(value[:60][chosen], value[60:])
        moving = optimizers[name].state[value]["exp_avg"].flatten(1).any(dim=1)
        assert torch.equal(moving[:60], ~chosen) and not moving[60:].any()


def test_splitting_none_changes_nothing():
    params, optimizers = trained_for_a_step(0)
    means = params["means"].detach().clone()
    split_lengthwise(params, optimizers, {}, torch.zeros(60, dtype=torch.bool))
    assert torch.equal(params["means"], means)


def test_a_densifier_also_takes_gsplats_own_calls():
    shapes = {"means": 3, "scales": 3, "quats": 4, "opacities": 1}
    params = {name: torch.nn.Parameter(torch.full((3, width), 0.5)) for name, width in shapes.items()}
    optimizers = {name: torch.optim.Adam([parameter]) for name, parameter in params.items()}
    densifier = Densifier(refine_start_iter=0, refine_every=1, grow_scale3d=9, prune_scale3d=9, reset_every=0)
    centres = torch.zeros(1, 3, 2)
    centres.grad = torch.tensor([[[1.0, 0], [0, 0], [0, 1]]])
    info = {
        "means2d": centres,
        "radii": torch.ones(1, 3),
        "width": 8,
        "height": 8,
        "n_cameras": 1,
        "gaussian_ids": None,
    }
    densifier.step_post_backward(params, optimizers, densifier.initialize_state(), 1, info)
    assert len(params["means"]) == 5
