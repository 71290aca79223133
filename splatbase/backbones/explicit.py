"""3DGS's backbone, in which each Gaussian is a row of the parameters. The others override what differs."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from gsplat.strategy import ops
from nerfstudio.models.splatfacto import RGB2SH, num_sh_bases, random_quat_tensor
from torch import Tensor

from splatbase.capture.seeding.seeds import Seeds
from splatbase.densify import Optimizers, append, remove_least
from splatbase.render import Gaussians, View
from splatbase.step.part import Part
from splatbase.step.view_pass import Drawing


class Explicit(Part):
    def first_parameters(self, seeds: Seeds, most: int) -> dict[str, Tensor]:
        """For at most that many Gaussians. They become the model's `gauss_params`."""
        return parameters_of(seeds.at_most(most), self.config.sh_degree)

    def groups(self) -> dict[str, list[torch.nn.Parameter]]:
        """The parameters that all photos share, by optimizer."""
        return {name: [parameter] for name, parameter in self.model.gauss_params.items()}

    def count(self) -> int:
        return len(self.model.gauss_params["means"])

    def means(self) -> Tensor:
        return self.model.gauss_params["means"]

    def gaussians(self, view: View | None = None) -> Gaussians:
        """For a view, or else for export. Either way there are `count` of them, of which some may be `ABSENT`."""
        return as_gaussians(dict(self.model.gauss_params.items()))

    def each_member(self) -> Iterator[None]:
        """Pauses once for each model that it holds, while `gaussians` gives that one's."""
        yield

    @cached_property
    def cameras(self) -> Tensor:
        """[photos, 3, 4]: the training poses, on the host."""
        return torch.stack([torch.tensor(photo.camera_to_world) for photo in self.model.training_photos.photos]).float()

    def observe(self, drawing: Drawing, group: str) -> None:
        """Feeds a view to densification, after its backward pass."""
        self.model.strategy.observe(self.model.strategy_state, drawing.splats, drawing.image, group)

    def refine(self, step: int) -> None:
        model = self.model
        model.strategy.refine(model.gauss_params, model.optimizers, model.strategy_state, step)

    def remove_faintest(self, count: int, optimizers: Optimizers) -> None:
        params = self.model.gauss_params
        remove_least(params, optimizers, self.model.strategy_state, params["opacities"].flatten(), count)

    def add_last(self, added: dict[str, Tensor]) -> None:
        """Appends Gaussians, given as `parameters_of` gives them."""
        append(self.model.gauss_params, self.model.optimizers, self.model.strategy_state, added)

    def remove_last(self, count: int, optimizers: Optimizers) -> None:
        is_last = torch.arange(self.count(), device=self.model.device) >= self.count() - count
        ops.remove(self.model.gauss_params, optimizers, self.model.strategy_state, is_last)


def parameters_of(seeds: Seeds, sh_degree: int) -> dict[str, Tensor]:
    count = len(seeds.xyz)
    colours = torch.tensor(seeds.rgb) / 255
    parameters = {
        "means": torch.tensor(seeds.xyz),
        "scales": torch.tensor(seeds.scales).log(),
        "quats": random_quat_tensor(count) if seeds.quats is None else torch.tensor(seeds.quats),
        "features_dc": RGB2SH(colours) if sh_degree > 0 else torch.logit(colours, eps=1e-3),
        "features_rest": torch.zeros(count, num_sh_bases(sh_degree) - 1, 3),
        "opacities": torch.full((count, 1), math.log(seeds.opacity / (1 - seeds.opacity))),
    }
    # Seeds may lie column by column, and every step would then copy them and their gradients.
    return {name: values.contiguous() for name, values in parameters.items()}


def as_gaussians(params: dict[str, Tensor]) -> Gaussians:
    """Without higher harmonics, splatfacto stores colours as logits."""
    is_plain = params["features_rest"].shape[1] == 0
    return Gaussians(**params | ({"features_dc": RGB2SH(params["features_dc"].sigmoid())} if is_plain else {}))
