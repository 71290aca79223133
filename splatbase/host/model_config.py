"""The flags that both methods' models share."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from nerfstudio.models.splatfacto import SplatfactoModelConfig

from splatbase.capture.capture import Capture
from splatbase.errors import Refusal
from splatbase.host.flags import UNSET, Filled, Idle, Run, Stored, idle, switched_off
from splatbase.ranges import FRACTION, FROM_ONE, FROM_ZERO, THRESHOLD, Range, check_ranges
from splatbase.render import MAX_SH_DEGREE
from splatbase.render.types import NEAR_PLANE

GAUSSIAN_LIMIT = 50_000_000
_NEAR_SHARE = 0.02
_NEVER = 10**9  # a step
_SCREEN_SIZES = ("split_screen_size", "cull_screen_size")
_OF_EXPLICIT_ROWS = (
    *("opacity_decay", "reset_alpha_every", "split_lengthwise", "densify_size_thresh", "cull_scale_thresh"),
    *("cull_screen_size", "sh_degree_interval", "spatial_order", "sh_every"),
)
_FEWEST_GAUSSIANS = {"cor": 2, "scaffold": 20}


@dataclass
class SplatModelConfig(SplatfactoModelConfig, Stored):
    """Splatfacto's flags. Those that default to None are set from the run's length and the scene's depth."""

    _target: type = field(default_factory=lambda: NotImplemented)
    backbone: Literal["explicit", "fsgs", "cor", "scaffold"] = "explicit"
    """What holds the Gaussians: 3DGS's own parameters, FSGS, CoR-GS's two models, or Scaffold-GS's anchors."""
    gap_angle: float = 0.06
    """A gap that is wider, over its distance from the nearest camera, is filled by fsgs. cor removes the Gaussians
    that lie so far from all of the other model's."""
    pseudo_view_weight: Filled[float] = UNSET
    """The weight of fsgs's depth correlation, or of the likeness of cor's two models between the photos."""
    volume_weight: Filled[float] = UNSET
    """The weight of the mean volume of scaffold's Gaussians. Shrinks with the scene's depth."""
    warmup_length: Filled[int] = UNSET
    """Steps before the first densification. Stretches with the run."""
    refine_every: Filled[int] = UNSET
    """Steps between densifications. Stretches with the run."""
    resolution_schedule: Filled[int] = UNSET
    """Steps between doublings of the resolution. Stretches with the run."""
    sh_degree_interval: Filled[int] = UNSET
    """Steps between SH degrees. Stretches with the run."""
    stop_split_at: Filled[int] = UNSET
    """The step at which densification ends. Stretches with the run."""
    stop_screen_size_at: Filled[int] = UNSET
    """The step at which splitting and culling by size on screen end. They are off unless one of these three is set."""
    split_screen_size: Filled[float] = UNSET
    """Gaussians whose radius is more than this share of a photo's longer side are split."""
    cull_screen_size: Filled[float] = UNSET
    """Gaussians whose radius is more than this share of a photo's longer side are removed."""
    reset_alpha_every: int = 0
    """Densifications between resets of the opacities; 0 never resets them."""
    split_lengthwise: bool = True
    """Grow by splitting Gaussians along their longest axis, rather than by duplicating or sampling them."""
    spatial_order: bool = True
    """Sort the Gaussians in space after each densification, which makes rendering faster."""
    antialias_every: int = 4
    """Steps between antialiased renders, so that the splat looks the same in viewers of either kind; 0 for none."""
    sh_every: int = 1
    """Steps between updates of the view-dependent colours, which are most of the parameters."""
    pixel_stride: Filled[int] = UNSET
    """Until stride-stop, a step trains on every nth pixel of every nth row, and the next pass on others.
    By default set by the method."""
    stride_stop: Filled[int] = UNSET
    """The step from which all pixels are used. Stretches with the run."""
    densify_size_thresh: Filled[float] = UNSET
    """Without split-lengthwise, smaller Gaussians are duplicated, larger ones split. Grows with the scene's depth."""
    cull_scale_thresh: Filled[float] = UNSET
    """Larger Gaussians are removed. Grows with the scene's depth."""
    random_scale: float | None = None  # type: ignore[assignment]
    """With random-init, start in a cube of this size instead of inside what the cameras see."""
    max_gaussians: Filled[int] = UNSET
    """The model never has more Gaussians than this. By default it grows with the photos' pixels, up to 5 million."""
    opacity_decay: Filled[float] = UNSET
    """Over the whole run, opacities are pulled down by this many factors of e, so that unneeded Gaussians fade."""
    settle_start: Filled[int] = UNSET
    """The step from which colours, opacities and shapes learn ever more slowly. By default set by the method."""
    squared_weight: Filled[float] = UNSET
    """The weight of the squared error, which leans on the worst pixels. By default set by the method."""
    compensate_exposure: bool = False
    """Allow each training photo its own exposure and white balance."""
    near_plane: Filled[float] = UNSET
    """Gaussians closer than this to a camera are not drawn. Shrinks with the scene's depth."""
    lpips_net: Literal["alex", "vgg", "none"] = "alex"
    """The network behind ns-eval's LPIPS. vgg also gives the sparse-view papers' lpips_vgg and avge."""

    added_later: ClassVar = {
        **{"backbone": "explicit", "gap_angle": 0.06, "pseudo_view_weight": 0.0, "volume_weight": 0.0},
        **{"split_lengthwise": False, "spatial_order": False, "sh_every": 1, "pixel_stride": 1, "stride_stop": 0},
        "antialias_every": 0,
        "near_plane": NEAR_PLANE,
        "settle_start": _NEVER,
        "squared_weight": 0.0,
        "compensate_exposure": False,
    }
    settled_at_start: ClassVar[tuple[str, ...]] = (
        *("random_init", "num_random", "random_scale"),
        *("backbone", "sh_degree", "use_bilateral_grid", "grid_shape", "camera_optimizer.mode"),
    )

    def uses_depth(self) -> bool:
        return False

    def gaussian_budget(self, wanted: float) -> int:
        """About half of cor's and of scaffold's are not drawn."""
        return min(max(round(wanted), 100_000) * (2 if self.backbone in ("cor", "scaffold") else 1), 5_000_000)

    def defaults(self, run: Run) -> dict[str, Any]:
        """Values for the fields that are None."""
        sizes = {name: getattr(SplatfactoModelConfig, name) for name in _SCREEN_SIZES}
        is_sized = any(getattr(self, name) is not None for name in sizes)
        return (dict.fromkeys(sizes, math.inf) if is_sized and not self.stop_screen_size_at else sizes) | {
            "stop_screen_size_at": run.steps if is_sized else 0,
            "pixel_stride": 1,
            "stride_stop": run.share(0.85),
            "settle_start": _NEVER,
            "squared_weight": 0.0,
            "pseudo_view_weight": {"fsgs": 0.01, "cor": 0.2}.get(self.backbone, 0.0),
            "volume_weight": 0.01 * (4 / run.scene_depth) ** 3 if self.backbone == "scaffold" else 0.0,
            # Very large Gaussians stand in for the sky and for what the photos leave open.
            "cull_scale_thresh": 5 * run.scene_depth,
            # The cameras span about 2 in any capture, so on a long street gsplat's plane would lie metres away.
            "near_plane": min(NEAR_PLANE, _NEAR_SHARE * run.scene_depth),
        }

    def ranges(self) -> dict[str, Range]:
        return {
            **dict.fromkeys(["refine_every", "resolution_schedule", "sh_degree_interval", "max_gauss_ratio"], FROM_ONE),
            **dict.fromkeys(["sh_every", "pixel_stride"], FROM_ONE),
            **dict.fromkeys(["warmup_length", "stop_split_at", "stop_screen_size_at", "reset_alpha_every"], FROM_ZERO),
            **dict.fromkeys(["densify_grad_thresh", "densify_size_thresh", "cull_scale_thresh"], THRESHOLD),
            **dict.fromkeys(["cull_screen_size", "split_screen_size"], THRESHOLD),
            "max_gaussians": Range(_FEWEST_GAUSSIANS.get(self.backbone, 1), GAUSSIAN_LIMIT, high_included=True),
            "num_random": Range(1, GAUSSIAN_LIMIT, high_included=True),
            "cull_alpha_thresh": Range(0, 0.5),
            "ssim_lambda": FRACTION,
            **dict.fromkeys(
                ["opacity_decay", "settle_start", "squared_weight", "stride_stop", "antialias_every"], FROM_ZERO
            ),
            **dict.fromkeys(["pseudo_view_weight", "volume_weight"], FROM_ZERO),
            "gap_angle": THRESHOLD,
            "num_downscales": Range(0, 16),
            **dict.fromkeys(["random_scale", "near_plane"], Range(1e-9)),
            "n_split_samples": Range(2, 2, high_included=True),
        }

    def idle_flags(self) -> dict[str, Idle]:
        """The fields that change nothing, given the others, and why."""
        penalties = ["camera_optimizer.trans_l2_penalty", "camera_optimizer.rot_l2_penalty"]
        of_rays = ["enable_collider", "collider_params", "loss_coefficients", "eval_num_rays_per_chunk", "prompt"]
        return (
            idle(True, "it is for other kinds of model", *of_rays)
            | switched_off(self, "backbone", self.backbone not in ("fsgs", "cor"), "gap_angle", "pseudo_view_weight")
            | switched_off(self, "backbone", self.backbone != "scaffold", "volume_weight")
            | switched_off(self, "backbone", self.backbone == "scaffold", *_OF_EXPLICIT_ROWS)
            | switched_off(self, "pixel_stride", self.pixel_stride == 1, "stride_stop")
            | switched_off(self, "rasterize_mode", self.rasterize_mode != "classic", "antialias_every")
            | idle(self.stop_screen_size_at == 0, "stop-screen-size-at is 0", *_SCREEN_SIZES)
            | switched_off(self, "split_lengthwise", self.split_lengthwise, "densify_size_thresh")
            | switched_off(self, "use_scale_regularization", not self.use_scale_regularization, "max_gauss_ratio")
            | switched_off(self, "use_bilateral_grid", not self.use_bilateral_grid, "grid_shape")
            | switched_off(self, "random_init", not self.random_init, "random_scale")
            | switched_off(self, "camera_optimizer.mode", self.camera_optimizer.mode == "off", *penalties)
        )

    def wanting(self, capture: Capture, has_surfaces: bool) -> dict[str, Idle]:
        """The fields that need something that this capture or its seeds lack, and what."""
        return {}

    def check(self) -> None:
        if not 0 <= self.sh_degree <= MAX_SH_DEGREE:
            raise Refusal(
                f"SH degree {self.sh_degree} is not supported: --pipeline.model.sh-degree must be 0 to {MAX_SH_DEGREE}."
            )
        if min(self.grid_shape) < 2:
            raise Refusal(f"--pipeline.model.grid-shape is {self.grid_shape}, but each side must be at least 2.")
        check_ranges(self, "pipeline.model.", self.ranges())
