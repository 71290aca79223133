"""The flags that both methods' models share."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nerfstudio.models.splatfacto import SplatfactoModelConfig

from splatbase.errors import Refusal
from splatbase.host.flags import FRACTION, FROM_ONE, FROM_ZERO, THRESHOLD, Range, Run, check_ranges
from splatbase.render import MAX_SH_DEGREE
from splatbase.render.types import NEAR_PLANE

GAUSSIAN_LIMIT = 50_000_000
_NEAR_SHARE = 0.02


def gaussian_budget(run: Run, pixels_each: float) -> int:
    return min(max(round(run.pixels / pixels_each), 100_000), 5_000_000)


@dataclass
class SplatModelConfig(SplatfactoModelConfig):
    """Splatfacto's flags. Those that default to None are set from the run's length and the scene's depth."""

    _target: type = field(default_factory=lambda: NotImplemented)
    warmup_length: int | None = None  # type: ignore[assignment]
    """Steps before the first densification. Stretches with the run."""
    refine_every: int | None = None  # type: ignore[assignment]
    """Steps between densifications. Stretches with the run."""
    resolution_schedule: int | None = None  # type: ignore[assignment]
    """Steps between doublings of the resolution. Stretches with the run."""
    sh_degree_interval: int | None = None  # type: ignore[assignment]
    """Steps between SH degrees. Stretches with the run."""
    stop_split_at: int | None = None  # type: ignore[assignment]
    """The step at which densification ends. Stretches with the run."""
    stop_screen_size_at: int | None = None  # type: ignore[assignment]
    """The step at which splitting and culling by size on screen end. Stretches with the run."""
    reset_alpha_every: int = 0
    """Densifications between resets of the opacities; 0 never resets them."""
    split_lengthwise: bool = True
    """Grow by splitting Gaussians along their longest axis, rather than by duplicating or sampling them."""
    densify_size_thresh: float | None = None  # type: ignore[assignment]
    """Without split-lengthwise, smaller Gaussians are duplicated, larger ones split. Grows with the scene's depth."""
    cull_scale_thresh: float | None = None  # type: ignore[assignment]
    """Larger Gaussians are removed. Grows with the scene's depth."""
    random_scale: float | None = None  # type: ignore[assignment]
    """With random-init, start in a cube of this size instead of inside what the cameras see."""
    max_gaussians: int | None = None
    """The model never has more Gaussians than this. By default it grows with the photos' pixels, up to 5 million."""
    opacity_decay: float | None = None
    """Over the whole run, opacities are pulled down by this many factors of e, so that unneeded Gaussians fade."""
    near_plane: float | None = None
    """Gaussians closer than this to a camera are not drawn. Shrinks with the scene's depth."""
    lpips_net: Literal["alex", "vgg", "none"] = "alex"
    """The network behind ns-eval's LPIPS. vgg also gives the sparse-view papers' lpips_vgg and avge."""

    def defaults(self, run: Run) -> dict[str, Any]:
        """Values for the fields that are None."""
        return {
            "stop_screen_size_at": 0,
            # Very large Gaussians stand in for the sky and for what the photos leave open.
            "cull_scale_thresh": 5 * run.scene_depth,
            # The cameras span about 2 in any capture, so on a long street gsplat's plane would lie metres away.
            "near_plane": min(NEAR_PLANE, _NEAR_SHARE * run.scene_depth),
        }

    def ranges(self) -> dict[str, Range]:
        return {
            **dict.fromkeys(["refine_every", "resolution_schedule", "sh_degree_interval", "max_gauss_ratio"], FROM_ONE),
            **dict.fromkeys(["warmup_length", "stop_split_at", "stop_screen_size_at", "reset_alpha_every"], FROM_ZERO),
            **dict.fromkeys(["densify_grad_thresh", "densify_size_thresh", "cull_scale_thresh"], THRESHOLD),
            **dict.fromkeys(["cull_screen_size", "split_screen_size"], THRESHOLD),
            **dict.fromkeys(["max_gaussians", "num_random"], Range(1, GAUSSIAN_LIMIT, high_included=True)),
            "cull_alpha_thresh": Range(0, 0.5),
            "ssim_lambda": FRACTION,
            "opacity_decay": FROM_ZERO,
            "num_downscales": Range(0, 16),
            **dict.fromkeys(["random_scale", "near_plane"], Range(1e-9)),
            "n_split_samples": Range(2, 2, high_included=True),
        }

    def check(self) -> None:
        if not 0 <= self.sh_degree <= MAX_SH_DEGREE:
            raise Refusal(
                f"SH degree {self.sh_degree} is not supported: --pipeline.model.sh-degree must be 0 to {MAX_SH_DEGREE}."
            )
        if min(self.grid_shape) < 2:
            raise Refusal(f"--pipeline.model.grid-shape is {self.grid_shape}, but each side must be at least 2.")
        check_ranges(self, "pipeline.model.", self.ranges())
