"""How many pixels a splat covers."""

import math

import torch
from torch import Tensor

from splatbase.render.types import Splats


def covered_pixels(splats: Splats) -> Tensor:
    """[N]: the area of each 3σ ellipse, times the share of its bounding box that lies inside the image."""
    centres, conics = splats.ellipses()
    xx, xy, yy = conics.unbind(dim=1)
    determinant = (xx * yy - xy * xy).clamp_min(1e-20)
    area = 9 * math.pi / determinant.sqrt()
    for centre, other, size in ((centres[:, 0], yy, splats.view.width), (centres[:, 1], xx, splats.view.height)):
        extent = 3 * (other / determinant).sqrt()
        area = area * ((centre + extent).clamp(0, size) - (centre - extent).clamp(0, size)) / (2 * extent)
    return torch.where(splats.radii > 0, area.nan_to_num(0, 0, 0), 0)
