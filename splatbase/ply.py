"""Writing Gaussians as the PLY that splat viewers read, with the content of `ns-export gaussian-splat`'s."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from splatbase.ply_format import write_header
from splatbase.render import Gaussians

_INVISIBLE_LOGIT = -5.5373  # an opacity of 1/255
_ROWS_AT_ONCE = 2**15  # the whole table would triple the memory that the Gaussians take


def is_written(gaussians: Gaussians) -> Tensor:
    """[N] bool: whether each is finite, and opaque enough to be seen."""
    total = torch.stack([values.detach().flatten(1).sum(dim=1) for values in vars(gaussians).values()]).sum(dim=0)
    return total.isfinite() & (gaussians.opacities[:, 0] >= _INVISIBLE_LOGIT)


def visible_count(gaussians: Gaussians) -> int:
    """Of the Gaussians that a file holds."""
    return int(is_written(gaussians).sum())


@torch.no_grad()
def write_ply(gaussians: Gaussians, file: BinaryIO, comments: Sequence[str] = ("Vertical Axis: z",)) -> None:
    def numbered(prefix: str, count: int) -> list[str]:
        return [f"{prefix}_{number}" for number in range(count)]

    rest = 3 * gaussians.features_rest.shape[1]
    names = ["x", "y", "z", "nx", "ny", "nz", *numbered("f_dc", 3), *numbered("f_rest", rest), "opacity"]
    names += numbered("scale", 3) + numbered("rot", 4)
    kept = is_written(gaussians)
    write_header(file, int(kept.sum()), np.dtype([(name, "<f4") for name in names]), comments)
    for start in range(0, len(kept), _ROWS_AT_ONCE):
        some = gaussians.rows(rows := slice(start, start + _ROWS_AT_ONCE))
        columns = [some.means, torch.zeros_like(some.means), some.features_dc, some.features_rest.mT.flatten(1)]
        table = torch.cat([*columns, some.opacities, some.scales, some.quats], dim=1)
        file.write(table.cpu().numpy()[kept[rows].cpu().numpy()].astype("<f4", copy=False).data)
