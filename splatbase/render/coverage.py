"""How many pixels a splat covers."""

import math

from torch import Tensor

from splatbase.render.types import Splats


def covered_pixels(splats: Splats) -> Tensor:
    """[N]: the area of each 3σ ellipse, times the share of its bounding box that lies inside the image."""

    def inside(x: Tensor, y: Tensor, xx: Tensor, xy: Tensor, yy: Tensor) -> Tensor:
        inverse = (xx * yy - xy * xy).clamp_min_(1e-20).reciprocal_()
        area = inverse.sqrt().mul_(9 * math.pi / 4)
        for centre, other, size in ((x, yy, splats.view.width), (y, xx, splats.view.height)):
            extent = (other * inverse).sqrt_().mul_(3)
            area *= (centre + extent).clamp_(0, size).sub_((centre - extent).clamp_(0, size)).div_(extent)
        return area.nan_to_num_(0, 0, 0)

    return splats.map_ellipses(inside)
