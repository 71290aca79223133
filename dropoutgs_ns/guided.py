"""What our recipe adds to the paper's: a model that keeps to stereo's surfaces, and stays clear off the path."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from gsplat.strategy import ops
from torch import Tensor

from dropoutgs_ns.surfaces import floaters, surface_loss
from splatbase.capture.capture import Capture
from splatbase.capture.seeding.seeds import SKY_DISTANCE, Seeds
from splatbase.densify import Optimizers
from splatbase.host.backdrop import add_backdrop
from splatbase.host.flags import FROM_ZERO, Idle, Range, Run, idle
from splatbase.host.model import SplatModel
from splatbase.host.model_config import SplatModelConfig
from splatbase.host.photos import Batch, cameras_of
from splatbase.surroundings import bound_sizes_, camera_distances

_FLOATER_VIEWS = 8
_BOUND_INTERVAL = 10
_SETTLING = ("scales", "quats", "opacities", "features_dc", "features_rest")
_LAST_PACE = 0.1


@dataclass
class GuidedModelConfig(SplatModelConfig):
    surface_weight: float | None = None
    """The weight of the depths that stereo confirmed. By default it rises as photos are added."""
    remove_floaters: bool = True
    """Whether densification removes Gaussians in front of the surfaces that stereo confirmed."""
    squared_weight: float | None = None
    """The weight of the squared error, which leans on the worst pixels. By default it rises as photos are added."""
    max_angular_size: float = 0.08
    """The most that a Gaussian's standard deviation may be, over its distance from the nearest camera."""
    backdrop: bool = True
    """Whether the run ends by adding a far shell, coloured from the photos, for the directions that none saw."""
    sky_distance: float | None = None
    """Gaussians this far from the cameras are left out of rendered depth and accumulation. Grows with the scene."""
    settle_start: int | None = None
    """The step from which colours, opacities and shapes learn ever more slowly. Stretches with the run."""

    added_later: ClassVar = {
        "surface_weight": 0.0,
        "remove_floaters": False,
        "squared_weight": 0.0,
        "max_angular_size": math.inf,
        "backdrop": False,
        "sky_distance": math.inf,
        "settle_start": 10**9,
    }

    def defaults(self, run: Run) -> dict[str, Any]:
        past_few = min(max((run.photos - 3) / 3, 0), 1)  # from three photos to six
        return super().defaults(run) | {
            "surface_weight": min((run.photos / 10) ** 2, 1.0),
            "squared_weight": 10 * past_few,
            "sky_distance": SKY_DISTANCE / 2 * run.scene_depth,
            "settle_start": run.share(0.8 - 0.2 * past_few),
        }

    def wanting(self, capture: Capture, has_surfaces: bool) -> dict[str, Idle]:
        return idle(not has_surfaces, "the seeds are not from stereo", "surface_weight", "remove_floaters")

    def ranges(self) -> dict[str, Range]:
        return (
            super().ranges()
            | dict.fromkeys(["surface_weight", "squared_weight", "settle_start"], FROM_ZERO)
            | dict.fromkeys(["max_angular_size", "sky_distance"], Range(1e-9, high_included=True))
        )


class GuidedModel(SplatModel):
    def populate_modules(self) -> None:
        super().populate_modules()
        self.surfaces: dict[int, Tensor] = {}  # the inverse depths that stereo confirmed, by training photo
        self._backdrop_count = 0

    def plant(self, seeds: Seeds) -> None:
        super().plant(seeds)
        self.surfaces = {index: torch.tensor(values, device=self.device) for index, values in seeds.surfaces.items()}

    def floaters(self, means: Tensor) -> Tensor:
        witnesses = list(self.surfaces) if self.config.remove_floaters else []
        witnesses = random.Random(self.step).sample(witnesses, min(len(witnesses), _FLOATER_VIEWS))
        return floaters(means, ((self.view_of(self.training_photos[i][0]), self.surfaces[i]) for i in witnesses))

    def follows_surfaces(self) -> bool:
        return bool(self.surfaces) and self.config.surface_weight > 0

    def trains_with_depth(self) -> bool:
        return super().trains_with_depth() or self.follows_surfaces()

    def compare(self, image: Tensor, target: Tensor, mask: Tensor | None) -> Tensor:
        if mask is not None:
            image, target = image * mask, target * mask
        loss, weight = super().compare(image, target, None), self.config.squared_weight
        return loss + weight * (image - target).square().mean() if weight else loss

    def get_loss_dict(self, outputs: dict[str, Any], batch: Batch, metrics_dict: Any = None) -> dict[str, Tensor]:
        losses = super().get_loss_dict(outputs, batch, metrics_dict)
        matched = self.surfaces.get(batch.get("image_idx", -1))
        if self.training and self._rendered and self.follows_surfaces() and matched is not None:
            losses["surface_loss"] = self.config.surface_weight * surface_loss(self._rendered[1], matched)
        return losses

    # Round each step

    def pace(self) -> float:
        start = self.config.settle_start
        return _LAST_PACE ** (max(self.step - start, 0) / max(self.total_steps - start, 1))

    def step_cb(self, optimizers: Any, step: int) -> None:
        super().step_cb(optimizers, step)
        for name in _SETTLING:
            (group,) = self.optimizers[name].param_groups
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.pace()
        self._remove_backdrop(self.optimizers)  # a finished run is being made longer

    def keep_at_most(self, count: int, optimizers: Optimizers) -> None:
        if self.num_points > count:
            self._remove_backdrop(optimizers)
        super().keep_at_most(count, optimizers)

    def _remove_backdrop(self, optimizers: Optimizers) -> None:
        if self._backdrop_count:
            is_backdrop = torch.arange(self.num_points, device=self.device) >= self.num_points - self._backdrop_count
            ops.remove(self.gauss_params, optimizers, self.strategy_state, is_backdrop)
            self._backdrop_count = 0

    def step_post_backward(self, step: int) -> None:
        super().step_post_backward(step)
        is_last = step == self.total_steps - 1
        if (step % _BOUND_INTERVAL == 0 or is_last) and math.isfinite(self.config.max_angular_size):
            bound_sizes_(self.scales, camera_distances(self.means, self._positions), self.config.max_angular_size)
        if is_last and self.config.backdrop:
            self._backdrop_count = add_backdrop(self)

    @cached_property
    def _positions(self) -> Tensor:
        """Of the training cameras."""
        return cameras_of(self.training_photos.photos).camera_to_worlds[:, :, 3].to(self.device)

    def sky(self) -> Tensor | None:
        if math.isinf(self.config.sky_distance):
            return None
        centre = self._positions.mean(dim=0)
        reach = self.config.sky_distance + (self._positions - centre).norm(dim=1).max()
        return (self.means.detach() - centre).norm(dim=1) > reach

    # Checkpoints

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"surfaces": self.surfaces, "backdrop": self._backdrop_count}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.surfaces = {index: values.to(self.device) for index, values in state.get("surfaces", {}).items()}
        self._backdrop_count = state.get("backdrop", 0)
