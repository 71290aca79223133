"""One view's way through a step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from splatbase.render import Gaussians, Image, Splats
from splatbase.render.types import ABSENT


@dataclass(frozen=True)
class Target:
    """A photo as a render is compared with it."""

    photo: Tensor  # [H, W, 3], on the render's background
    mask: Tensor | None  # [H, W, 1]: 1 where the photo counts, else 0
    depth: Tensor | None  # [H, W]: its depth map, and 0 where that is unknown
    is_transparent: bool

    @staticmethod
    def of(reduced: dict[str, Tensor], background: Tensor) -> Target:
        """From a batch's pictures as floats."""
        image, depth = reduced["image"], reduced.get("depth_image")
        is_transparent = image.shape[2] == 4
        if is_transparent:
            planes = image.permute(2, 0, 1)  # keeps the layout that the loss is fastest on
            behind = background.expand(*image.shape[:2], 3).permute(2, 0, 1)
            image = torch.addcmul(planes[:3] * planes[3:], 1 - planes[3:], behind).permute(1, 2, 0)
        return Target(image, reduced.get("mask"), None if depth is None else depth[..., 0], is_transparent)

    def masked(self, image: Tensor) -> Tensor:
        return image if self.mask is None else image * self.mask

    @property
    def used(self) -> Tensor | None:
        """The mask, as bools."""
        return None if self.mask is None else self.mask > 0


@dataclass(frozen=True)
class Drawing:
    gaussians: Gaussians
    splats: Splats
    image: Image
    thinned: Tensor | None = None
    """The colours ([H, W, 3]) of a random sub-model, if one was drawn too."""

    def forget_absent(self) -> None:
        """Marks those Gaussians as culled, so that densification does not count this view for them."""
        self.splats.radii = self.splats.radii * (self.gaussians.opacities[:, 0] > ABSENT)


@dataclass(frozen=True)
class ViewPass:
    photo: int
    """Its index among the training photos."""
    target: Target
    background: Tensor
    drawing: Drawing
    rgb: Tensor
    """The drawing's colours, corrected for this photo's camera."""
