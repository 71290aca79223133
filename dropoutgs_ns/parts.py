"""DropoutGS's three features as parts of a step: dropout, edge-guided splitting and the depth term."""

import math
import random
from collections.abc import Iterator
from functools import cached_property, partial

import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor

from dropoutgs_ns import depth
from dropoutgs_ns.edges import edge_scores, edge_strength
from dropoutgs_ns.flags import DropoutFlags
from dropoutgs_ns.rdr import draw_survivors, rdr_loss
from dropoutgs_ns.strategy import large_on_edges
from splatbase.host.photos import Batch, BudgetedCache, reduce_batch
from splatbase.render import Gaussians, Splats, View
from splatbase.step.part import Losses, Part
from splatbase.step.view_pass import Drawing, Target, ViewPass
from splatbase.viewer.shows import DIFFERENCE_KEY, Key, Percentage, Show, painted_difference

_EDGE_VIEWS = 4
_EDGES_SHARE = 0.03  # of the free memory
_EDGE_KEY = Key("inferno", "flat", "on an edge")


class Dropout(Part):
    config: DropoutFlags

    def _is_on(self) -> bool:
        return self.config.dropout == "dropgaussian" or (self.config.rdr_weight > 0 and self.config.dropout_rate > 0)

    def draw(self, gaussians: Gaussians, view: View, background: Tensor, depth: bool, absgrad: bool) -> Drawing | None:
        model, rate = self.model, self.config.dropout_rate
        if not self._is_on():
            return None
        if self.config.dropout == "dropgaussian":
            rate *= min(model.step / model.total_steps, 1)
            splats = model.project_to_train(
                view, gaussians, draw_survivors(model.num_points, rate, model.device) / (1 - rate)
            )
            return Drawing(gaussians, splats, splats.composite(background, None, depth, absgrad))
        if model.step % self.config.rdr_every:
            return None
        splats, keep = model.project_to_train(view, gaussians), draw_survivors(model.num_points, rate, model.device)
        return Drawing(gaussians, splats, *splats.composite_both(background, keep, depth, absgrad))

    def losses(self, seen: ViewPass) -> Losses:
        if seen.drawing.thinned is None:
            return {}
        config, (full, thinned) = self.config, map(seen.target.masked, (seen.drawing.image.rgb, seen.drawing.thinned))
        weight = config.rdr_weight * config.rdr_every
        return {"rdr_loss": rdr_loss(full, thinned, config.ssim_lambda, config.rdr_detach, weight)}

    def shows(self) -> list[Show]:
        model, dropped = self.model, Percentage("% dropped", min(round(100 * self.config.dropout_rate), 95), 95)

        def sub_model(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
            # A generator of its own leaves training's draws alone, and keeps the sub-model still as the camera moves.
            generator, cropped = torch.Generator(model.device).manual_seed(0), model.cropped()
            keep = draw_survivors(model.num_points, dropped.value / 100, model.device, generator)
            keep = keep if cropped is None else keep & cropped
            return model.render(model.view_of(camera), model._get_background_color(), keep)

        def difference(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
            return {"rgb": painted_difference(sub_model(camera, outputs)["rgb"], outputs["rgb"])}

        shows = [
            Show(
                "sub-model", "The splat without some of its Gaussians, as dropout trains it.", sub_model, None, dropped
            ),
            Show("difference", "What changes when they are dropped.", difference, DIFFERENCE_KEY, dropped),
        ]
        return shows if self._is_on() else []


class Edges(Part):
    config: DropoutFlags

    def to_split(self, step: int) -> Tensor | bool:
        return large_on_edges(self._views, self.config, step)

    def _views(self) -> Iterator[tuple[Splats, Tensor]]:
        """A few training views, at full size."""
        model, count = self.model, len(self.model.training_photos)
        for index in random.Random(model.step).sample(range(count), min(count, _EDGE_VIEWS)):
            camera, batch = model.training_photos[index]
            edges = self._cache.get(index, partial(self._edges_of, batch))["edges"]
            yield model.project(model.view_of(camera)), edges

    @cached_property
    def _cache(self) -> BudgetedCache[int, Batch]:
        return BudgetedCache.taking(_EDGES_SHARE, self.model.device)

    def _edges_of(self, batch: Batch) -> Batch:
        device = self.model.device
        target = Target.of(reduce_batch(batch, 1, device), self.model.scoring_background.to(device))
        edges = edge_strength(target.photo)
        if target.mask is not None:  # an edge's window must not reach masked pixels
            edges = edges * -torch.max_pool2d(-target.mask.permute(2, 0, 1), 3, 1, 1)[0]
        return {"edges": edges}

    def shows(self) -> list[Show]:
        model = self.model
        shades: dict[tuple[int, int], Tensor] = {}

        def draw(camera: Cameras, outputs: dict[str, Tensor]) -> dict[str, Tensor]:
            if (state := (model.step // self.config.refine_every, model.num_points)) not in shades:
                scores = edge_scores(self._views())[0]
                shades.clear()
                shades[state] = _EDGE_KEY.paint(scores[:, None] / (4 * scores.mean() + 1e-12))
            return {"rgb": model.paint(camera, shades[state])}

        show = Show("edge scores", "Large Gaussians on the edges of up to four photos are split.", draw, _EDGE_KEY)
        return [] if math.isinf(self.config.edge_threshold) else [show]


class DepthPrior(Part):
    config: DropoutFlags

    def losses(self, seen: ViewPass) -> Losses:
        model, config, prior = self.model, self.config, seen.target.depth
        if prior is None or not config.depth_weight:
            return {}
        known = (prior > 0) & (True if seen.target.mask is None else seen.target.mask[..., 0] > 0)
        patch = int(torch.randint(config.depth_patch_sizes[0], config.depth_patch_sizes[1] + 1, ()))
        total = prior.new_zeros(())
        passes = [model.project(seen.drawing.splats.view, depth.hard(seen.drawing.gaussians))]
        passes += [seen.drawing.splats.frozen_but_opacities()] if model.step >= config.soft_depth_start else []
        for splats in passes:
            image = splats.composite(seen.background, depth=True)
            drawn = image.alpha.detach() > 0.01
            rendered = torch.where(drawn, image.depth, 1)
            rendered = 1 / rendered if config.depth_kind == "disparity" else rendered
            total = total + depth.depth_loss(rendered, prior, known & drawn, patch, config.depth_tolerance)
        return {"depth_loss": config.depth_weight * total}


DROPOUT_PARTS: list[type[Part]] = [Dropout, Edges, DepthPrior]
