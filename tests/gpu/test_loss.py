"""The Triton loss: on a GPU, or in Triton's interpreter."""

import sys

import pytest
import torch

from splatbase.loss import gpu, photometric_loss
from splatbase.loss.trial import proven_gpu_loss
from tests.test_loss import assert_matches_splatfactos, image_pair

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("size", [(16, 22), (33, 45)])
def test_loss_and_gradients_match_splatfactos(size, monkeypatch):
    monkeypatch.setattr(gpu, "TILE", {"ROWS": 16, "COLUMNS": 32})
    assert_matches_splatfactos(size, 0.3, "cuda")


def test_it_takes_few_kernels_and_bytes():
    if "tests.second_device" not in sys.modules:
        pytest.skip("only the emulated device counts")
    counts = sys.modules["tests.second_device"].COUNTS
    pair = [side.detach().cuda().requires_grad_() for side in image_pair(48, 64)]
    for _ in range(2):
        counts.clear()
        torch.autograd.grad(photometric_loss(*pair), pair)
    assert counts["kernels"] <= 10 and counts["bytes"] <= 500 * 48 * 64
    assert not any(key.startswith("wait") for key in counts)


def test_a_kernel_that_goes_wrong_is_not_used(monkeypatch, capsys):
    device = torch.zeros(1).cuda().device
    assert proven_gpu_loss(device) is gpu.loss_and_gradients
    monkeypatch.setattr(gpu, "window_weights", lambda *_: torch.full((11,), 1 / 11).cuda())
    assert proven_gpu_loss(device) is None
    assert "failed its check" in capsys.readouterr().err
