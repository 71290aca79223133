"""Scaffold-GS: anchors on a voxel grid, each of which gives ten Gaussians that depend on the view."""

from typing import TYPE_CHECKING, Any

import torch
from gsplat.utils import normalized_quat_to_rotmat
from torch import Tensor

from splatbase.backbones.anchors import FEATURES, OFFSETS, Decoder, bake, in_empty_voxels, positions
from splatbase.backbones.explicit import Explicit, as_gaussians, parameters_of
from splatbase.backbones.geometry import nearest
from splatbase.capture.seeding.seeds import Seeds
from splatbase.densify import Optimizers, append, clear_statistics, remove_least
from splatbase.render import Gaussians, View
from splatbase.step.part import Losses
from splatbase.step.view_pass import Drawing, ViewPass

if TYPE_CHECKING:
    from splatbase.host.model import SplatModel

_SEEDED_SHARE = 1 / 3  # of the budget
_VOXEL = 0.25  # of the median distance between seeds
_LEVELS = ((16, 1.0), (4, 1.4), (1, 2.0))  # a voxel's side, and the gradient over the threshold that an anchor needs
_BAKED_VIEWS = 48


class Scaffold(Explicit):
    def __init__(self, model: SplatModel) -> None:
        super().__init__(model)
        self.decoder = model.decoder = Decoder()
        self._voxel = 1.0
        self._fixed: dict[str, Tensor] = {}  # explicit Gaussians that follow the anchors'
        self._baked: Gaussians | None = None

    def first_parameters(self, seeds: Seeds, most: int) -> dict[str, Tensor]:
        start = parameters_of(seeds.at_most(max(int(_SEEDED_SHARE * most / OFFSETS), 1)), sh_degree=0)
        spacing = float(nearest(start["means"], start["means"], [2])[0].median().nan_to_num(posinf=1))
        self._voxel, self._baked = max(_VOXEL * spacing, 1e-6), None
        kept = in_empty_voxels(start["means"], start["means"][:0], self._voxel)
        start = {name: values[kept] for name, values in start.items()}
        features = torch.cat([start["features_dc"], 0.1 * torch.randn(len(kept), FEATURES - 3)], dim=1)
        return self._anchors_for(start["means"], start["scales"], start["quats"], features, self._voxel)

    @staticmethod
    def _anchors_for(means: Tensor, scales: Tensor, quats: Tensor, features: Tensor, voxel: float) -> dict[str, Tensor]:
        """Anchors whose Gaussians start as samples of the given ones."""
        centres, size = (means / voxel).round() * voxel, scales.amax(dim=1, keepdim=True)
        axes = normalized_quat_to_rotmat(torch.nn.functional.normalize(quats, dim=1)) * scales.exp()[:, None]
        samples = torch.randn(len(means), OFFSETS, 3, device=means.device) @ axes.transpose(1, 2)
        offsets = ((means - centres)[:, None] + samples) / size.exp()[:, None]
        return {"means": centres, "scales": size.repeat(1, 6), "offsets": offsets, "features": features}

    def groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return super().groups() | {"decoder": list(self.decoder.parameters())}

    def count(self) -> int:
        return OFFSETS * super().count() + len(self._fixed.get("means", ()))

    def means(self) -> Tensor:
        own = positions(self.model.gauss_params)
        return torch.cat([own, self._fixed["means"]]) if self._fixed else own

    def gaussians(self, view: View | None = None) -> Gaussians:
        own = self._bake() if view is None else self.decoder(self.model.gauss_params, view.origin)
        if not self._fixed:
            return own
        fixed = vars(as_gaussians(self._fixed))
        fixed["features_rest"] = fixed["features_rest"][:, : own.features_rest.shape[1]]
        return Gaussians(**{name: torch.cat([values, fixed[name]]) for name, values in vars(own).items()})

    def _bake(self) -> Gaussians:
        if self._baked is None:
            model, photos = self.model, self.model.training_photos
            views = (model.view_of(photos.camera(i)) for i in range(0, len(photos), -(-len(photos) // _BAKED_VIEWS)))
            self._baked = bake(self.decoder, model.gauss_params, views, self.config.sh_degree)
        return self._baked

    def losses(self, seen: ViewPass) -> Losses:
        weight, scales = self.config.volume_weight, seen.drawing.gaussians.scales
        return {"volume_loss": weight * (scales @ scales.new_ones(3)).exp().mean()} if weight else {}

    @torch.no_grad()
    def observe(self, drawing: Drawing, group: str) -> None:
        opacities = drawing.gaussians.opacities[:, 0].sigmoid().where(drawing.splats.radii > 0, 0)
        state = self.model.strategy_state
        state["peak_opacity"] = opacities.maximum(state.get("peak_opacity", opacities))
        drawing.forget_absent()
        super().observe(drawing, group)

    def refine(self, step: int) -> None:
        model, self._baked = self.model, None
        strategy, state, params = model.strategy, model.strategy_state, model.gauss_params
        if not strategy.is_due(state, step):
            return
        urge = strategy.mean_gradient(state).nan_to_num().masked_fill(strategy.forced(state, step), torch.inf)
        peak = state["peak_opacity"].view(-1, OFFSETS).amax(dim=1)  # 0 if no view held the anchor
        clear_statistics(state)
        append(params, model.optimizers, state, self._new_anchors(urge, strategy.most_gaussians_at(step)))
        pruned = torch.zeros_like(params["means"][:, 0], dtype=torch.bool)
        pruned[: len(peak)] = (peak > 0) & (peak < strategy.prune_opa)
        strategy.prune(params, model.optimizers, state, pruned)

    def _new_anchors(self, urge: Tensor, most: int) -> dict[str, Tensor]:
        """In the empty voxels of Gaussians with a high gradient: the higher, the finer the voxel."""
        model, params = self.model, self.model.gauss_params
        shapes = self.decoder(params, self.cameras[:, :, 3].mean(dim=0).to(model.device))
        order, taken, levels = urge.argsort(descending=True, stable=True), params["means"], []
        for side, factor in _LEVELS:
            voxel, rows = side * self._voxel, order[urge[order] > factor * model.strategy.grow_grad2d]
            rows = rows[in_empty_voxels(shapes.means[rows], taken, voxel).sort().values]
            rows = rows[: max(most // OFFSETS - len(taken), 0)]
            parents = (shapes.means[rows], shapes.scales[rows], shapes.quats[rows], params["features"][rows // OFFSETS])
            levels.append(self._anchors_for(*parents, voxel))
            taken = torch.cat([taken, levels[-1]["means"]])
        return {name: torch.cat([level[name] for level in levels]) for name in params}

    def remove_faintest(self, count: int, optimizers: Optimizers) -> None:
        opacities = self._bake().opacities.view(-1, OFFSETS).amax(dim=1)
        clear_statistics(self.model.strategy_state)
        remove_least(self.model.gauss_params, optimizers, self.model.strategy_state, opacities, -(-count // OFFSETS))
        self._baked = None

    def add_last(self, added: dict[str, Tensor]) -> None:
        self._fixed = {name: values.to(self.model.device) for name, values in added.items()}

    def remove_last(self, count: int, optimizers: Optimizers) -> None:
        self._fixed = {}

    def state(self) -> dict[str, Any]:
        return {"voxel": self._voxel, "fixed": self._fixed}

    def restore(self, state: dict[str, Any]) -> None:
        self._voxel, self._baked = state["voxel"], None
        self.add_last(state["fixed"])
