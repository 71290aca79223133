"""Nerfstudio's cameras that are no pinholes."""

import warnings
from collections.abc import Callable

import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from torch import Tensor

from splatbase.errors import Refusal
from splatbase.render.cube import through_cube

Draw = Callable[[Cameras], dict[str, Tensor]]


def through_lens(camera: Cameras, draw: Draw, device: torch.device) -> dict[str, Tensor]:
    """What `camera` sees, from a function that draws only pinholes."""
    camera = camera.reshape((1,))
    kind = CameraType(camera.camera_type.item())
    if kind == CameraType.PERSPECTIVE and (camera.distortion_params is None or not camera.distortion_params.any()):
        return draw(camera)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # torch's, on how Nerfstudio indexes
        rays = camera.to("cpu").generate_rays(0)
    origin, rotation = rays.origins[0, 0], camera.camera_to_worlds[0, :, :3].cpu()
    if not torch.allclose(rays.origins, origin, atol=1e-6):
        raise Refusal(
            f"{kind.name} cameras cannot be rendered, as their rays start from different places. "
            "Use a perspective, fisheye, equirectangular or VR180 camera."
        )

    def draw_face(turn: Tensor, focal: float, side: int) -> dict[str, Tensor]:
        pose = torch.cat([rotation @ turn, origin[:, None]], dim=1)[None]
        return draw(Cameras(pose, focal, focal, side / 2, side / 2, side, side))

    return through_cube((rays.directions.nan_to_num() @ rotation).to(device), draw_face)
