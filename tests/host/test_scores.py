import json

import pytest
import pytorch_msssim
import torch
from nerfstudio.scripts.eval import ComputePSNR
from nerfstudio.utils.eval_utils import eval_setup
from torchmetrics.functional.image import peak_signal_noise_ratio

from splatbase import metrics
from splatbase.host import scoring
from tests.runs import train


def ns_eval(trainer):
    path = trainer.base_dir / "scores.json"
    ComputePSNR(trainer.base_dir / "config.yml", path).main()
    return json.loads(path.read_text(), parse_constant=pytest.fail)["results"]


def test_psnr_and_ssim_are_splatfactos(finished):
    pairs = [
        [side.permute(2, 0, 1)[None] for side in (comparison.outputs["rgb"], comparison.photo)]
        for _, comparison in scoring.compare_all(finished.pipeline.model, finished.pipeline.datamanager.held_out_photos)
    ]
    for key, oracle in (("psnr", peak_signal_noise_ratio), ("ssim", pytorch_msssim.ssim)):
        expected = sum(oracle(*pair, data_range=1.0) for pair in pairs) / len(pairs)
        assert finished.history.rows[-1][key] == pytest.approx(float(expected), abs=1e-4)


def test_the_model_scores_its_outputs_as_nerfstudios_scripts_ask(finished):
    pipeline = eval_setup(finished.base_dir / "config.yml")[1]
    camera, batch = pipeline.datamanager.held_out_photos[0]
    outputs = pipeline.model.get_outputs_for_camera(camera)
    scores, images = pipeline.model.get_image_metrics_and_images(outputs, batch)
    expected = peak_signal_noise_ratio(outputs["rgb"], batch["image"] / 255, data_range=1.0)
    assert scores["psnr"] == pytest.approx(float(expected), abs=1e-4)
    assert images["img"].shape[1] == 2 * batch["image"].shape[1]


def test_masked_psnr_is_that_of_the_pixels_kept():
    image, photo = torch.rand(2, 20, 30, 3, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(20, 30, 1, dtype=torch.bool)
    mask[:, :12] = True
    assert metrics.psnr(image, photo, mask) == pytest.approx(peak_signal_noise_ratio(image[:, :12], photo[:, :12], 1.0))
    assert metrics.psnr(image, image) == pytest.approx(100)


def test_avge_is_a_geometric_mean():
    assert metrics.avge(psnr=20, padded_ssim=0.75, lpips_vgg=0.2) == pytest.approx((0.01 * 0.5 * 0.2) ** (1 / 3))


def test_with_nothing_held_out_no_score_passes_for_a_held_out_one(method, town, tmp_path, capsys):
    scores = ns_eval(train(method, town, tmp_path, 5, data__hold_out_every=0))
    assert "train_psnr" in scores and all(key.startswith("train_") for key in scores)
    assert "Nothing was held out" in capsys.readouterr().out


def test_one_held_out_photo_gives_valid_json_and_an_empty_group(town, tmp_path):
    scores = ns_eval(train("crossgrad", town, tmp_path, 5, data__held_out_photos="street/004"))
    assert (scores["count_near"], scores["count_far"], scores["psnr_std"]) == (1, 0, 0)
    assert scores["psnr_near"] == scores["psnr"] and "psnr_far" not in scores


def test_lpips_loads_only_in_ns_eval_and_is_left_out_if_it_cannot(town, tmp_path, monkeypatch, capsys):
    attempts = []

    def offline(*args, **kwargs):
        attempts.append(args)
        raise OSError("no network")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", offline)
    trainer = train("dropoutgs", town, tmp_path, 5, model__lpips_net="alex")
    assert not attempts
    assert "lpips" not in ns_eval(trainer)
    assert len(attempts) == 1 and "LPIPS is left out" in capsys.readouterr().out


def test_lpips_is_torchmetrics_with_the_same_weights(town, tmp_path, monkeypatch):
    import torchvision
    from safetensors.torch import save_file
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    layers = torch.nn.Module()
    layers.features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    save_file(layers.state_dict(), tmp_path / "vgg.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: tmp_path / "vgg.safetensors")
    monkeypatch.setattr("torchvision.models.vgg16", lambda weights: layers)
    trainer = train("dropoutgs", town, tmp_path, 5, model__lpips_net="vgg", data__held_out_photos="street/004")
    scores = ns_eval(trainer)
    comparison = scoring.compare(trainer.pipeline.model, *trainer.pipeline.datamanager.held_out_photos[0])
    pair = [side.permute(2, 0, 1)[None] for side in (comparison.outputs["rgb"], comparison.photo)]
    for key, normalize in (("lpips", True), ("lpips_vgg", False)):
        expected = LearnedPerceptualImagePatchSimilarity("vgg", normalize=normalize)(*pair)
        assert scores[key] == pytest.approx(float(expected), rel=1e-3)
    assert scores["avge"] == pytest.approx(metrics.avge(scores["psnr"], scores["ssim_padded"], scores["lpips_vgg"]))
