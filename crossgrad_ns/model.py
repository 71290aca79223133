"""CrossGrad-GS's model: splatfacto that knows which group each training photo is in."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from crossgrad_ns.grouping import FAR_COLOUR, NEAR_COLOUR
from crossgrad_ns.panel import opposed_gradients
from crossgrad_ns.reconcile import Reconciler
from crossgrad_ns.strategy import GroupDensifier
from dropoutgs_ns.guidance import GUIDED_PARTS, GuidanceFlags
from splatbase.capture.seeding.seeds import Seeds
from splatbase.host.flags import UNSET, Filled, Run
from splatbase.host.model import SplatModel
from splatbase.host.photos import reduce_batch
from splatbase.ranges import FROM_ZERO, Range
from splatbase.render import Gaussians
from splatbase.step.notes import Notes
from splatbase.step.part import Part
from splatbase.step.view_pass import Target
from splatbase.terms.photometric import Photometric
from splatbase.viewer.shows import Colour, Show

_SEEDED_SHARE = 1 / 3


@dataclass
class CrossGradModelConfig(GuidanceFlags):
    """CrossGrad-GS, for captures that mix near and far cameras."""

    _target: type = field(default_factory=lambda: CrossGradModel)
    reconciler: Reconciler = "project"
    """How a step's two gradients are combined, for each parameter tensor."""
    densify_by_group: bool = True
    """Densify where either group's views ask for it, rather than by the mean over all views (Horizon-GS)."""
    densify_by_pixels: bool = True
    """Weight a view's densification gradient by the pixels that the Gaussian covers in it (Pixel-GS)."""
    stride_unit: Filled[float] = UNSET
    """A Gaussian of this size moves at the means' learning rate, and others in proportion to theirs; with 0 all move
    alike. Grows with the scene's depth."""
    compensate_exposure: bool = True
    """Allow each training photo its own exposure and white balance."""
    rdr_weight: Filled[float] = UNSET
    """The weight of the dropout loss, which takes a second render. By default 0, unless dropout-rate is set."""
    edge_threshold: float = math.inf
    """Large Gaussians with at least this edge score are split; dropoutgs has 0.001, and inf turns that off."""
    depth_weight: Filled[float] = UNSET
    """The weight of the depth term, which doubles a step's time. By default 0, unless depth-folder is set."""
    densify_grad_thresh: Filled[float] = UNSET
    """Gaussians whose mean gradient on screen is above this are split. By default 0.0007, or 0.0005 for one group."""
    ssim_lambda: float = 0.12
    """The share of SSIM in the loss."""
    cull_alpha_thresh: float = 0.02
    """Fainter Gaussians are removed."""
    sh_every: int = 4
    """Steps between updates of the view-dependent colours, which are most of the parameters."""
    num_downscales: int = 1
    """Training starts at 1/2^n of the resolution."""

    added_later: ClassVar = {
        "stride_unit": 0.0,
        **{"dropout": "rdr", "dropout_rate": 0.15, "rdr_weight": 0.0, "rdr_detach": False},
        **{"edge_threshold": math.inf, "edge_min_radius": 10.0, "edge_start": 0},
        **{"depth_weight": 0.0, "depth_kind": "depth", "depth_tolerance": 0.01},
        **{"depth_patch_sizes": (5, 17), "soft_depth_start": 0},
    }

    def defaults(self, run: Run) -> dict[str, Any]:
        shared = super().defaults(run)
        overlap = min(max(run.photos / 4, 5), 20)  # pixels to a Gaussian: the more photos, the more show each spot
        return shared | {
            "rdr_weight": 0.0 if self.dropout_rate is None else shared["rdr_weight"],
            "surface_weight": 0.5,
            "warmup_length": run.share(0.03),
            "refine_every": min(max(run.share(1 / 30), 10), max(100, run.photos // 2)),
            "resolution_schedule": run.share(0.05),
            "pixel_stride": 1 + (run.photo_scale > 1.5) + (run.photo_scale > 3),
            "sh_degree_interval": run.share(0.15),
            "stop_split_at": run.share(0.6),
            "settle_start": run.share(0.6),
            # By the pass over the photos, as a Gaussian recovers only in the views that show it.
            "opacity_decay": min(0.12 * run.steps / max(run.photos, 12), 15.0),
            "max_gaussians": self.gaussian_budget(min(run.pixels / overlap, max(150 * run.steps, 400_000))),
            # The higher of two groups' means passes a threshold more often than one mean does.
            "densify_grad_thresh": 0.0007 if run.groups > 1 else 0.0005,
            "stride_unit": 0.005 * run.scene_depth,
            "densify_size_thresh": 0.005 * run.scene_depth,
        }

    def ranges(self) -> dict[str, Range]:
        return super().ranges() | {"stride_unit": FROM_ZERO}


class CrossGradModel(SplatModel):
    config: CrossGradModelConfig
    strategy: GroupDensifier
    last_losses: Tensor  # [photos], for active pairing
    conflict_rates: Tensor  # [parameter tensors]: the share of recent steps whose two gradients were opposed

    def populate_modules(self) -> None:
        super().populate_modules()
        self.register_buffer("last_losses", torch.zeros(self.num_train_data))
        self.new_losses = Notes(self.num_train_data, 1)
        self.register_buffer("conflict_rates", torch.zeros(len(self.shared_parameters())))

    def choose_parts(self) -> list[type[Part]]:
        return [*super().choose_parts(), *GUIDED_PARTS]

    def plant(self, seeds: Seeds) -> None:
        """Seeds lie evenly, so most of the budget is left for where training finds the detail."""
        config = self.config
        leaves_room = config.stop_split_at > config.warmup_length and not seeds.is_random
        super().plant(seeds.at_most(math.ceil(_SEEDED_SHARE * config.max_gaussians)) if leaves_room else seeds)

    def make_strategy(self, **settings: Any) -> GroupDensifier:
        return GroupDensifier(
            **settings, by_group=self.config.densify_by_group, by_pixels=self.config.densify_by_pixels
        )

    def sample_gradients(self, far: bool, count: int) -> Iterator[list[Tensor]]:
        """The photometric gradients of photos drawn from a group, without touching anything that training uses."""
        members = [index for index, side in enumerate(self.far) if side == far]
        background = self.scoring_background.to(self.device)
        for index in random.Random(self.step).choices(members, k=count) if members else ():
            camera, batch = self.training_photos[index]
            target = Target.of(reduce_batch(batch, 1, self.device), background)
            view = self.view_of(camera)
            leaves = [tensor.detach().requires_grad_() for tensor in vars(self.backbone.gaussians(view)).values()]
            with torch.enable_grad():
                image = self.project(view, Gaussians(*leaves)).composite(background)
                loss = self.part(Photometric).compare(image.rgb, target)
                gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
            yield list(gradients)

    def shows(self) -> list[Show]:
        return ([opposed_gradients(self)] if 0 < sum(self.far) < len(self.far) else []) + super().shows()

    def camera_colours(self) -> list[tuple[str, Colour]]:
        return [("far", FAR_COLOUR) if far else ("near", NEAR_COLOUR) for far in self.far]

    def remarks(self) -> list[str]:
        rates = [rate for rate in self.conflict_rates.tolist() if rate > 0]  # the others were never measured
        return [f"gradients conflict in {sum(rates) / len(rates):.0%} of steps"] if rates else []
