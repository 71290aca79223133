"""An order of points in which neighbours lie together."""

import torch
from torch import Tensor


@torch.no_grad()
def morton_order(means: Tensor) -> Tensor:
    """[N] indices, along a Morton curve."""
    centred = means - means[:: len(means) // 1000 + 1].median(dim=0).values
    # Cells grow with the distance, as a capture's detail lies in its middle.
    cells = centred / (centred.norm(dim=1, keepdim=True) + centred.abs().mean() + 1e-30)
    bits = (cells.nan_to_num() * 511 + 512).int()
    for shift, kept in ((16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)):
        bits = (bits | bits << shift) & kept
    return (bits[:, 0] | bits[:, 1] << 1 | bits[:, 2] << 2).argsort(stable=True)
