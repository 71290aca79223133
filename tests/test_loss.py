from unittest.mock import Mock

import pytest
import pytorch_msssim
import torch
from skimage.metrics import structural_similarity

from splatbase.loss import photometric_loss, ssim


def image_pair(height, width):
    generator = torch.Generator().manual_seed(height * width)
    image = torch.rand(height, width, 3, generator=generator)
    target = (image + 0.2 * torch.randn(image.shape, generator=generator)).clamp(0, 1)
    target[: height // 3] = image[: height // 3]
    return image.requires_grad_(), target.requires_grad_()


def assert_matches_splatfactos(size, scale, device="cpu"):
    pair = image_pair(*size)
    x, y = (side.double().permute(2, 0, 1)[None] for side in pair)
    expected = 0.7 * (x - y).abs().mean() + 0.3 * (1 - pytorch_msssim.ssim(x, y, data_range=1))
    expected = expected + 2 * (x - y).square().mean()
    actual = photometric_loss(*(side.to(device) for side in pair), 0.3, squared_weight=2)
    assert actual.item() == pytest.approx(expected.item(), abs=2e-6)
    for ours, theirs in zip(*(torch.autograd.grad(scale * loss, pair) for loss in (actual, expected)), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * theirs.abs().max().item())


@pytest.mark.filterwarnings("ignore:Skipping Gaussian Smoothing")
@pytest.mark.parametrize("size", [(11, 11), (16, 19), (37, 45), (64, 48), (23, 130), (6, 30), (5, 7)])
@pytest.mark.parametrize("scale", [1.0, 0.3])
def test_loss_and_gradients_match_splatfactos(size, scale):
    assert_matches_splatfactos(size, scale)


@pytest.mark.parametrize("capability", [80, 120])
def test_the_gpus_kernels_compile(capability, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from splatbase.loss import gpu

    run, built = triton.JITFunction.run, []
    driver = Mock(get_current_target=lambda: GPUTarget("cuda", capability, 32))
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", lambda *a, **k: built.append(run(*a, **k | {"warmup": True}).asm))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    gpu.loss_and_gradients(torch.zeros(3, 37, 48), torch.zeros(3, 37, 48), (0.8, 0.2, 0.0), 1 + (capability > 80))
    assert len(built) == 2
    assert all(f"sm_{capability}" in one["ptx"] and "tf32" not in one["ptx"] and one["cubin"] for one in built)


def test_loss_needs_no_gradient():
    image, target = image_pair(40, 50)
    assert photometric_loss(image.detach(), target.detach()) == photometric_loss(image, target)


def test_padded_ssim_is_ssim_of_images_framed_in_black():
    pair = [side.detach() for side in image_pair(30, 41)]
    framed = (torch.nn.functional.pad(side, (0, 0, 5, 5, 5, 5)).numpy() for side in pair)
    expected = structural_similarity(
        *framed, data_range=1, channel_axis=2, gaussian_weights=True, sigma=1.5, use_sample_covariance=False
    )
    assert ssim(*pair, padded=True).item() == pytest.approx(expected, abs=1e-5)
