"""Each backbone through a whole run, and its own rules against plain restatements."""

import numpy as np
import pytest
import torch
from nerfstudio.scripts.exporter import ExportGaussianSplat
from nerfstudio.utils.eval_utils import eval_setup
from scipy.spatial.transform import Rotation
from scipy.stats import pearsonr

from crossgrad_ns.reconcile import reconcile_
from splatbase.backbones.anchors import FEATURES, OFFSETS, Decoder, bake, in_empty_voxels
from splatbase.backbones.fsgs import correlation
from splatbase.backbones.geometry import inverse_depths, pose_between
from splatbase.densify import TWIN
from splatbase.host.subject import find_subject
from splatbase.render import View, project
from tests.runs import ns_train, prepare, read_ply, same_model, train

BACKBONES = ["fsgs", "cor", "scaffold"]
GROWING = {"data__seeding": "points", "model__warmup_length": 2, "model__refine_every": 4}
GROWING |= {"model__densify_grad_thresh": 1e-5, "model__max_gaussians": 3000}


def stopped(method, town, folder, steps, after, **settings):
    trainer = prepare(method, town, folder, steps, **settings)
    for _ in range(after):
        trainer.take_step()
    trainer.stop_training = True
    trainer.train()
    return trainer


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_run_learns_grows_resumes_exactly_shows_and_exports(method, backbone, town, tmp_path):
    settings = GROWING | {"model__backbone": backbone, "model__dropout_rate": 0.1, "model__edge_threshold": 0.001}
    whole = prepare(method, town, tmp_path / "whole", 30, **settings)
    untrained, seeded = whole.pipeline.scores()["psnr"], whole.pipeline.model.num_points
    whole.train()
    assert whole.history.rows[-1]["psnr"] > untrained + 1
    assert seeded < whole.pipeline.model.num_points <= 3000

    config = stopped(method, town, tmp_path / "parts", 30, 14, **settings).base_dir / "config.yml"
    ns_train(method, "--load-config", config)
    pipeline = eval_setup(config)[1]
    model, camera = pipeline.model, pipeline.datamanager.train_photos.camera(0)
    assert same_model(model, whole.pipeline.model)
    assert pipeline.scores()["psnr"] == pytest.approx(whole.history.rows[-1]["psnr"])
    ExportGaussianSplat(config, tmp_path).main()
    assert read_ply(tmp_path / "splat.ply") == read_ply(whole.base_dir / "splat.ply")
    for show in model.shows():
        model.shown = show
        assert model.get_outputs_for_camera(camera)["rgb"].std() > 0
    assert find_subject(model).distance > 0
    ns_train(method, "--load-config", config, "--max-num-iterations", 32, "--pipeline.model.max-gaussians", 1000)
    assert eval_setup(config)[1].model.num_points <= 1000


@pytest.mark.gpu
@pytest.mark.parametrize("backbone", BACKBONES)
def test_each_trains_on_a_gpu_as_on_the_cpu(backbone, town, tmp_path):
    settings = GROWING | {"model__backbone": backbone, "model__max_gaussians": 400, "model__background_color": "black"}
    settings |= {"model__stop_split_at": 5, "data__held_out_photos": "aerial/001", "data__max_photo_size": 32}
    method = "crossgrad" if backbone == "scaffold" else "dropoutgs"
    on_gpu, on_cpu = (
        train(method, town, tmp_path / device, 6, machine__device_type=device, **settings) for device in ("cuda", "cpu")
    )
    assert on_gpu.pipeline.model.means.is_cuda and (on_gpu.base_dir / "splat.ply").exists()
    assert on_gpu.history.rows[-1]["psnr"] == pytest.approx(on_cpu.history.rows[-1]["psnr"], abs=0.5)


def test_the_correlation_is_pearsons():
    first, noise, chance = torch.rand(3, 9, 7, generator=torch.Generator().manual_seed(0))
    second, known = first + noise, chance > 0.3
    assert correlation(first, second, known) == pytest.approx(pearsonr(first[known], second[known])[0], abs=1e-5)
    assert correlation(first, second, known & False) == 0


def test_the_prior_is_the_nearest_point_of_each_pixel():
    points = torch.tensor([[0.1, 0.1, 2], [0.2, 0.2, 4], [-5, -5, 10], [0, 0, -1], [99, 0, 1]])
    found = inverse_depths(points, View(torch.eye(4), 1, 1, 1, 1, 2, 2))
    torch.testing.assert_close(found, torch.tensor([[0.1, 0], [0, 0.5]]))


def test_pseudo_cameras_lie_towards_the_nearest_that_faces_the_same_way():
    torch.manual_seed(0)
    poses = torch.eye(4)[:3].repeat(4, 1, 1)
    poses[:, 0, 3] = torch.tensor([0, 1, -0.1, -5])
    poses[2, :, :3] *= torch.tensor([-1, 1, -1])
    origins = torch.stack([View(pose_between(poses, 0), 1, 1, 1, 1, 2, 2).origin for _ in range(200)])
    assert origins.mean(dim=0).tolist() == pytest.approx([0.5, 0, 0], abs=0.06)


def test_fsgs_adds_gaussians_midway_from_a_lonely_one_to_its_neighbours(town, tmp_path):
    settings = GROWING | {"model__backbone": "fsgs", "model__densify_grad_thresh": "inf", "model__gap_angle": 0.9}
    trainer = prepare(
        "crossgrad", town, tmp_path, 100, **settings | {"model__max_gaussians": 99_999, "model__spatial_order": False}
    )
    trainer.take_step()
    model = trainer.pipeline.model
    model.means.data *= 1e-3
    model.means.data[0] = model.backbone.cameras[0, :, 3] + 0.01
    means, count = model.means.detach().clone(), model.num_points
    model.step_post_backward(4)
    neighbours = (means - means[0]).norm(dim=1).argsort()[1:4]
    torch.testing.assert_close(model.means[count:], (means[0] + means[neighbours]) / 2)
    assert torch.equal(model.scales[count:], model.scales[neighbours])


def test_cors_models_part_prune_each_other_and_only_one_is_exported(town, tmp_path):
    trainer = stopped("crossgrad", town, tmp_path, 100, 6, model__backbone="cor", **GROWING)
    model = trainer.pipeline.model
    twin, means = model.strategy_state[TWIN], model.means.data
    assert torch.cdist(means[twin], means[~twin], compute_mode="donot_use_mm_for_euclid_dist").amin(dim=1).max() > 1e-3
    assert torch.equal(model.opacities[:, 0].sigmoid() > 1e-6, ~twin)
    means[0], model.step = 50, 20
    assert model.backbone.to_prune(means)[0] and not model.backbone.to_prune(means)[1:].all()


def test_reconciliation_covers_scaffolds_networks(town, tmp_path):
    settings = GROWING | {"model__backbone": "scaffold", "model__background_color": "black"}
    pipeline = prepare("crossgrad", town, tmp_path, model__reconciler="gradnorm", **settings).pipeline
    weight, alone = pipeline.model.decoder.first.weight, []
    for view in pipeline.datamanager.next_shares(0)[0]:
        pipeline.backpropagate(*view, False)
        alone.append(weight.grad)
        pipeline.model.zero_grad()
    plain = alone[0] + alone[1]
    reconcile_(alone[:1], alone[1:], "gradnorm")
    pipeline.compute_gradients(0, False)
    torch.testing.assert_close(weight.grad, alone[0], rtol=1e-4, atol=1e-9)
    assert (weight.grad - plain).norm() > 0.01 * plain.norm()


def test_baking_keeps_colours_that_follow_the_view():
    torch.manual_seed(0)
    anchors = {"means": 0.3 * torch.randn(40, 3), "offsets": torch.randn(40, OFFSETS, 3)}
    anchors |= {"features": torch.randn(40, FEATURES), "scales": torch.full((40, 6), -2.5)}
    decoder, poses = Decoder().requires_grad_(False), torch.eye(4).repeat(33, 1, 1)
    for head in (decoder.opacity, decoder.size, decoder.turn):
        head.weight.zero_()
    decoder.first.weight[:, -4:-1] *= 100
    poses[:, :3, :3], poses[:, 2, 3] = torch.tensor(Rotation.random(33, random_state=0).as_matrix()), 5
    unseen, *views = (View(pose, 60, 60, 16, 16, 32, 32) for pose in poses)

    def picture(gaussians, degree):
        return project(gaussians, unseen, degree).composite(torch.zeros(3)).rgb

    live = picture(decoder(anchors, unseen.origin), 0)
    plain, full = ((picture(bake(decoder, anchors, views, degree), degree) - live).abs().mean() for degree in (0, 3))
    assert full < 0.2 * plain


def test_one_anchor_goes_into_each_empty_voxel():
    points, taken = torch.randn(2, 300, 3, generator=torch.Generator().manual_seed(0))

    def voxels(xyz):
        return [tuple(row) for row in np.rint(xyz.numpy() / 0.5).astype(int)]

    assert sorted(voxels(points[in_empty_voxels(points, taken, 0.5)])) == sorted({*voxels(points)} - {*voxels(taken)})
