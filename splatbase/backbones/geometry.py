"""What FSGS and CoR-GS share: cameras that no photo had, and gaps between Gaussians."""

import torch
from torch import Tensor

from splatbase.render import View

_SIDESTEP = 0.1  # of the distance between the two cameras


def pose_between(poses: Tensor, first: int) -> Tensor:
    """`world_to_camera` at a random place between one of the OpenGL poses ([C, 3, 4]) and its nearest neighbour."""
    apart = (poses[:, :, 3] - poses[first, :, 3]).norm(dim=1)
    is_fit = (poses[:, :, :3] * poses[first, :, :3]).sum(dim=(1, 2)) > 1  # turned by less than 90°
    is_fit[first] = False
    second = int(apart.where(is_fit, torch.inf).argmin()) if is_fit.any() else first
    mixed = poses[first].lerp(poses[second], torch.rand(()))
    left, _, right = torch.linalg.svd(mixed[:, :3])
    position = mixed[:, 3] + _SIDESTEP * apart[second] * torch.randn(3)
    return View.pose_from_opengl(torch.cat([left @ right, position[:, None]], dim=1))


def nearest(points: Tensor, among: Tensor, ranks: list[int]) -> tuple[Tensor, Tensor]:
    """Distances and indices ([N, ranks]) of each point's neighbours, the nearest being rank 1; ∞ if lacking."""
    from scipy.spatial import cKDTree

    tree = cKDTree(among.detach().cpu().numpy(), balanced_tree=False)
    distances, indices = tree.query(points.detach().cpu().numpy(), k=ranks, workers=torch.get_num_threads())
    return torch.tensor(distances, dtype=torch.float32).to(points.device), torch.tensor(indices).to(points.device)


def inverse_depths(points: Tensor, view: View) -> Tensor:
    """[H, W]: of the nearest point in each pixel, and 0 where there is none."""
    x, y, depth, inside = view.pixels_of(points)
    pixel, value = (y.floor() * view.width + x.floor()).where(inside, 0).long(), (1 / depth).where(inside, 0)
    return points.new_zeros(view.height * view.width).scatter_reduce(0, pixel, value, "amax").view(view.height, -1)
