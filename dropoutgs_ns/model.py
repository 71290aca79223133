"""DropoutGS: splatfacto with a dropout loss and edge-guided splitting."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

import torch
from torch import Tensor

from dropoutgs_ns import depth, panel
from dropoutgs_ns.edges import edge_strength
from dropoutgs_ns.guided import GuidedModel, GuidedModelConfig
from dropoutgs_ns.rdr import draw_survivors, rdr_loss
from dropoutgs_ns.strategy import EdgeSplitting
from splatbase.capture.capture import Capture
from splatbase.errors import Refusal
from splatbase.host.flags import FROM_ZERO, THRESHOLD, Idle, Range, Run, idle, switched_off
from splatbase.host.model_config import gaussian_budget
from splatbase.host.photos import Batch, BudgetedCache, reduce_batch
from splatbase.render import Image, Splats, View
from splatbase.viewer.shows import Show

_EDGE_VIEWS = 4
_EDGES_SHARE = 0.03  # of the free memory


@dataclass
class DropoutGSModelConfig(GuidedModelConfig):
    """DropoutGS, for a handful of photos."""

    _target: type = field(default_factory=lambda: DropoutGSModel)
    dropout: Literal["rdr", "dropgaussian"] = "rdr"
    """rdr compares a render with dropout to the full render. dropgaussian compares it to the photo instead of the
    full render, with a rate that rises from 0 and survivors made more opaque."""
    dropout_rate: float | None = None
    """The share of Gaussians dropped in each step. By default 0.15, or 0.2 at the end for dropgaussian."""
    rdr_weight: float | None = None
    """The weight of the dropout loss; 0 skips the second render. By default it falls as photos are added."""
    rdr_detach: bool = False
    """Whether the full render is a fixed target of the dropout loss."""
    edge_threshold: float = 0.001
    """Large Gaussians with at least this edge score are split; inf turns that off."""
    edge_min_radius: float | None = None
    """The radius on screen, in pixels at three standard deviations, from which a Gaussian counts as large. Grows with
    the photos."""
    edge_start: int | None = None
    """The step at which edge-guided splitting starts. Stretches with the run."""
    depth_weight: float = 0.1
    """The weight of the depth term, which is off without depth maps."""
    depth_kind: Literal["depth", "disparity"] = "depth"
    """What the depth maps hold, up to scale and shift. Disparity is larger for nearer things."""
    depth_tolerance: float = 0.01
    """Smaller differences of normalised depth are ignored."""
    depth_patch_sizes: tuple[int, int] | None = None
    """The smallest and largest side, in pixels, of the patches that depth is normalised in. Grow with the photos."""
    soft_depth_start: int | None = None
    """The step from which the depth term also moves opacities. Stretches with the run."""
    sh_degree: int = 1
    """The highest degree of spherical harmonics, from 0 to 3."""
    num_downscales: int = 1
    """Training starts at 1/2^n of the resolution."""
    densify_grad_thresh: float = 0.0012
    """Gaussians whose mean gradient on screen is above this are split."""
    cull_alpha_thresh: float = 0.02
    """Fainter Gaussians are removed."""
    ssim_lambda: float = 0.4
    """The share of SSIM in the loss."""

    def defaults(self, run: Run) -> dict[str, Any]:
        # A strong decay suits a few photos taken close together. From far apart, blank surfaces would wear thin.
        fewest = min(max(18 / run.scene_depth, 3), 9)
        # Per step it must also stay well below the opacities' learning rate, or they all fade.
        most_per_step = min(max(0.004 * run.scene_depth, 0.008), 0.025)
        return super().defaults(run) | {
            "warmup_length": run.share(0.1),
            "refine_every": max(run.share(0.05), 10),
            "resolution_schedule": run.share(0.45),
            "sh_degree_interval": run.share(0.2),
            "stop_split_at": run.share(0.7),
            "max_gaussians": gaussian_budget(run, pixels_each=2),
            "densify_size_thresh": 0.003 * run.scene_depth,
            "dropout_rate": 0.15 if self.dropout == "rdr" else 0.2,
            "rdr_weight": 6 / max(run.photos, 3),
            "opacity_decay": min(most_per_step * run.steps, 24 / math.sqrt(max(run.photos, fewest))),
            "edge_min_radius": 10 * run.photo_scale,
            "depth_patch_sizes": tuple(max(round(side * run.photo_scale), 2) for side in (5, 17)),
            "edge_start": run.share(0.45),
            "soft_depth_start": run.share(1 / 6),
        }

    def ranges(self) -> dict[str, Range]:
        from_zero = [
            "rdr_weight",
            "edge_min_radius",
            "edge_start",
            "depth_weight",
            "depth_tolerance",
            "soft_depth_start",
        ]
        return (
            super().ranges()
            | dict.fromkeys(from_zero, FROM_ZERO)
            | {"dropout_rate": Range(0, 1), "edge_threshold": THRESHOLD}
        )

    def idle_flags(self) -> dict[str, Idle]:
        return (
            super().idle_flags()
            | switched_off(self, "dropout", self.dropout != "rdr", "rdr_weight", "rdr_detach")
            | switched_off(self, "rdr_weight", self.dropout == "rdr" and self.rdr_weight == 0, "dropout_rate")
            | switched_off(self, "edge_threshold", math.isinf(self.edge_threshold), "edge_min_radius", "edge_start")
        )

    def wanting(self, capture: Capture, has_surfaces: bool) -> dict[str, Idle]:
        of_depth = ["depth_weight", "depth_kind", "depth_tolerance", "depth_patch_sizes", "soft_depth_start"]
        lacks_depth = not any(photo.depth for photo in capture.train)
        return super().wanting(capture, has_surfaces) | idle(lacks_depth, "there are no depth maps", *of_depth)

    def check(self) -> None:
        super().check()
        if self.depth_patch_sizes and not 2 <= self.depth_patch_sizes[0] <= self.depth_patch_sizes[1]:
            raise Refusal(
                "--pipeline.model.depth-patch-sizes must be the smallest side, at least 2, and then the largest."
            )


class DropoutGSModel(GuidedModel):
    def make_strategy(self, **settings: Any) -> EdgeSplitting:
        config = self.config
        return EdgeSplitting(
            **settings,
            edge_views=self.edge_views,
            edge_threshold=config.edge_threshold,
            edge_min_radius=config.edge_min_radius,
            edge_start=config.edge_start,
            find_floaters=self.floaters,
        )

    def edge_views(self) -> Iterator[tuple[Splats, Tensor]]:
        """A few training views, at full size."""
        count = len(self.training_photos)
        for index in random.Random(self.step).sample(range(count), min(count, _EDGE_VIEWS)):
            camera, batch = self.training_photos[index]
            edges = self._edges.get(index, partial(self._edges_of, batch))["edges"]
            yield self.project(self.view_of(camera)), edges

    @cached_property
    def _edges(self) -> BudgetedCache[int, Batch]:
        return BudgetedCache.taking(_EDGES_SHARE, self.device)

    def _edges_of(self, batch: Batch) -> Batch:
        target = reduce_batch(batch, 1, self.device)
        edges = edge_strength(self.composite_with_background(target["image"], self.scoring_background.to(self.device)))
        if "mask" in target:  # an edge's window must not reach masked pixels
            edges = edges * -torch.max_pool2d(-target["mask"].permute(2, 0, 1), 3, 1, 1)[0]
        return {"edges": edges}

    def render_for_training(self, view: View, background: Tensor) -> tuple[Splats, Image, dict[str, Tensor]]:
        config = self.config
        options = (self.trains_with_depth(), config.use_absgrad)
        if config.dropout == "dropgaussian":
            rate = config.dropout_rate * min(self.step / self.total_steps, 1)
            splats = self.project(view, opacity_factor=draw_survivors(self.num_points, rate, self.device) / (1 - rate))
            return splats, splats.composite(background, None, *options), {}
        if config.rdr_weight == 0 or config.dropout_rate == 0:
            return super().render_for_training(view, background)
        splats, rate = self.project(view), config.dropout_rate
        image, thinned = splats.composite_both(background, draw_survivors(self.num_points, rate, self.device), *options)
        return splats, image, {"full_rgb": image.rgb, "thinned_rgb": thinned}

    def get_loss_dict(self, outputs: dict[str, Any], batch: Batch, metrics_dict: Any = None) -> dict[str, Tensor]:
        losses, config = super().get_loss_dict(outputs, batch, metrics_dict), self.config
        if "thinned_rgb" in outputs:
            renders, mask = (outputs["full_rgb"], outputs["thinned_rgb"]), self.target(batch).get("mask")
            full, thinned = renders if mask is None else (render * mask for render in renders)
            losses["rdr_loss"] = rdr_loss(full, thinned, config.ssim_lambda, config.rdr_detach, config.rdr_weight)
        if self.training and config.depth_weight > 0 and "depth_image" in batch:
            losses["depth_loss"] = config.depth_weight * self._depth_term(self.target(batch), outputs["background"])
        return losses

    def _depth_term(self, target: Batch, background: Tensor) -> Tensor:
        assert self._rendered is not None
        config, view, prior = self.config, self._rendered[0].view, target["depth_image"][..., 0]
        known = (prior > 0) & (target["mask"][..., 0] > 0 if "mask" in target else True)
        patch = int(torch.randint(config.depth_patch_sizes[0], config.depth_patch_sizes[1] + 1, ()))
        passes = [depth.hard, depth.soft] if self.step >= config.soft_depth_start else [depth.hard]
        total = prior.new_zeros(())
        for variant in passes:
            image = self.project(view, variant(self.gaussians())).composite(background, depth=True)
            drawn = image.alpha.detach() > 0.01
            rendered = torch.where(drawn, image.depth, 1)
            rendered = 1 / rendered if config.depth_kind == "disparity" else rendered
            total = total + depth.depth_loss(rendered, prior, known & drawn, patch, config.depth_tolerance)
        return total

    def shows(self) -> list[Show]:
        return panel.shows(self)
