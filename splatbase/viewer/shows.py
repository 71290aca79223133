"""Ways of showing a model, and their colour keys. The viewer and the report share them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Colour = tuple[int, int, int]
CAMERA_COLOUR = (255, 60, 140)


@dataclass(frozen=True)
class Key:
    """A scale of colours, and what its ends mean."""

    colours: str | tuple[Colour, ...]
    """The name of one of Matplotlib's colour maps, or evenly spaced colours."""
    low: str
    high: str

    def _table(self) -> Tensor:
        import matplotlib  # slow to import

        if isinstance(self.colours, str):
            return torch.tensor(matplotlib.colormaps[self.colours](range(256))[:, :3]).float()
        stops = torch.tensor(self.colours).T[None] / 255
        return torch.nn.functional.interpolate(stops, 256, mode="linear", align_corners=True)[0].T

    def paint(self, values: Tensor) -> Tensor:
        """From [..., 1], between 0 and 1, to [..., 3]."""
        return self._table().to(values.device)[(255 * values[..., 0].nan_to_num().clamp(0, 1)).long()]

    @property
    def gradient(self) -> str:
        """In CSS."""
        stops = (255 * self._table()[::17]).round().int().tolist()
        return f"linear-gradient(to right, {', '.join(f'rgb({r} {g} {b})' for r, g, b in stops)})"


DEPTH_KEY = Key("turbo", "near", "far")
DIFFERENCE_KEY = Key("inferno", "the same", "25% or more apart")


def displayed_depth(depth: Tensor, alpha: Tensor) -> Tensor:
    """From 0 to 1, without the few nearest and farthest pixels, which would use up the scale. Both are [H, W, 1]."""
    drawn = depth[alpha > 0.5 * alpha.max()]
    if not len(drawn):
        return torch.ones_like(depth)
    near, far = drawn[:: len(drawn) // 10_000 + 1].quantile(depth.new_tensor([0.02, 0.95]))
    return torch.where(alpha > 0.1 * alpha.max(), (depth - near) / (far - near + 1e-12), 1).clamp(0, 1)


def painted_difference(first: Tensor, second: Tensor) -> Tensor:
    return DIFFERENCE_KEY.paint(4 * (first - second).abs().mean(dim=2, keepdim=True))


@dataclass
class Percentage:
    """A slider's setting."""

    label: str
    value: int
    most: int


@dataclass(frozen=True)
class Show:
    name: str
    explanation: str
    draw: Callable[[Any, dict[str, Tensor]], dict[str, Tensor]]
    """From a camera and the usual outputs, to those that take their place."""
    key: Key | None = None
    setting: Percentage | None = None
