"""Training on some of a photo's pixels.

Unlike a reduced photo, they hold its finest detail, and a few passes over the photos cover them all.
"""

from typing import NamedTuple

from torch import Tensor

from splatbase.render import View


class Grid(NamedTuple):
    """The pixels `[y::stride, x::stride]`."""

    stride: int = 1
    x: int = 0
    y: int = 0

    @staticmethod
    def in_turn(stride: int, turn: int) -> Grid:
        """Any `stride`² successive turns take each pixel once, and successive ones share no column."""
        return Grid(stride, turn % stride, (turn + turn // stride) % stride)

    def of_picture(self, picture: Tensor) -> Tensor:
        return picture[self.y :: self.stride, self.x :: self.stride]

    def of_view(self, view: View) -> View:
        """The view that renders just those pixels."""
        stride, x, y = self
        cx, cy = (view.cx - x - 0.5) / stride + 0.5, (view.cy - y - 0.5) / stride + 0.5
        size = len(range(x, view.width, stride)), len(range(y, view.height, stride))
        lens = (view.fx / stride, view.fy / stride, cx, cy)
        return View(view.world_to_camera, *lens, *size, view.near, view.blur / stride**2)
