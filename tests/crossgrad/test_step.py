import shutil
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchjd.aggregation import PCGrad

from crossgrad_ns.model import CrossGradModelConfig
from crossgrad_ns.strategy import GroupDensifier
from splatbase.host.flags import Run
from splatbase.terms.exposure import Exposures
from tests.runs import prepare, same_model, train

STILL = {"model__background_color": "black", "model__camera_optimizer__mode": "SO3xR3"}


def test_a_step_projects_each_tensors_two_gradients_and_sums_the_poses(town, tmp_path):
    pipeline = prepare("crossgrad", town, tmp_path, **STILL).pipeline
    model, opposed = pipeline.model, 0
    for step in range(5):
        (views,) = pipeline.datamanager.next_shares(step)
        assert [model.far[batch["image_idx"]] for _, batch in views] == [False, True]
        separate = []
        for view in views:
            model.zero_grad()
            pipeline.backpropagate(*view, False)
            separate.append({name: p.grad.flatten() for name, p in model.named_parameters() if p.grad is not None})
        model.zero_grad()
        pipeline.compute_gradients(step, False)
        for name, near in separate[0].items():
            pair = torch.stack([near, separate[1][name]]).double()
            expected = pair.sum(0) if "pose" in name else PCGrad()(pair)
            opposed += pair[0] @ pair[1] < 0
            actual = model.get_parameter(name).grad.flatten().double()
            torch.testing.assert_close(actual, expected, rtol=0, atol=1e-5 * float(pair.abs().max()))
    assert opposed > 0


def test_both_views_feed_densification_and_one_graph_lives_at_a_time(town, tmp_path):
    pipeline = prepare("crossgrad", town, tmp_path).pipeline
    render, earlier = pipeline.model.draw, []

    def watched(*args):
        assert all(splats() is None for splats in earlier)
        result = render(*args)
        earlier.append(weakref.ref(result.splats))
        return result

    pipeline.model.draw = watched
    pipeline.compute_gradients(0, False)
    assert len(earlier) == 2
    assert all(pipeline.model.strategy_state["count" + group].any() for group in ("near", "far"))


def test_a_minority_can_trigger_growth():
    state = {"grad2dnear": torch.tensor([9.0, 9]), "countnear": torch.tensor([9.0, 9])}
    state |= {"grad2dfar": torch.tensor([5.0, 0]), "countfar": torch.tensor([1.0, 0])}
    assert GroupDensifier().mean_gradient(state).tolist() == [5, 1]


def test_the_budget_is_released_gradually_and_in_full():
    strategy = GroupDensifier(max_gaussians=1000, refine_start_iter=30, refine_stop_iter=600, refine_every=33)
    allowed = [strategy.most_gaussians_at(step) for step in range(700) if strategy.refines_at(step)]
    assert allowed == sorted(allowed) and allowed[0] < 400 and allowed[-1] == 1000


@pytest.mark.parametrize(("stop_split_at", "seeded"), [(100, 30), (0, 90)])
def test_the_seeds_leave_room_for_densification_if_there_is_any(town, tmp_path, stop_split_at, seeded):
    trainer = prepare("crossgrad", town, tmp_path, model__max_gaussians=90, model__stop_split_at=stop_split_at)
    assert trainer.pipeline.model.num_points == seeded


@pytest.mark.parametrize(("photos", "budget"), [(10, 120_000), (40, 240_000), (80, 240_000), (120, 360_000)])
def test_the_budget_has_fewer_pixels_to_a_gaussian_when_the_photos_are_few(photos, budget):
    run = Run(steps=3000, photos=photos, pixels=60_000 * photos, scene_depth=1)
    assert CrossGradModelConfig().defaults(run)["max_gaussians"] == budget


def test_a_mean_moves_in_proportion_to_its_gaussians_size(town, tmp_path):
    moved = []
    for unit in (0, 0.02):
        trainer = prepare("crossgrad", town, tmp_path / str(unit), model__stride_unit=unit)
        model = trainer.pipeline.model
        before, sizes = model.means.detach().clone(), model.scales.detach().exp().amax(dim=1, keepdim=True)
        trainer.take_step()
        moved.append(model.means.detach() - before)
    assert moved[0].abs().max() > 1e-5
    torch.testing.assert_close(moved[1], moved[0] * (sizes / 0.02).clamp(0.02, 20), rtol=0.03, atol=2e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"data__pairing": "single"},
        {"data__pairing": "random"},
        {"model__densify_by_pixels": False, "model__split_lengthwise": False, "model__stride_unit": 0},
        {"model__reconciler": "cagrad"},
    ],
)
def test_options_train(town, tmp_path, settings):
    assert train("crossgrad", town, tmp_path, 60, **settings).history.rows[-1]["psnr"] > 15


def test_diagnostics_reach_tensorboard_and_change_nothing(town, tmp_path, monkeypatch):
    monkeypatch.setattr("nerfstudio.utils.writer.EVENT_WRITERS", writers := [])
    logged = train("crossgrad", town, tmp_path / "logged", 12, vis="tensorboard", pipeline__steps_per_variance=5)
    writers.pop().tb_writer.close()
    tags = EventAccumulator(str(logged.base_dir)).Reload().Tags()["scalars"]
    for ending in ("cosine/means", "conflict_rate/opacities", "Variance/between", "Variance/within"):
        assert any(tag.endswith(ending) for tag in tags)
    assert same_model(logged.pipeline.model, train("crossgrad", town, tmp_path / "plain", 12).pipeline.model)


def test_gains_follow_exposure_and_average_to_one():
    exposures, render = Exposures([False] * 3), torch.full((4, 4, 3), 0.4)
    for _ in range(10):
        for index, exposure in enumerate([0.8, 1.0, 1.25]):
            exposures.follow(index, 1.1 * exposure * render, render)
            exposures.update()
    assert [float(exposures.gain(index)[0]) for index in range(3)] == pytest.approx([0.8, 1.0, 1.25], rel=0.03)


def test_dropoutgs_parts_join_the_step_also_if_one_view_alone_has_a_depth_map_or_mask(town, tmp_path):
    data = shutil.copytree(town, tmp_path / "town", ignore=lambda folder, _: ["aerial"] * folder.endswith("depth"))
    for photo in data.glob("images/aerial/*.png"):
        Image.fromarray(np.tri(48, 64, 30, bool)).save(f"{photo}.mask.png")
    plain = prepare("crossgrad", data, tmp_path / "plain", 60, model__densify_grad_thresh="inf")
    settings = {"data__depth_folder": "depth", "model__dropout_rate": 0.3, "model__edge_threshold": 0.001}
    both = prepare("crossgrad", data, tmp_path / "both", 60, model__densify_grad_thresh="inf", **settings)
    assert plain.pipeline.compute_gradients(0, True)[0].keys() == {"main_loss"}
    losses = both.pipeline.compute_gradients(0, True)[0]
    assert losses.keys() == {"main_loss", "rdr_loss", "depth_loss"} and all(loss > 0 for loss in losses.values())
    untrained = both.pipeline.scores()["psnr"]
    for trainer in (plain, both):
        trainer.train()
    assert both.pipeline.model.num_points > 1.2 * plain.pipeline.model.num_points  # only edges make it grow
    assert both.history.rows[-1]["psnr"] > untrained + 1
