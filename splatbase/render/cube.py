"""Pictures through any lens, pieced together from pinhole views along the axes of a cube."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

# Tangents from a face's middle. Faces overlap and are blended, as each draws a large Gaussian a little differently.
_WHOLE, _REACH = 0.7, 1.3
_LARGEST = 4096
# Each face's rotation, in OpenGL axes.
_FACES = torch.tensor(
    [
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[-1, 0, 0], [0, 1, 0], [0, 0, -1]],
        [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
        [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
        [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    ]
).float()

DrawFace = Callable[[Tensor, float, int], dict[str, Tensor]]
"""From a rotation within the camera, a focal length and a side in pixels, to pictures [side, side, C]."""


def through_cube(directions: Tensor, draw: DrawFace) -> dict[str, Tensor]:
    """`directions` ([H, W, 3]) have length 1, in the camera's OpenGL axes. "depth" becomes the distance along each."""
    step = float((directions[1:] - directions[:-1]).norm(dim=2).median()) if len(directions) > 1 else 1.0
    side = min(math.ceil(2 * _REACH / max(step, 1e-6)), _LARGEST)
    pictures, total = {}, directions.new_zeros(*directions.shape[:2], 1)
    for turn in _FACES:
        x, y, z = (directions @ turn.to(directions.device)).unbind(dim=2)
        tangents = torch.stack([x, -y], dim=2) / (-z[..., None]).clamp_min(1e-6)
        weights = ((_REACH - tangents.abs()) / (_REACH - _WHOLE)).clamp(0, 1).prod(dim=2) * (z < 0)
        if not (chosen := weights > 0).any():
            continue
        grid, weight = tangents[chosen][None, None] / _REACH, weights[chosen][:, None]
        total[chosen] += weight
        for name, face in draw(turn, side / 2 / _REACH, side).items():
            values = grid_sample(face.permute(2, 0, 1)[None], grid, padding_mode="border", align_corners=False)[0, :, 0]
            if name not in pictures:
                pictures[name] = face.new_zeros(*directions.shape[:2], face.shape[2])
            pictures[name][chosen] += weight * (values / -z[chosen] if name == "depth" else values).T
    return {name: picture / total.clamp_min(1e-9) for name, picture in pictures.items()}
