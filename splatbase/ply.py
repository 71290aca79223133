"""Writing Gaussians as the PLY that splat viewers read, with the content of `ns-export gaussian-splat`'s."""

from collections.abc import Sequence
from typing import BinaryIO

import torch
from torch import Tensor

from splatbase.ply_format import write_vertices
from splatbase.render import Gaussians

_INVISIBLE_LOGIT = -5.5373  # an opacity of 1/255


def visible_count(gaussians: Gaussians) -> int:
    """Of the Gaussians that a file holds."""
    return int((gaussians.opacities >= _INVISIBLE_LOGIT).sum())


def is_written(gaussians: Gaussians) -> Tensor:
    """[N] bool: whether each is finite, and opaque enough to be seen."""
    total = sum(values.detach().flatten(1).sum(dim=1) for values in vars(gaussians).values())
    return total.isfinite() & (gaussians.opacities[:, 0] >= _INVISIBLE_LOGIT)


def write_ply(gaussians: Gaussians, file: BinaryIO, comments: Sequence[str] = ("Vertical Axis: z",)) -> None:
    rest = gaussians.features_rest.transpose(1, 2).flatten(1)
    columns = [gaussians.means, torch.zeros_like(gaussians.means), gaussians.features_dc, rest]
    table = torch.cat([*columns, gaussians.opacities, gaussians.scales, gaussians.quats], dim=1).detach()
    kept = is_written(gaussians)
    table = table if kept.all() else table[kept]

    def numbered(prefix: str, count: int) -> list[str]:
        return [f"{prefix}_{number}" for number in range(count)]

    names = ["x", "y", "z", "nx", "ny", "nz", *numbered("f_dc", 3), *numbered("f_rest", rest.shape[1]), "opacity"]
    names += numbered("scale", 3) + numbered("rot", 4)
    vertices = table.cpu().numpy().astype("<f4", copy=False).view([(name, "<f4") for name in names])[:, 0]
    write_vertices(file, vertices, *comments)
