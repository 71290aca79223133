"""What keeps a splat clear from viewpoints that no photo had: bounded sizes."""

import torch
from torch import Tensor

_MOST_CAMERAS = 32


@torch.no_grad()
def camera_distances(means: Tensor, cameras: Tensor) -> Tensor:
    """[N]: to the nearest of the cameras' positions ([C, 3]), or of a sample if they are many."""
    sample = cameras[:: -(-len(cameras) // _MOST_CAMERAS)]
    return torch.cdist(sample - sample[0], means - sample[0]).amin(dim=0)


@torch.no_grad()
def bound_sizes_(log_scales: Tensor, distances: Tensor, angle: float) -> None:
    """No standard deviation spans more than `angle` from its distance.

    Training alone does not see to that: a Gaussian that the photos see end-on, or from behind a surface, grows freely.
    """
    log_scales.clamp_(max=(angle * distances).clamp_min(1e-9).log()[:, None])
