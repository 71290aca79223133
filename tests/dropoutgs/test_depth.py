from dataclasses import replace

import pytest
import torch

from dropoutgs_ns import depth
from splatbase.render import Gaussians, project
from tests.render.oracle import random_scene
from tests.runs import prepare


def maps(seed):
    generator = torch.Generator().manual_seed(seed)
    rendered, prior, chance = 1 + torch.rand(3, 23, 30, generator=generator)
    return rendered, prior, chance > 1.2


def patch_by_patch(values, known, patch):
    local, overall, spread = torch.zeros_like(values), torch.zeros_like(values), values[known].std(correction=0)
    for top in range(0, len(values), patch):
        for left in range(0, values.shape[1], patch):
            inside = torch.zeros_like(known)
            inside[top : top + patch, left : left + patch] = True
            found = values[inside & known]
            local[inside & known] = (found - found.mean()) / (found.std(correction=0) + 0.01 * spread)
            overall[inside & known] = (found - found.mean()) / spread
    return local, overall


@pytest.mark.parametrize("patch", [5, 8, 17])
def test_the_loss_follows_its_definition(patch):
    rendered, prior, known = maps(patch)
    ours, theirs = (patch_by_patch(values, known, patch) for values in (rendered, prior))
    local, overall = ((a - b)[(a - b).abs() > 0.3].square().mean() for a, b in zip(ours, theirs, strict=True))
    torch.testing.assert_close(depth.depth_loss(rendered, prior, known, patch, 0.3), 0.1 * local + overall)


@pytest.mark.parametrize("case", ["scaled and shifted", "nothing known", "flat"])
def test_nothing_to_learn_gives_zero_and_a_finite_gradient(case):
    rendered, prior, known = maps(0)
    rendered = torch.ones_like(prior) if case == "flat" else rendered
    known = known & (case != "nothing known")
    loss = depth.depth_loss(rendered.requires_grad_(), 700 * rendered.detach() + 3, known, 5, 0.05)
    assert loss == 0 and torch.autograd.grad(loss, rendered)[0].isfinite().all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_pass_moves_one_parameter(device):
    scene, view = random_scene(0)
    gaussians = Gaussians(*(tensor.to(device).requires_grad_() for tensor in vars(scene).values()))
    view = replace(view, world_to_camera=view.world_to_camera.to(device))

    def moved(splats):
        total = splats.composite(torch.zeros(3, device=device), depth=True).depth.sum()
        gradients = torch.autograd.grad(total, list(vars(gaussians).values()), materialize_grads=True)
        return {
            name: gradient.cpu() for name, gradient in zip(vars(gaussians), gradients, strict=True) if gradient.any()
        }

    assert list(moved(project(depth.hard(gaussians), view, 0))) == ["means"]
    soft, whole = moved(project(gaussians, view, 0).frozen_but_opacities()), moved(project(gaussians, view, 0))
    torch.testing.assert_close(soft, {"opacities": whole["opacities"]})


def test_the_term_is_on_only_with_maps_and_knows_depth_from_disparity(town, tmp_path):
    def term(name, **settings):
        trainer = prepare("dropoutgs", town, tmp_path / name, model__depth_patch_sizes=[17, 17], **settings)
        return sum(trainer.pipeline.compute_gradients(step, False)[0].get("depth_loss", 0) for step in range(8))

    assert term("without") == 0
    right, wrong = (term(kind, data__depth_folder="depth", model__depth_kind=kind) for kind in ("depth", "disparity"))
    assert 0 < right < wrong
