"""CrossGrad-GS in the viewer: cameras by group, the conflict rate, and the Gaussians that the groups disagree on."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from nerfstudio.viewer.viewer_elements import ViewerControl, ViewerDropdown, ViewerText
from torch import Tensor
from torch.nn.functional import normalize

from crossgrad_ns.grouping import FAR_COLOUR, NEAR_COLOUR

_PHOTOS_PER_GROUP = 6


class _GroupColours(ViewerControl):
    """Nerfstudio draws the cameras later and offers no colour, so this viewer's method for it is wrapped."""

    def __init__(self, far: list[bool]) -> None:
        self._far = far

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        scene = viewer.viser_server.scene
        add_frustum = scene.add_camera_frustum

        def add_coloured_frustum(name: str, *args: Any, **options: Any) -> Any:
            if name.startswith("/cameras/camera_"):
                options["color"] = FAR_COLOUR if self._far[int(name.rpartition("_")[2])] else NEAR_COLOUR
            return add_frustum(name, *args, **options)

        scene.add_camera_frustum = add_coloured_frustum


class Panel(torch.nn.Module):
    """A module, because the viewer looks for controls only in those."""

    def __init__(self, far: list[bool], conflict_rate: Callable[[], float]) -> None:
        super().__init__()
        self._conflict_rate = conflict_rate
        self._colours: tuple[Any, Tensor] | None = None
        self.cameras = _GroupColours(far)
        self.groups = ViewerText(
            "Cameras", f"{far.count(False)} near (orange), {far.count(True)} far (blue)", disabled=True
        )
        self.rate = ViewerText("Conflict rate", "", disabled=True)
        self.show = ViewerDropdown(
            "Show",
            "picture",
            ["picture", "opposed gradients"],
            hint="Red where near and far photos pull apart, green where together",
        )

    def colours(self, sample_gradients: Callable[[bool, int], Iterator[list[Tensor]]], state: Any) -> Tensor | None:
        """Each Gaussian's colour if the view of gradients is on. They are recomputed only for a new `state`."""
        if self.rate.gui_handle is not None and self.rate.value != (rate := f"{self._conflict_rate():.0%}"):
            self.rate.value = rate
        if self.show.value == "picture":
            return None
        if self._colours is None or self._colours[0] != state:
            near, far = (_directions(sample_gradients(side, _PHOTOS_PER_GROUP)) for side in (False, True))
            agreement = (3 * (near * far).sum(dim=1, keepdim=True)).clamp(-1, 1)  # cosines are mostly small
            red, green = (agreement.new_tensor(colour) for colour in ([0.7, -0.3, -0.3], [-0.25, 0.5, -0.1]))
            self._colours = state, 0.3 + (-agreement).clamp(min=0) * red + agreement.clamp(min=0) * green
        return self._colours[1]


def _directions(gradients: Iterator[list[Tensor]]) -> Tensor:
    """[N, D] of unit length: each Gaussian's summed gradient, with an equal say for each parameter tensor."""
    total: list[Tensor] = []
    for sample in gradients:
        total = [a + b for a, b in zip(total, sample, strict=True)] if total else sample
    parts = [normalize(part.flatten(1), dim=1, eps=1e-30) for part in total]
    return normalize(torch.cat(parts, dim=1), dim=1) if parts else torch.zeros(())[None, None]
