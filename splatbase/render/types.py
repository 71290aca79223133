"""What goes into the rasterizer and what comes out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import torch
from torch import Tensor

# gsplat's conventions, which both back ends follow.
NEAR_PLANE = 0.01
FAR_PLANE = 1e10
BLUR = 0.3
GSPLAT_TILE = 16
MAX_SH_DEGREE = 3
SH_CONSTANT = math.sqrt(1 / (4 * math.pi))
ABSENT = -30.0
"""The opacity's logit of a Gaussian that only holds its place. It is neither drawn nor exported."""


@dataclass(frozen=True)
class Gaussians:
    """Splatfacto's parameters, under its names and before activation."""

    means: Tensor  # [N, 3]
    scales: Tensor  # [N, 3], logarithms
    quats: Tensor  # [N, 4], wxyz, of any length
    opacities: Tensor  # [N, 1], logits
    features_dc: Tensor  # [N, 3]
    features_rest: Tensor  # [N, K - 1, 3]

    @property
    def sh_degree(self) -> int:
        """The highest that there are coefficients for."""
        return math.isqrt(self.features_rest.shape[1] + 1) - 1

    def rows(self, chosen: Tensor | slice) -> Gaussians:
        """By a slice, by their indices, or by [N] bools."""
        return Gaussians(*(values[chosen] for values in vars(self).values()))


@dataclass(frozen=True)
class View:
    """A pinhole camera in OpenCV axes: x right, y down, z forward. Pixel centres lie at +0.5."""

    world_to_camera: Tensor  # [4, 4], on the Gaussians' device
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    near: float = NEAR_PLANE
    """Gaussians whose centres are at a smaller depth are not drawn."""
    blur: float = BLUR
    """The variance, in square pixels, that is added to each splat's. At most the default."""

    @staticmethod
    def pose_from_opengl(camera_to_world: Tensor) -> Tensor:
        """`world_to_camera` of a [3, 4] pose as Nerfstudio keeps it."""
        right, up, backward, position = camera_to_world.unbind(dim=1)
        rotation = torch.stack([right, -up, -backward])
        top = torch.cat([rotation, -rotation @ position[:, None]], dim=1)
        return torch.cat([top, top.new_tensor([[0, 0, 0, 1]])])

    @property
    def origin(self) -> Tensor:
        return -(self.world_to_camera[:3, 3] @ self.world_to_camera[:3, :3])

    @property
    def intrinsics(self) -> Tensor:
        """[3, 3]. A blocking copy would make the host wait for a GPU."""
        matrix = torch.tensor([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=torch.float32)
        return matrix.to(self.world_to_camera.device, non_blocking=True)

    def adjusted(self, change: Tensor) -> View:
        """Turned about its centre by `change[:, :3]` and moved by `change[:, 3]`, both in world axes."""
        rotation = self.world_to_camera[:3, :3] @ change[:, :3].T
        top = torch.cat([rotation, -rotation @ (self.origin + change[:, 3])[:, None]], dim=1)
        return replace(self, world_to_camera=torch.cat([top, self.world_to_camera[3:]]))

    def pixels_of(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The x, y and depth of points ([N, 3]), and whether each lies in the picture."""
        x, y, depth = torch.addmm(self.world_to_camera[:3, 3:], self.world_to_camera[:3, :3], points.T)
        x, y = x / depth * self.fx + self.cx, y / depth * self.fy + self.cy
        return x, y, depth, (depth > 0) & (x >= 0) & (y >= 0) & (x < self.width) & (y < self.height)

    def reduced(self, factor: int) -> View:
        """The view of an image whose `factor` × `factor` blocks were averaged, and its remainder cut."""
        lens = {name: getattr(self, name) / factor for name in ("fx", "fy", "cx", "cy")}
        return replace(self, **lens, width=self.width // factor, height=self.height // factor)


@dataclass
class ScreenGradient:
    """Filled in by a composite's backward pass, for densification."""

    absolute: bool
    """Whether to add up the pixels' contributions by magnitude (gsplat's `absgrad`)."""
    value: Tensor | None = None  # [N, 2]: the loss's gradient by each Gaussian's position, in pixels


@dataclass(frozen=True)
class Image:
    rgb: Tensor  # [H, W, 3], over the background and clamped to [0, 1]
    alpha: Tensor  # [H, W]
    depth_sum: Tensor | None = None  # [H, W], Σ weight × depth
    screen_gradient: ScreenGradient = field(default_factory=lambda: ScreenGradient(absolute=False))

    @property
    def depth(self) -> Tensor:
        """[H, W]: the expected depth along the camera's axis, and 0 where nothing was drawn."""
        assert self.depth_sum is not None, "composite with depth=True"
        return self.depth_sum / self.alpha.clamp(min=1e-10)


class Splats(Protocol):
    """Gaussians projected into one view and sorted. They can be composited any number of times."""

    view: View
    radii: Tensor  # [N] int32, in pixels; 0 when culled

    def composite(
        self, background: Tensor, keep: Tensor | None = None, depth: bool = False, absgrad: bool = False
    ) -> Image:
        """Blends the splats, or those where `keep` ([N] bool) is set, over a colour ([3])."""

    def composite_both(
        self, background: Tensor, keep: Tensor, depth: bool = False, absgrad: bool = False
    ) -> tuple[Image, Tensor]:
        """The image of all the splats, and the colours ([H, W, 3]) of only those in `keep`."""

    def frozen_but_opacities(self) -> Splats:
        """The same splats, whose images have a gradient by their opacities alone."""

    def weigh(self, pixel_map: Tensor) -> Tensor:
        """[N]: each splat's blending weight times `pixel_map` ([H, W]), summed over the pixels."""

    def map_ellipses(self, function: Callable[..., Tensor]) -> Tensor:
        """[N]: a function of the centres' x and y and the inverse covariances' xx, xy and yy, and 0 where culled."""
