from types import SimpleNamespace

import pytest
import torch
from gsplat.strategy import DefaultStrategy
from nerfstudio.configs.method_configs import all_methods
from nerfstudio.models.splatfacto import SplatfactoModel

from benchmarks.launch import ready_trainer
from splatbase.densify import Densifier
from splatbase.render import project
from tests.render.oracle import random_scene
from tests.runs import documented_flags, flags, prepare, train


def test_exactly_two_methods_are_registered_and_both_are_splatfactos():
    ours = {name: config for name, config in all_methods.items() if hasattr(config, "format_version")}
    assert sorted(ours) == ["crossgrad", "dropoutgs"]
    assert all(issubclass(config.pipeline.model._target, SplatfactoModel) for config in ours.values())


def test_at_full_length_the_baseline_has_splatfactos_settings(town, tmp_path):
    ours, stock = prepare("baseline", town, tmp_path, 30_000).config, all_methods["splatfacto"]
    differing = {
        name for name, value in vars(stock.pipeline.model).items() if getattr(ours.pipeline.model, name) != value
    }
    assert differing == {"_target", "random_scale"}
    for name, group in stock.optimizers.items():
        assert ours.optimizers[name]["optimizer"] == group["optimizer"]
        if group["scheduler"]:
            expected = vars(group["scheduler"]) | {"_target": None}
            assert vars(ours.optimizers[name]["scheduler"]) | {"_target": None} == pytest.approx(expected)


def test_a_fully_scaled_baseline_densifies_as_often_as_at_full_length(town, tmp_path):
    def densifications(steps, scaled):
        strategy = prepare(
            "baseline", town, tmp_path / str(steps), steps, model__fully_scaled=scaled
        ).pipeline.model.strategy
        return sum(map(strategy.refines_at, range(steps)))

    assert densifications(3000, True) == densifications(30_000, False) > 5 * densifications(3001, False)


def test_the_baseline_densifies(town, tmp_path):
    counts = [row["gaussians"] for row in train("baseline", town, tmp_path, 420).history.rows if "gaussians" in row]
    assert counts[-1] > counts[0]


def test_without_their_additions_both_methods_have_the_baselines_loss_and_gradients(method, town, tmp_path):
    off = {"model__rdr_weight": 0, "model__squared_weight": 0} if method == "dropoutgs" else {"data__pairing": "single"}
    same = {
        "model__sh_degree": 3,
        "model__sh_degree_interval": 1,
        "model__num_downscales": 1,
        "data__seeding": "points",
    }
    same |= {"model__resolution_schedule": 9, "model__warmup_length": 9, "model__background_color": "white"}
    same |= {"model__ssim_lambda": 0.2, "model__antialias_every": 0, "model__sh_every": 1}
    results = []
    for name, settings in ((method, off), ("baseline", {})):
        pipeline = prepare(name, town, tmp_path, **same, **settings).pipeline
        pipeline.model.step = 3
        with torch.no_grad():
            pipeline.model.scales.add_(0.3 * torch.randn(pipeline.model.scales.shape, generator=torch.manual_seed(0)))
        losses, _ = pipeline.compute_gradients(3, with_metrics=False)
        results.append([sum(losses.values()), *(parameter.grad for parameter in pipeline.model.gauss_params.values())])
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * theirs.abs().max().item())


def test_statistics_are_gsplats():
    ours, theirs = Densifier(), DefaultStrategy(absgrad=True, refine_scale2d_stop_iter=1)
    our_state, their_state = ours.initialize_state(), theirs.initialize_state()
    for seed in range(3):
        gaussians, view = random_scene(seed)
        gaussians.means.requires_grad_()
        splats = project(gaussians, view, 0)
        image = splats.composite(torch.zeros(3), absgrad=True)
        image.rgb.square().sum().backward()
        ours.observe(our_state, splats, image)
        info = {
            "width": view.width,
            "height": view.height,
            "n_cameras": 1,
            "gaussian_ids": None,
            "radii": splats.radii[None],
        }
        info["means2d"] = SimpleNamespace(absgrad=image.screen_gradient.value[None])
        theirs._update_state({"means": gaussians.means}, their_state, info)
    torch.testing.assert_close(our_state, their_state)


def test_the_documented_command_for_the_papers_crossgrad_leaves_only_splatfactos_settings(town, tmp_path):
    ours = ready_trainer("crossgrad", [*documented_flags("crossgrad"), *flags(town, tmp_path, 30_000)]).config
    baseline = prepare("baseline", town, tmp_path, 30_000, model__settle_start=30_000).config
    model, theirs = vars(ours.pipeline.model), vars(baseline.pipeline.model)
    # The order of the Gaussians changes no picture.
    assert {name for name in model.keys() & theirs if model[name] != theirs[name]} == {"_target", "spatial_order"}
    for name in ("means", "features_dc", "features_rest", "opacities", "scales", "quats"):
        (optimizer, schedule), (stock, stock_schedule) = (one.optimizers[name].values() for one in (ours, baseline))
        assert (optimizer.lr, optimizer.betas, schedule) == (stock.lr, (0.9, 0.999), stock_schedule)
