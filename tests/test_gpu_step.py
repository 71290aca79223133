"""A step must not make the host wait for the device. Without a GPU, the calls that would are watched on the CPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from splatbase.loss import ssim
from tests.runs import prepare

WAITING = ("_local_scalar_dense", "nonzero", "masked_select", "index.Tensor", "is_nonzero")


class Waits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if any(name in str(function) for name in WAITING):
            self.seen.append(str(function))
        return function(*args, **kwargs or {})


def test_a_step_reads_nothing_back(method, town, tmp_path, monkeypatch):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    trainer = prepare(method, town, tmp_path, 1000, machine__device_type=device, model__warmup_length=0)
    for _ in range(18):
        trainer.take_step()
    if device == "cpu":  # the fused loss is the CPU's own
        for user in ("splatbase.host.model", "dropoutgs_ns.rdr"):
            monkeypatch.setattr(f"{user}.photometric_loss", lambda image, target, *_: 1 - ssim(image, target))
    with Waits() as waits:
        for _ in range(4):
            trainer.take_step()
    # gsplat reads the number of tile entries once in each projection.
    projections = 4 * len(trainer.pipeline.datamanager.views_at(0)) if device == "cuda" else 0
    assert waits.seen == ["aten._local_scalar_dense.default"] * projections
    with Waits() as waits:
        float(trainer.pipeline.model.means.detach().sum())
    assert waits.seen


@pytest.mark.parametrize("name", ["means", "opacities"])
def test_adam_is_fused(finished, name):
    assert finished.optimizers.optimizers[name].defaults["fused"]
