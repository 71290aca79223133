"""An independent renderer: gsplat's torch code for projection and SH, and a dense compositor, in float64."""

import torch
from gsplat.cuda import _torch_impl as reference

from splatbase.render import Gaussians, View


def dense_weights(offsets, conics, opacities, listed):
    """[N, H, W] blending weights of splats sorted from near to far, given [N, H, W, 2] offsets from the pixels."""
    dx, dy = offsets.unbind(-1)
    a, b, c = conics[:, :, None, None].unbind(1)
    alpha = (opacities[:, None, None] * torch.exp(-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy)).clamp(max=0.999)
    alpha = torch.where(listed & (alpha >= 1 / 255), alpha, 0)
    after = torch.cumprod(1 - alpha, dim=0)
    return torch.where(after > 1e-4, alpha * after / (1 - alpha), 0)


def pixel_centres(width, height, like):
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    return torch.stack([xs, ys], dim=-1).to(like) + 0.5


class DenseRender:
    def __init__(self, gaussians, view, sh_degree, background, antialiased=False, factor=None):
        g = Gaussians(*(tensor.double() for tensor in vars(gaussians).values()))
        pose = view.world_to_camera.double()
        covariances, _ = reference._quat_scale_to_covar_preci(g.quats, g.scales.exp(), compute_preci=False)
        projected = reference._fully_fused_projection(
            g.means, covariances, pose[None], view.intrinsics.double()[None], view.width, view.height,
            near_plane=view.near, calc_compensations=True,
        )  # fmt: skip
        self.radii, self.centres, depths, self.conics, compensations = (tensor[0] for tensor in projected)
        opacities = g.opacities.sigmoid()[:, 0] * (compensations if antialiased else 1)
        opacities = opacities * (1 if factor is None else factor)
        coefficients = torch.cat([g.features_dc[:, None], g.features_rest], dim=1)
        origin = -pose[:3, :3].T @ pose[:3, 3]
        colours = (reference._spherical_harmonics(sh_degree, g.means - origin, coefficients) + 0.5).clamp_min(0)

        self.order = order = torch.argsort(depths, stable=True)[self.radii[torch.argsort(depths, stable=True)] > 0]
        pixels = pixel_centres(view.width, view.height, pose)
        centres, radii = self.centres[order, None, None], self.radii[order, None, None, None]
        tile = (pixels / 16).floor()
        listed = ((tile >= ((centres - radii) / 16).floor()) & (tile < ((centres + radii) / 16).ceil())).all(-1)
        self.offsets = centres - pixels
        if self.offsets.requires_grad:
            self.offsets.retain_grad()
        self.weights = dense_weights(self.offsets, self.conics[order], opacities[order], listed)
        self.alpha = self.weights.sum(0)
        self.depth_sum = torch.einsum("nhw,n->hw", self.weights, depths[order])
        blended = torch.einsum("nhw,nc->hwc", self.weights, colours[order])
        self.rgb = (blended + (1 - self.alpha[..., None]) * background).clamp(0, 1)

    def per_gaussian(self, sorted_values):
        empty = sorted_values.new_zeros(len(self.radii), *sorted_values.shape[1:])
        return empty.index_put((self.order,), sorted_values)

    def screen_gradient(self, absolute):
        by_pixel = self.offsets.grad
        return self.per_gaussian((by_pixel.abs() if absolute else by_pixel).sum((1, 2)))

    def weigh(self, pixel_map):
        return self.per_gaussian((self.weights * pixel_map).sum((1, 2)))


def random_scene(seed, count=60, width=45, height=37, log_scale=-2.3, opacity=0.0):
    """Gaussians in front of, beside and behind a tilted camera with its principal point off centre."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(*shape, generator=generator)

    turn = 0.2 * normal(3, 3)
    pose = torch.eye(4)
    pose[:3, :3] = torch.linalg.matrix_exp(turn - turn.T)
    pose[:3, 3] = torch.tensor([0.1, -0.2, 2.5])
    means = normal(count, 3) * torch.tensor([0.9, 0.8, 0.6])
    means[::9] *= 3
    gaussians = Gaussians(
        means, log_scale + 0.7 * normal(count, 3), normal(count, 4), opacity + 2 * normal(count, 1),
        normal(count, 3), 0.3 * normal(count, 15, 3),
    )  # fmt: skip
    return gaussians, View(pose, 0.9 * width, 0.95 * width, 0.47 * width, 0.54 * height, width, height)
