"""Pictures through any lens, pieced together from pinhole views along the axes of a cube."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

_REACH = 1.1  # of a face from its middle, as a tangent; past 1, so that no edge is sampled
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
    faces = _FACES.to(directions.device)
    nearest, pictures = (directions @ -faces[:, :, 2].T).argmax(dim=2), {}
    for number in nearest.unique().tolist():
        chosen = nearest == number
        x, y, z = (directions[chosen] @ faces[number]).T
        grid = torch.stack([x, -y], dim=1)[None, None] / (-z[:, None] * _REACH)
        for name, face in draw(_FACES[number], side / 2 / _REACH, side).items():
            values = grid_sample(face.permute(2, 0, 1)[None], grid, align_corners=False)[0, :, 0].T
            if name not in pictures:
                pictures[name] = face.new_zeros(*directions.shape[:2], face.shape[2])
            pictures[name][chosen] = values / -z[:, None] if name == "depth" else values
    return pictures
