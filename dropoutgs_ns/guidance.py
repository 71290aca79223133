"""What our recipes add to the papers': keeping to stereo's surfaces, and staying clear off the path."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from dropoutgs_ns.flags import DropoutFlags
from dropoutgs_ns.parts import DROPOUT_PARTS
from dropoutgs_ns.surfaces import floaters, surface_loss
from splatbase.capture.capture import Capture
from splatbase.capture.seeding.seeds import SKY_DISTANCE, Seeds
from splatbase.densify import Optimizers
from splatbase.host.backdrop import add_backdrop
from splatbase.host.flags import UNSET, Filled, Idle, Run, idle
from splatbase.host.model import SplatModel
from splatbase.ranges import FROM_ZERO, Range
from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import ViewPass
from splatbase.surroundings import bound_sizes_, camera_distances

_FLOATER_VIEWS = 8
_BOUND_INTERVAL = 10


@dataclass
class GuidanceFlags(DropoutFlags):
    surface_weight: Filled[float] = UNSET
    """The weight of the depths that stereo confirmed. By default set by the method."""
    remove_floaters: bool = True
    """Whether densification removes Gaussians in front of the surfaces that stereo confirmed."""
    max_angular_size: float = 0.08
    """The most that a Gaussian's standard deviation may be, over its distance from the nearest camera."""
    backdrop: bool = True
    """Whether the run ends by adding a far shell, coloured from the photos, for the directions that none saw."""
    sky_distance: Filled[float] = UNSET
    """Gaussians this far from the cameras are left out of rendered depth and accumulation. Grows with the scene."""

    added_later: ClassVar = {
        "surface_weight": 0.0,
        "remove_floaters": False,
        "max_angular_size": math.inf,
        "backdrop": False,
        "sky_distance": math.inf,
    }

    def defaults(self, run: Run) -> dict[str, Any]:
        return super().defaults(run) | {"sky_distance": SKY_DISTANCE / 2 * run.scene_depth}

    def ranges(self) -> dict[str, Range]:
        positive = dict.fromkeys(["max_angular_size", "sky_distance"], Range(1e-9, high_included=True))
        return super().ranges() | positive | {"surface_weight": FROM_ZERO}

    def wanting(self, capture: Capture, has_surfaces: bool) -> dict[str, Idle]:
        unguided = idle(not has_surfaces, "the seeds are not from stereo", "surface_weight", "remove_floaters")
        return super().wanting(capture, has_surfaces) | unguided


class Surfaces(Part):
    config: GuidanceFlags

    def __init__(self, model: SplatModel) -> None:
        super().__init__(model)
        self.maps: dict[int, Tensor] = {}  # the inverse depths that stereo confirmed, by training photo

    def plant(self, seeds: Seeds) -> None:
        self.maps = {index: torch.tensor(values, device=self.model.device) for index, values in seeds.surfaces.items()}

    def needs_depth(self) -> bool:
        return bool(self.maps) and self.config.surface_weight > 0

    def losses(self, seen: ViewPass) -> Losses:
        if not self.needs_depth() or seen.photo not in self.maps:
            return {}
        return {"surface_loss": self.config.surface_weight * surface_loss(seen.drawing.image, self.maps[seen.photo])}

    def to_prune(self, means: Tensor) -> Tensor:
        model, witnesses = self.model, list(self.maps) if self.config.remove_floaters else []
        witnesses = random.Random(model.step).sample(witnesses, min(len(witnesses), _FLOATER_VIEWS))
        return floaters(means, ((model.view_of(model.training_photos.camera(i)), self.maps[i]) for i in witnesses))

    def state(self) -> dict[str, Any]:
        return {"surfaces": self.maps}

    def restore(self, state: dict[str, Any]) -> None:
        self.maps = {index: values.to(self.model.device) for index, values in state.get("surfaces", {}).items()}


class Surroundings(Part):
    """Bounds the Gaussians' sizes, and ends the run by adding the backdrop."""

    config: GuidanceFlags
    _backdrop_count = 0

    @cached_property
    def _cameras(self) -> Tensor:
        return self.model.backbone.cameras[:, :, 3].to(self.model.device)

    def after_step(self, step: int) -> None:
        model, angle, is_last = self.model, self.config.max_angular_size, step == self.model.total_steps - 1
        if (step % _BOUND_INTERVAL == 0 or is_last) and math.isfinite(angle):
            params = model.gauss_params
            bound_sizes_(params["scales"], camera_distances(params["means"], self._cameras), angle)
        if is_last and self.config.backdrop:
            self._backdrop_count = add_backdrop(model)

    def withdraw(self, optimizers: Optimizers) -> None:
        if self._backdrop_count:
            self.model.backbone.remove_last(self._backdrop_count, optimizers)
            self._backdrop_count = 0

    def sky(self) -> Tensor | None:
        if math.isinf(self.config.sky_distance):
            return None
        centre = self._cameras.mean(dim=0)
        reach = self.config.sky_distance + (self._cameras - centre).norm(dim=1).max()
        return (self.model.means.detach() - centre).norm(dim=1) > reach

    def state(self) -> dict[str, Any]:
        return {"backdrop": self._backdrop_count}

    def restore(self, state: dict[str, Any]) -> None:
        self._backdrop_count = state.get("backdrop", 0)


GUIDED_PARTS: list[type[Part]] = [Surfaces, *DROPOUT_PARTS, Surroundings]
