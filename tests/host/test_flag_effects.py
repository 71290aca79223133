"""Flags whose effect on a step can be worked out by hand."""

import math
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.render.oracle import DenseRender
from tests.runs import prepare, train

STILL = {f"optimizers__{name}__optimizer__lr": 0 for name in ("opacities", "scales", "quats", "features_dc")}
PLAIN = {"data__seeding": "points", "model__background_color": "black", "model__num_downscales": 0}


@pytest.mark.parametrize(("mode", "absgrad"), [("antialiased", False), ("classic", True)])
def test_a_training_render_and_its_screen_gradient_follow_the_flags(method, town, tmp_path, mode, absgrad):
    settings = {"model__rasterize_mode": mode, "model__use_absgrad": absgrad, "model__max_gaussians": 80}
    pipeline = prepare(method, town, tmp_path, **settings, **PLAIN).pipeline
    model, (camera, _) = pipeline.model, pipeline.datamanager.train_photos[0]
    model.scales.data -= 2  # antialiasing dims small Gaussians
    image = model.get_outputs(camera)["drawing"].image
    rgb, weights = image.rgb, torch.randn(48, 64, 3, generator=torch.Generator().manual_seed(0))
    dense, other = (
        DenseRender(model.gaussians(), model.view_of(camera), 0, torch.zeros(3), antialiased)
        for antialiased in (mode == "antialiased", mode != "antialiased")
    )
    assert (rgb - dense.rgb).abs().max() < 1e-4 < 1e-3 < (rgb - other.rgb).abs().max()
    for colours in (rgb, dense.rgb):
        (colours * weights).sum().backward()
    expected = dense.screen_gradient(absolute=absgrad)
    assert (image.screen_gradient.value - expected).abs().max() < 1e-3 * expected.abs().max()


def test_accumulated_gradients_are_summed_and_applied_together(method, town, tmp_path):
    def first_moments(accumulation):
        settings = STILL | PLAIN | {"optimizers__means__optimizer__lr": 1e-20, "model__sh_degree": 0}
        trainer = prepare(method, town, tmp_path / str(accumulation), 100, **settings)
        trainer.gradient_accumulation_steps["features_dc"] = accumulation
        optimizer, moments = trainer.optimizers.optimizers["features_dc"], []
        for _ in range(2):
            trainer.take_step()
            moments += [state["exp_avg"].clone() for state in optimizer.state.values()]
        return moments, optimizer.defaults["betas"][0]

    ((first, second), beta), ((together,), _) = first_moments(1), first_moments(2)
    torch.testing.assert_close(together, first + (second - beta * first), rtol=1e-3, atol=1e-8)


def test_opacities_decay_by_the_stated_factor(town, tmp_path):
    model = train(
        "crossgrad",
        town,
        tmp_path,
        100,
        model__opacity_decay=2,
        model__stop_split_at=0,
        model__settle_start=100,
        model__backdrop=False,
        **STILL,
    ).pipeline.model
    # The last tenth of this run is spared.
    torch.testing.assert_close(model.opacities.sigmoid(), torch.full_like(model.opacities, 0.1 * math.exp(-2 * 0.9)))


def test_a_darker_photo_gets_a_lower_gain(method, town, tmp_path):
    data = shutil.copytree(town, tmp_path / "town")
    photo = data / "images/aerial/001.png"
    Image.fromarray(np.asarray(Image.open(photo)) // 2).save(photo)
    on, off = (
        train(method, data, tmp_path / str(on), 100, model__compensate_exposure=on, **PLAIN) for on in (True, False)
    )
    dark, usual = (on.pipeline.model.exposures.gain(index) for index in (0, 1))
    assert (dark / usual).tolist() == pytest.approx([0.5**0.9] * 3, abs=0.07)
    assert off.pipeline.model.exposures.gain(0).tolist() == [1] * 3
    losses = []
    for vars(on.pipeline.model.config)["compensate_exposure"] in (True, False):
        losses.append(on.pipeline.backpropagate(*on.pipeline.datamanager.train_photos[0], False)[0]["main_loss"])
    assert losses[0] < 0.7 * losses[1]


@pytest.mark.parametrize("step", [0, 50, 100])
def test_dropgaussians_rate_rises_and_survivors_make_up_for_it(town, tmp_path, step):
    settings = {"model__dropout": "dropgaussian", "model__random_init": True, "model__num_random": 20_000}
    pipeline = prepare("dropoutgs", town, tmp_path, 100, **settings).pipeline
    model, factors = pipeline.model, []
    project, model.step = model.project, step
    model.project_to_train = lambda view, _, opacity_factor: factors.append(opacity_factor) or project(view)
    model.get_outputs(pipeline.datamanager.train_photos[0][0])
    rate = 0.2 * step / 100
    assert (factors[0] == 0).float().mean() == pytest.approx(rate, abs=0.01)
    assert factors[0].max() == pytest.approx(1 / (1 - rate))
