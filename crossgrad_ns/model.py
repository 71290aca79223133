"""CrossGrad-GS's model: splatfacto that knows which group each training photo is in."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from crossgrad_ns.exposure import Exposures
from crossgrad_ns.grouping import FAR_COLOUR, NEAR_COLOUR
from crossgrad_ns.panel import opposed_gradients
from crossgrad_ns.reconcile import Reconciler
from crossgrad_ns.strategy import GroupDensifier
from splatbase.host.flags import FROM_ZERO, Range, Run
from splatbase.host.model import SplatModel
from splatbase.host.model_config import SplatModelConfig, gaussian_budget
from splatbase.host.photos import Batch, reduce_batch
from splatbase.render import Gaussians, Image, Splats
from splatbase.viewer.shows import Colour, Show


@dataclass
class CrossGradModelConfig(SplatModelConfig):
    """CrossGrad-GS, for captures that mix near and far cameras."""

    _target: type = field(default_factory=lambda: CrossGradModel)
    reconciler: Reconciler = "project"
    """How a step's two gradients are combined, for each parameter tensor."""
    densify_by_group: bool = True
    """Densify where either group's views ask for it, rather than by the mean over all views (Horizon-GS)."""
    densify_by_pixels: bool = True
    """Weight a view's densification gradient by the pixels that the Gaussian covers in it (Pixel-GS)."""
    stride_unit: float | None = None
    """A Gaussian of this size moves at the means' learning rate, and others in proportion to theirs; with 0 all move
    alike. Grows with the scene's depth."""
    compensate_exposure: bool = True
    """Allow each training photo its own exposure and white balance."""
    densify_grad_thresh: float = 0.0007
    """Gaussians whose mean gradient on screen is above this are split."""
    ssim_lambda: float = 0.12
    """The share of SSIM in the loss."""
    cull_alpha_thresh: float = 0.02
    """Fainter Gaussians are removed."""
    num_downscales: int = 1
    """Training starts at 1/2^n of the resolution."""

    added_later: ClassVar = {"stride_unit": 0.0}

    def defaults(self, run: Run) -> dict[str, Any]:
        return super().defaults(run) | {
            "warmup_length": run.share(0.03),
            "refine_every": min(max(run.share(1 / 30), 10), max(100, run.photos // 2)),
            "resolution_schedule": run.share(0.05),
            "sh_degree_interval": run.share(0.15),
            "stop_split_at": run.share(0.6),
            # By the pass over the photos, as a Gaussian recovers only in the views that show it.
            "opacity_decay": min(0.12 * run.steps / max(run.photos, 12), 15.0),
            "max_gaussians": min(gaussian_budget(run, pixels_each=20), 100 * max(run.steps, 1000)),
            "stride_unit": 0.005 * run.scene_depth,
            "densify_size_thresh": 0.005 * run.scene_depth,
        }

    def ranges(self) -> dict[str, Range]:
        return super().ranges() | {"stride_unit": FROM_ZERO}


class CrossGradModel(SplatModel):
    strategy: GroupDensifier
    last_losses: Tensor  # [photos], for active pairing
    conflict_rates: Tensor  # [parameter tensors]: the share of recent steps whose two gradients were opposed

    def populate_modules(self) -> None:
        super().populate_modules()
        self.far: list[bool] = self.kwargs.get("metadata", {}).get("far", [False] * self.num_train_data)
        self.exposures = Exposures(self.far)
        self.register_buffer("last_losses", torch.zeros(self.num_train_data))
        self.register_buffer("conflict_rates", torch.zeros(len(self.gauss_params)))

    def make_strategy(self, **settings: Any) -> GroupDensifier:
        return GroupDensifier(
            **settings, by_group=self.config.densify_by_group, by_pixels=self.config.densify_by_pixels
        )

    def observe(self, splats: Splats, image: Image, batch: Batch) -> None:
        self.strategy.observe(self.strategy_state, splats, image, "far" if self.far[batch["image_idx"]] else "near")

    def get_loss_dict(self, outputs: dict[str, Any], batch: Batch, metrics_dict: Any = None) -> dict[str, Tensor]:
        config = self.config
        if (
            self.training
            and config.compensate_exposure
            and not config.use_bilateral_grid
            and self.step > config.warmup_length
        ):
            target, render = self.target(batch), outputs["rgb"]
            photo = self.composite_with_background(target["image"], outputs["background"])
            gain = self.exposures.gain(batch["image_idx"])
            if "mask" in target:
                self.exposures.follow(batch["image_idx"], photo * target["mask"], render * target["mask"])
            else:
                self.exposures.follow(batch["image_idx"], photo, render)
            if target["image"].shape[2] == 4:  # the background is not exposed
                gain = 1 + (gain - 1) * outputs["accumulation"].detach()
            outputs = outputs | {"rgb": render * gain}
        return super().get_loss_dict(outputs, batch, metrics_dict)

    def sample_gradients(self, far: bool, count: int) -> Iterator[list[Tensor]]:
        """The photometric gradients of photos drawn from a group, without touching anything that training uses."""
        members = [index for index, side in enumerate(self.far) if side == far]
        background = self.scoring_background.to(self.device)
        for index in random.Random(self.step).choices(members, k=count) if members else ():
            camera, batch = self.training_photos[index]
            target = reduce_batch(batch, 1, self.device)
            leaves = [tensor.detach().requires_grad_() for tensor in vars(self.gaussians()).values()]
            with torch.enable_grad():
                image = self.project(self.view_of(camera), Gaussians(*leaves)).composite(background)
                loss = self.compare(
                    image.rgb, self.composite_with_background(target["image"], background), target.get("mask")
                )
                gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
            yield list(gradients)

    def shows(self) -> list[Show]:
        return [opposed_gradients(self)] if 0 < sum(self.far) < len(self.far) else []

    def camera_colours(self) -> list[tuple[str, Colour]]:
        return [("far", FAR_COLOUR) if far else ("near", NEAR_COLOUR) for far in self.far]

    def remarks(self) -> list[str]:
        rates = [rate for rate in self.conflict_rates.tolist() if rate > 0]  # the others were never measured
        return [f"gradients conflict in {sum(rates) / len(rates):.0%} of steps"] if rates else []
