import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from benchmarks.launch import ready_trainer
from tests.runs import documented_flags, flags, prepare, same_model, train
from tests.seeding.test_seeding import write_blank_ball


def test_training_improves_on_the_seeds_and_densifies(finished, method, town, tmp_path):
    untrained = prepare(method, town, tmp_path).pipeline
    assert finished.history.rows[-1]["psnr"] > untrained.get_average_eval_image_metrics()["psnr"] + 1
    assert finished.pipeline.model.num_points > untrained.model.num_points


def test_the_seed_decides_the_run(finished, method, town, tmp_path):
    again, other = (train(method, town, tmp_path / str(seed), 60, machine__seed=seed) for seed in (42, 7))
    assert same_model(again.pipeline.model, finished.pipeline.model)
    assert not same_model(other.pipeline.model, finished.pipeline.model)
    orders = [[run.pipeline.datamanager.views_at(step) for step in range(9)] for run in (again, other)]
    assert orders[0] != orders[1]


def test_schedules_stretch_unless_they_are_set(method, town, tmp_path):
    def saved(steps, **settings):
        trainer = prepare(method, town, tmp_path / str(steps), steps, **settings)
        return yaml.load((trainer.base_dir / "config.yml").read_text(), Loader=yaml.Loader)

    short, long = saved(100), saved(1000, model__warmup_length=7)
    assert long.pipeline.model.stop_split_at == 10 * short.pipeline.model.stop_split_at
    assert long.pipeline.model.warmup_length == 7
    assert [config.optimizers["means"]["scheduler"].max_steps for config in (short, long)] == [100, 1000]


@pytest.mark.parametrize(
    ("settings", "moved"),
    [
        ({"model__camera_optimizer__mode": "SO3xR3"}, "camera_optimizer.pose_adjustment"),
        ({"model__use_bilateral_grid": True, "model__color_corrected_metrics": True}, "bil_grids.grids"),
        ({"model__sh_degree": 0, "model__rasterize_mode": "antialiased"}, "gauss_params.features_dc"),
        (
            {"model__sh_degree": 2, "model__num_downscales": 3, "model__use_absgrad": False},
            "gauss_params.features_rest",
        ),
        ({"model__random_init": True, "model__num_random": 300, "model__reset_alpha_every": 4}, "gauss_params.means"),
        (
            {"model__output_depth_during_training": True, "vis": "tensorboard", "steps_per_eval_batch": 5},
            "gauss_params.quats",
        ),
    ],
)
def test_inherited_flags_train_and_reload(method, town, tmp_path, settings, moved):
    trainer = prepare(method, town, tmp_path, 24, model__stop_split_at=0 if "gauss" in moved else 20, **settings)
    before = trainer.pipeline.model.get_parameter(moved).clone()
    trainer.train()
    assert not torch.equal(trainer.pipeline.model.get_parameter(moved), before)
    assert same_model(eval_setup(trainer.base_dir / "config.yml")[1].model, trainer.pipeline.model)


def test_scale_regularisation_shortens_needles(method, town, tmp_path):
    def elongation(regularised):
        settings = {"model__use_scale_regularization": True, "model__max_gauss_ratio": 1.0} if regularised else {}
        model = train(method, town, tmp_path / str(regularised), 40, model__stop_split_at=0, **settings).pipeline.model
        return (model.scales.amax(1) - model.scales.amin(1)).mean()

    assert elongation(True) < elongation(False)


def test_masked_pixels_change_neither_training_nor_scores(method, town, tmp_path):
    runs = []
    for colour in (0, 255):
        data = shutil.copytree(town, tmp_path / str(colour) / "town")
        for path in data.glob("images/*/*.png"):
            photo, mask = np.array(Image.open(path)), np.full((48, 64, 3), 255, np.uint8)
            photo[9:21, 15:40], mask[9:21, 15:40] = colour, 0
            Image.fromarray(photo).save(path)
            (data / "masks" / path.parent.name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(mask).save(data / "masks" / path.parent.name / path.name)
        runs.append(train(method, data, data.parent, 30, data__seeding="stereo"))
    assert same_model(runs[0].pipeline.model, runs[1].pipeline.model)
    assert all(runs[0].history.rows[-1][key] == runs[1].history.rows[-1][key] for key in ("psnr", "ssim"))


def test_a_few_views_use_nothing_of_the_other_photos(town, tmp_path):
    settings = {"data__train_photos": "street/*", "data__train_views": 3}
    plain = train("dropoutgs", town, tmp_path / "plain", **settings)
    data = shutil.copytree(town, tmp_path / "town")
    used = {photo.name for photo in plain.pipeline.datamanager.capture.train}
    listing = json.loads((data / "transforms.json").read_text())
    for frame in listing["frames"]:
        if frame["file_path"] not in used:
            Image.new("RGB", (64, 48), "red").save(data / frame["file_path"])
            frame["transform_matrix"][0][3] += 5
    del listing["ply_file_path"]
    (data / "transforms.json").write_text(json.dumps(listing))
    assert len(used) == 3
    assert same_model(train("dropoutgs", data, tmp_path / "changed", **settings).pipeline.model, plain.pipeline.model)


def test_the_crop_box_hides_gaussians_but_not_from_scoring(finished):
    pipeline = eval_setup(finished.base_dir / "config.yml")[1]
    camera = pipeline.datamanager.held_out_photos[0][0]
    nowhere, everywhere = (OrientedBox.from_params((0.0,) * 3, (0.0,) * 3, (size,) * 3) for size in (1e-9, 1e9))
    whole = pipeline.model.get_outputs_for_camera(camera)
    assert whole["depth"].shape == (48, 64, 1)
    assert torch.equal(pipeline.model.get_outputs_for_camera(camera, everywhere)["rgb"], whole["rgb"])
    assert not pipeline.model.get_outputs_for_camera(camera, nowhere)["accumulation"].any()
    pipeline.model.set_background(torch.tensor([1.0, 0, 0]))
    assert pipeline.get_average_eval_image_metrics()["psnr"] == pytest.approx(
        finished.history.rows[-1]["psnr"], abs=0.01
    )


def test_the_count_is_capped_and_never_falls_to_nothing(method, town, tmp_path):
    capped = train(method, town, tmp_path / "capped", 40, model__max_gaussians=450, model__densify_grad_thresh=0)
    assert 400 < capped.pipeline.model.num_points <= 450
    assert train(method, town, tmp_path / "culled", model__cull_scale_thresh=0).pipeline.model.num_points > 0


def test_a_small_image_cache_changes_nothing(finished, method, town, tmp_path):
    trainer = train(method, town, tmp_path, 60, data__image_cache_gb=3e-5)
    assert 0 < sum(trainer.pipeline.datamanager._cache.bytes.values()) <= 30_000
    assert same_model(trainer.pipeline.model, finished.pipeline.model)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"machine__device_type": "mps"}, "mps"),
        ({"model__sh_degree": 4}, "SH degree 4"),
        ({"model__dropout_rate": 1.0}, "dropout-rate"),
        ({"model__rdr_weight": "nan"}, "rdr-weight"),
        ({"model__refine_every": 0}, "refine-every"),
        ({"model__max_gaussians": 10**9}, "max-gaussians"),
        ({"optimizers__scales__optimizer__lr": -1}, "scales.optimizer.lr"),
        ({"max_num_iterations": 0}, "max-num-iterations"),
        ({"data__train_views": 3, "data__seeding": "points"}, "seeding"),
    ],
)
def test_flags_out_of_range_are_refused_before_anything_is_written(town, tmp_path, settings, cause):
    with pytest.raises(SystemExit, match=cause):
        prepare("dropoutgs", town, tmp_path, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_transparent_photos_are_all_trained_on_and_scored_on_white(method, tmp_path, count):
    write_blank_ball(tmp_path, count)
    trainer = train(method, tmp_path, tmp_path / "outputs", 40)
    assert trainer.history.rows[-1]["train_psnr"] > 18
    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    assert pipeline.model.get_outputs_for_camera(pipeline.datamanager.train_photos[0][0])["rgb"][0, 0].min() > 0.95


def test_opacity_resets_spare_step_zero_and_leave_time_to_densify(town, tmp_path):
    # A period of 8 steps is shorter than the pause that 14 photos would ask for.
    settings = {"model__refine_every": 2, "model__reset_alpha_every": 4, "model__cull_alpha_thresh": 0.01}
    trainer = prepare("crossgrad", town, tmp_path, 40, **settings)
    model, counts, most_opaque = trainer.pipeline.model, [], []
    for _ in range(16):
        trainer.take_step()
        counts.append(model.num_points)
        most_opaque.append(model.opacities.sigmoid().max().item())
    assert most_opaque[0] > 0.09 and most_opaque[8] < 0.021
    assert counts[15] > counts[8]


@pytest.mark.parametrize("page", ["dropoutgs", "crossgrad"])
def test_the_documented_settings_of_the_papers_train(page, town, tmp_path):
    trainer = ready_trainer(page, [*documented_flags(page), *flags(town, tmp_path, 30, model__num_random=500)])
    untrained = trainer.pipeline.scores()["psnr"]
    trainer.train()
    assert trainer.history.rows[-1]["psnr"] > untrained + 1
