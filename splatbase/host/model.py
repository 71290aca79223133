"""Splatfacto on our rasterizer and loss."""

import sys
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components.lib_bilagrid import BilateralGrid, color_correct, total_variation_loss
from nerfstudio.models.splatfacto import SplatfactoModel
from nerfstudio.utils.colors import get_color
from torch import Tensor

from splatbase import metrics
from splatbase.backbones import BACKBONES
from splatbase.capture.seeding.seeds import Seeds
from splatbase.densify import Densifier, Optimizers
from splatbase.host import scoring
from splatbase.host.flags import STOCK_STEPS, Run, fill_unset
from splatbase.host.lenses import through_lens
from splatbase.host.messages import refusals_end_the_command
from splatbase.host.model_config import SplatModelConfig
from splatbase.host.photos import Batch, BudgetedCache, Photos, reduce_batch
from splatbase.render import Gaussians, Image, Splats, View, project
from splatbase.render.types import SH_CONSTANT
from splatbase.step.grid import Grid
from splatbase.step.notes import Notes
from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import Drawing, Target, ViewPass
from splatbase.terms.exposure import Exposure, Exposures
from splatbase.terms.photometric import Photometric
from splatbase.terms.regularisers import Settling, ShortNeedles
from splatbase.viewer.shows import CAMERA_COLOUR, Colour, Show

_VISER_GREY = (0.1490, 0.1647, 0.2157)
_TARGETS_SHARE = 0.08  # of the free memory


def _exported(name: str) -> Any:
    return property(lambda model: getattr(model.gaussians(), name))


class SplatModel(SplatfactoModel):
    config: SplatModelConfig
    training_photos: Photos
    total_steps = 1
    shown: Show | None = None

    def populate_modules(self) -> None:
        fill_unset(
            self.config, self.config.defaults(Run(STOCK_STEPS, self.num_train_data, self.num_train_data * 10**6, 1.0))
        )
        self.config = self.config.frozen()
        metadata = self.kwargs.get("metadata", {})
        # One Gaussian stands in until the trainer plants the seeds or a checkpoint is loaded.
        xyz, rgb = self.seed_points or (torch.zeros(1, 3), torch.zeros(1, 3))
        seeds = Seeds.from_points(xyz.numpy(), rgb.byte().numpy())
        self.backbone = BACKBONES[self.config.backbone](self)
        self.gauss_params = torch.nn.ParameterDict(self._first_parameters(seeds))
        self.camera_optimizer = self.config.camera_optimizer.setup(num_cameras=self.num_train_data, device="cpu")
        if self.config.use_bilateral_grid:
            self.bil_grids = BilateralGrid(self.num_train_data, *self.config.grid_shape)
        if self.config.background_color != "random":
            self.scoring_background = get_color(self.config.background_color)
        else:  # transparent photos are scored on white, as is the custom
            self.scoring_background = torch.ones(3) if metadata.get("has_alpha") else torch.tensor(_VISER_GREY)
        self.background_color = self.scoring_background
        self.crop_box = None
        self.step = 0
        self.far: list[bool] = metadata.get("far", [False] * self.num_train_data)  # by training photo
        self.exposures = Exposures(self.far)
        self.parts = [self.backbone, *(kind(self) for kind in self.choose_parts())]
        self.strategy: Densifier = self.make_strategy(**self._strategy_settings())
        self.strategy_state = self.strategy.initialize_state()
        self._views: dict[tuple[int, int], View] = {}
        self._targets_factor = 0

    def choose_parts(self) -> list[type[Part]]:
        return [Exposure, Photometric, ShortNeedles, Settling]

    def part[SomePart: Part](self, kind: type[SomePart]) -> SomePart:
        return next(part for part in self.parts if isinstance(part, kind))

    def _first_parameters(self, seeds: Seeds) -> dict[str, Tensor]:
        config = self.config
        if config.random_init and config.random_scale is not None:
            cube = (torch.rand(config.num_random, 3) - 0.5) * config.random_scale
            seeds = Seeds.from_points(cube.numpy(), torch.randint(256, cube.shape, dtype=torch.uint8).numpy())
        return self.backbone.first_parameters(seeds, config.max_gaussians)

    def plant(self, seeds: Seeds) -> None:
        for name, value in self._first_parameters(seeds).items():
            self.gauss_params[name].data = value.to(self.device)
        for part in self.parts:
            part.plant(seeds)

    def make_strategy(self, **settings: Any) -> Densifier:
        return Densifier(**settings)

    def _strategy_settings(self) -> dict[str, Any]:
        config = self.config
        reset_every = config.reset_alpha_every * config.refine_every
        return {
            "prune_opa": config.cull_alpha_thresh,
            "prune_scale3d": config.cull_scale_thresh,
            "prune_scale2d": config.cull_screen_size,
            "grow_grad2d": config.densify_grad_thresh,
            "grow_scale3d": config.densify_size_thresh,
            "grow_scale2d": config.split_screen_size,
            "refine_start_iter": config.warmup_length,
            "refine_stop_iter": config.stop_split_at,
            "refine_scale2d_stop_iter": config.stop_screen_size_at,
            "refine_every": config.refine_every,
            "reset_every": reset_every,
            # A pause as long as the period would stop densification for good.
            "pause_refine_after_reset": min(self.num_train_data + config.refine_every, reset_every // 2),
            "absgrad": config.use_absgrad,
            "max_gaussians": config.max_gaussians,
            "lengthwise": config.split_lengthwise,
            "keeps_spatial_order": config.spatial_order,
            "split_rules": [self._to_split],
            "prune_rules": [part.to_prune for part in self.parts],
        }

    def _to_split(self, step: int) -> Tensor | bool:
        return reduce(or_, (part.to_split(step) for _ in self.backbone.each_member() for part in self.parts))

    # The Gaussians, under the names by which ns-export reads them

    def gaussians(self) -> Gaussians:
        return self.backbone.gaussians()

    def get_gaussian_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return self.backbone.groups()

    def shared_parameters(self) -> dict[str, torch.nn.Parameter]:
        """Those that all photos have a say in, by a short name."""
        return {
            name if len(group) == 1 else f"{name}.{number}": parameter
            for name, group in self.backbone.groups().items()
            for number, parameter in enumerate(group)
        }

    num_points: Any = property(lambda self: self.backbone.count())
    means: Any = property(lambda self: self.backbone.means())
    scales, quats, opacities = _exported("scales"), _exported("quats"), _exported("opacities")
    shs_0 = features_dc = _exported("features_dc")
    features_rest = _exported("features_rest")
    colors: Any = property(lambda self: SH_CONSTANT * self.shs_0 + 0.5)

    # Rendering

    def view_of(self, camera: Cameras, factor: int = 1) -> View:
        pose = View.pose_from_opengl(camera.camera_to_worlds.reshape(3, 4)).to(self.device)
        fx, fy, cx, cy = map(float, (camera.fx, camera.fy, camera.cx, camera.cy))
        view = View(pose, fx, fy, cx, cy, int(camera.width), int(camera.height), self.config.near_plane)
        return view.reduced(min(factor, view.width, view.height))

    def training_view(self, camera: Cameras) -> View:
        """At the current resolution, and with the pose as optimised."""
        factor, index = self._get_downscale_factor(), (camera.metadata or {}).get("cam_idx")
        if index is None:
            return self.view_of(camera, factor)
        if (index, factor) not in self._views:
            self._views[index, factor] = self.view_of(camera, factor)
        view = self._views[index, factor]
        if self.config.camera_optimizer.mode != "off":
            # Nerfstudio's own way, by a tensor of indices and through the host, waits for a GPU seven times.
            view = view.adjusted(self.camera_optimizer(slice(index, index + 1))[0])
        return self._grid(view.height, view.width).of_view(view)

    def _grid(self, height: int, width: int) -> Grid:
        """The pixels that this step trains on, of a photo at the current resolution."""
        stride = self.config.pixel_stride // self._get_downscale_factor() if self.step < self.config.stride_stop else 1
        return Grid.in_turn(max(min(stride, height, width), 1), self.step // self.num_train_data)

    def project(self, view: View, gaussians: Gaussians | None = None) -> Splats:
        gaussians = gaussians or self.backbone.gaussians(view)
        return project(gaussians, view, self._sh_degree(gaussians), self.config.rasterize_mode == "antialiased")

    def project_to_train(self, view: View, gaussians: Gaussians, opacity_factor: Tensor | None = None) -> Splats:
        config, every = self.config, self.config.antialias_every
        antialiased = config.rasterize_mode == "antialiased" or (every > 0 and self.step % every == every - 1)
        holds = self.step % config.sh_every > 0  # without a gradient, the optimizer leaves them alone
        return project(gaussians, view, self._sh_degree(gaussians), antialiased, opacity_factor, holds)

    def _sh_degree(self, gaussians: Gaussians) -> int:
        return min(self.step // self.config.sh_degree_interval, gaussians.sh_degree)

    def draw(self, view: View, background: Tensor) -> Drawing:
        depth = self.config.output_depth_during_training or any(part.needs_depth() for part in self.parts)
        gaussians = self.backbone.gaussians(view)
        for part in self.parts:
            if drawing := part.draw(gaussians, view, background, depth, self.config.use_absgrad):
                return drawing
        splats = self.project_to_train(view, gaussians)
        return Drawing(gaussians, splats, splats.composite(background, None, depth, self.config.use_absgrad))

    def get_outputs(self, camera: Cameras) -> dict[str, Any]:  # type: ignore[override]
        background = self._get_background_color()
        if not self.training:
            return self.render(self.view_of(camera), background, self.cropped())
        view = self.training_view(camera)
        drawing = self.draw(view, background)
        outputs = {**_as_outputs(drawing.image), "background": background, "drawing": drawing}
        if self.config.use_bilateral_grid and "cam_idx" in (camera.metadata or {}):
            index = camera.metadata["cam_idx"]  # type: ignore[index]
            outputs["rgb"] = self._apply_bilateral_grid(outputs["rgb"][None], index, view.height, view.width)[0]
        return outputs

    def render(self, view: View, background: Tensor, keep: Tensor | None = None) -> dict[str, Tensor]:
        splats, sky = self.project(view), self.sky()
        if sky is None:
            image = splats.composite(background, keep, depth=True)
            return {**_as_outputs(image), "background": background.expand(view.height, view.width, 3)}
        # A trace of sky would swamp a pixel's depth, so it counts as background.
        image = splats.composite(torch.zeros_like(background), ~sky if keep is None else keep & ~sky, depth=True)
        behind = splats.composite(background, sky if keep is None else keep & sky).rgb
        rgb = torch.addcmul(image.rgb, 1 - image.alpha[..., None], behind).clamp(max=1)
        return {**_as_outputs(image), "rgb": rgb, "background": behind}

    def sky(self) -> Tensor | None:
        """Which Gaussians lie far behind the scene, if any are meant to."""
        return next((sky for part in self.parts if (sky := part.sky()) is not None), None)

    def cropped(self) -> Tensor | None:
        """Which Gaussians lie in the crop box, if there is one."""
        return None if self.crop_box is None else self.crop_box.within(self.means).reshape(-1)

    @refusals_end_the_command()  # ns-render first meets the device here
    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        # The viewer interrupts a render by raising from a trace function on any line, which could leave a lock held.
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            with torch.no_grad():
                self.set_crop(obb_box)
                return through_lens(camera, self._draw_shown, self.device)
        finally:
            sys.settrace(tracer)

    def _draw_shown(self, camera: Cameras) -> dict[str, Tensor]:
        outputs, shown = self.get_outputs(camera), self.shown
        return outputs if shown is None else outputs | shown.draw(camera, outputs)

    def shows(self) -> list[Show]:
        """What the viewer offers besides the picture."""
        return [show for part in self.parts for show in part.shows()]

    def camera_colours(self) -> list[tuple[str, Colour]]:
        """For the viewer: the name and colour of each training photo's group."""
        return [("training", CAMERA_COLOUR)] * self.num_train_data

    def remarks(self) -> list[str]:
        """The method's own lines in the viewer's status."""
        return []

    def paint(self, camera: Cameras, colours: Tensor) -> Tensor:
        """The picture that the Gaussians give with other colours ([N, 3])."""
        view = self.view_of(camera)
        painted = replace(self.backbone.gaussians(view), features_dc=(colours - 0.5) / SH_CONSTANT)
        splats = project(painted, view, 0, self.config.rasterize_mode == "antialiased")
        return splats.composite(self._get_background_color(), self.cropped(), depth=True).rgb

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        alpha = outputs["accumulation"]
        colour = (outputs[output_name] - (1 - alpha) * outputs["background"]) / alpha.clamp_min(1e-6)
        return torch.cat([colour.clamp(0, 1), alpha], dim=-1)

    # The loss

    @cached_property
    def _targets(self) -> BudgetedCache[int, Batch]:
        return BudgetedCache.taking(_TARGETS_SHARE, self.device)

    def target(self, batch: Batch, background: Tensor) -> Target:
        """At the current resolution."""
        return Target.of(self._reduced(batch), background)

    def _reduced(self, batch: Batch) -> Batch:
        factor = min(self._get_downscale_factor(), *batch["image"].shape[:2])
        if not self.training or "image_idx" not in batch:
            return reduce_batch(batch, factor, self.device)
        if self._targets_factor != self._get_downscale_factor():
            self._targets_factor = self._get_downscale_factor()
            self._targets.clear()
        reduced = self._targets.get(batch["image_idx"], lambda: reduce_batch(batch, factor, self.device))
        grid = self._grid(*reduced["image"].shape[:2])
        return {key: grid.of_picture(picture) for key, picture in reduced.items()}

    def get_loss_dict(self, outputs: dict[str, Any], batch: Batch, metrics_dict: Any = None) -> Losses:
        target = self.target(batch, outputs["background"])
        if not self.training:
            return {"main_loss": self.part(Photometric).compare(outputs["rgb"], target)}
        seen = ViewPass(batch["image_idx"], target, outputs["background"], outputs["drawing"], outputs["rgb"])
        for part in self.parts:
            seen = replace(seen, rgb=part.correct(seen))
        losses = {name: loss for part in self.parts for name, loss in part.losses(seen).items()}
        self.camera_optimizer.get_loss_dict(losses)
        if self.config.use_bilateral_grid:
            losses["tv_loss"] = 10 * total_variation_loss(self.bil_grids.grids)
        return losses

    @torch.no_grad()
    def get_metrics_dict(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Any]:
        target = self.target(batch, outputs["background"])
        photo, mask = target.photo, target.used
        found = {"psnr": metrics.psnr(outputs["rgb"], photo, mask), "gaussian_count": self.num_points}
        if self.config.color_corrected_metrics:
            found["cc_psnr"] = metrics.psnr(color_correct(outputs["rgb"].contiguous(), photo.contiguous()), photo, mask)
        self.camera_optimizer.get_metrics_dict(found)
        return found

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: Batch
    ) -> tuple[scoring.Scores, dict[str, Tensor]]:
        comparison = scoring.compare_outputs(outputs, batch)
        return scoring.score(comparison, None, self.config.color_corrected_metrics), {"img": comparison.side_by_side}

    # Round each step

    def step_cb(self, optimizers: Any, step: int) -> None:
        super().step_cb(optimizers, step)
        for part in self.parts:
            part.withdraw(self.optimizers)  # a finished run may be being made longer
        for part in self.parts:
            part.before_step(step)

    def tallies(self) -> list[Tensor]:
        """What views add to besides gradients, and ranks add up."""
        return [notes.table for notes in self.modules() if isinstance(notes, Notes)]

    @torch.no_grad()
    def step_post_backward(self, step: int) -> None:
        self.backbone.refine(step)
        for part in self.parts:
            part.after_step(step)

    def keep_at_most(self, count: int, optimizers: Optimizers) -> None:
        for part in self.parts if self.num_points > count else ():
            part.withdraw(optimizers)
        if self.num_points > count:
            self.backbone.remove_faintest(self.num_points - count, optimizers)

    def abandon_step(self) -> None:
        """Lets go of what a failed step holds."""
        self._targets.clear()
        self.zero_grad()

    # Checkpoints

    def get_extra_state(self) -> dict[str, Any]:
        return {"strategy": self.strategy_state} | {
            key: own for part in self.parts for key, own in part.state().items()
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.strategy_state = {
            key: value.to(self.device, copy=True) if isinstance(value, Tensor) else value
            for key, value in state["strategy"].items()
        }
        for part in self.parts:
            part.restore(state)

    def update_to_step(self, step: int) -> None:
        self.step = step

    def load_state_dict(self, state: Any, **options: Any) -> Any:  # type: ignore[override]
        """Resizes the parameters in place, as the optimizers hold them."""
        count = len(state.get("gauss_params.means", ()))
        for parameter in self.gauss_params.values():
            parameter.data = parameter.new_empty(count, *parameter.shape[1:])
        unexposed = {"exposures.log_gains": torch.zeros(self.num_train_data, 3)}  # dropoutgs 0.1.0 stored none
        return torch.nn.Module.load_state_dict(self, unexposed | state, **options)


def _as_outputs(image: Image) -> dict[str, Any]:
    depth = None
    if image.depth_sum is not None:
        depth = image.depth
        depth = torch.where(image.alpha > 0, depth, depth.detach().max())[..., None]
    return {"rgb": image.rgb, "depth": depth, "accumulation": image.alpha[..., None]}
