"""No value makes a kernel leave its arrays. The check is compiled in, so it runs in a process of its own."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import torch

from splatbase.kernels.memory import load
from splatbase.kernels.threads import kernel, on_all_threads, run, worker
from splatbase.kernels.vector import lane
from splatbase.loss import photometric_loss
from splatbase.render import View, project
from tests.render.oracle import random_scene

WILD = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 3e38, -3e38, 1e-38, 1e9, -1e9, 88, -88, 20, -20, 1e4])


def test_wild_values_stay_in_bounds(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-m", __name__], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def spoil(tensor, share):
    return torch.where(torch.rand(tensor.shape) < share, WILD[torch.randint(len(WILD), tensor.shape)], tensor)


def render_wild_scene(seed):
    torch.manual_seed(seed)
    width, height, count = (int(torch.randint(low, high, ())) for low, high in ((1, 90), (1, 70), (0, 700)))
    gaussians, view = random_scene(seed, count * (seed % 20 > 0), width, height)
    for tensor in vars(gaussians).values():
        tensor.copy_(spoil(tensor, 0.05)).requires_grad_()
    lens = spoil(torch.tensor([view.fx, view.fy, view.cx, view.cy]), 0.08).tolist()
    view = View(spoil(view.world_to_camera, 0.02).requires_grad_(), *lens, width, height)
    factor = spoil(torch.ones(len(gaussians.means)), 0.05)
    splats = project(gaussians, view, seed % 4, antialiased=seed % 3 == 0, opacity_factor=factor)
    image, thinned = splats.composite_both(torch.rand(3), torch.rand(len(factor)) > 0.5, depth=True, absgrad=True)
    target = spoil(torch.rand(height, width, 3), 0.01)
    (photometric_loss(image.rgb, target) + photometric_loss(thinned, image.rgb) + image.depth.sum()).backward()
    assert image.rgb.isfinite().all() and thinned.isfinite().all()


@worker
def _read_past_the_end(queue, values):
    queue[0] = lane(load(values, 1), 0)


@kernel
def read_past_the_end(threads, args):
    on_all_threads(threads, _read_past_the_end, args)


if __name__ == "__main__":
    assert numba.config.BOUNDSCHECK
    with pytest.raises(IndexError):
        run(read_past_the_end, np.zeros(16, np.float32))
    for seed in range(300):
        render_wild_scene(seed)
