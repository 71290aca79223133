"""The mathematics of Scaffold-GS (Lu et al., CVPR 2024, arXiv 2312.00109): from anchors to Gaussians."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import torch
from gsplat.cuda._torch_impl import _eval_sh_bases_fast
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from splatbase.render import Gaussians, View
from splatbase.render.types import ABSENT, SH_CONSTANT

OFFSETS, FEATURES = 10, 32
_HIDDEN = 32
_RIDGE = 1e-3  # keeps colours tame in the directions that no photo had
_OUT_OF_VIEW = 1e-3  # the weight of such a camera, which matters only to anchors that none sees

Anchors = Mapping[str, Tensor] | nn.ParameterDict
"""means [A, 3]; offsets [A, K, 3]; features [A, F]; scales [A, 6], the logarithms of the offsets' unit and of
the Gaussians' largest size."""


def positions(anchors: Anchors) -> Tensor:
    unit = anchors["scales"][:, None, :3].exp()
    return torch.addcmul(anchors["means"][:, None], anchors["offsets"], unit).flatten(0, 1)


class Decoder(nn.Module):
    """The paper's three MLPs, with their first layers side by side."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(FEATURES + 4, 3 * _HIDDEN)
        self.opacity, self.colour, self.size, self.turn = (nn.Linear(_HIDDEN, OFFSETS * n) for n in (1, 3, 3, 4))
        with torch.no_grad():
            self.first.weight[:, FEATURES:] *= 0.1  # all views start alike
            self.opacity.weight *= 0.3
            self.opacity.bias.fill_(0.2)
            self.colour.weight *= 0.3
            self.colour.bias.zero_()

    def forward(self, anchors: Anchors, origin: Tensor) -> Gaussians:
        """As seen from `origin`. Three of an anchor's features are added to its colours, so it can start as a seed."""
        features, away = anchors["features"], anchors["means"].detach() - origin
        distance = away.norm(dim=1, keepdim=True).clamp_min(1e-9)
        hidden = self.first(torch.cat([features, away / distance, distance.log()], dim=1)).relu()
        of_opacity, of_colour, of_shape = hidden.chunk(3, dim=1)
        colours = (self.colour(of_colour) + features[:, :3].repeat(1, OFFSETS)).sigmoid().view(-1, 3)
        return Gaussians(
            positions(anchors),
            (logsigmoid(self.size(of_shape)) + anchors["scales"][:, 3:].repeat(1, OFFSETS)).view(-1, 3),
            self.turn(of_shape).view(-1, 4),
            _logits(self.opacity(of_opacity).tanh().view(-1, 1)),
            (colours - 0.5) / SH_CONSTANT,
            colours.new_zeros(len(colours), 0, 3),
        )


def _logits(opacities: Tensor) -> Tensor:
    return opacities.logit(eps=1e-5).where(opacities > 0, ABSENT)


@torch.no_grad()
def bake(decoder: Decoder, anchors: Anchors, views: Iterable[View], sh_degree: int) -> Gaussians:
    """Gaussians for any view: their mean over the views that hold their anchor, and harmonics fitted to those."""
    means, bands = anchors["means"], (sh_degree + 1) ** 2
    totals: dict[str, Tensor] = {}
    for view in views:
        seen, weight = decoder(anchors, view.origin), view.pixels_of(means)[3].float().clamp_min(_OUT_OF_VIEW)[:, None]
        opacity = seen.opacities.sigmoid().view(-1, OFFSETS) * weight
        shown = (opacity + 1e-6 * weight).view(-1, 1)  # a shape counts as far as it shows
        basis = _eval_sh_bases_fast(bands, normalize(means - view.origin, dim=1))
        colours = (SH_CONSTANT * seen.features_dc).view(-1, 1, OFFSETS * 3)
        terms = {
            "weight": weight,
            "opacity": opacity,
            "shown": shown,
            "scales": shown * seen.scales,
            "quats": shown * normalize(seen.quats, dim=1),
            "normal": (weight * basis)[:, :, None] * basis[:, None],
            "colours": (weight * basis)[:, :, None] * colours,
        }
        totals = {name: totals[name].add_(term) if totals else term.clone() for name, term in terms.items()}
    ridge = _RIDGE * torch.diag((torch.arange(bands, device=means.device) > 0).float()) * totals["weight"][:, None]
    fitted = torch.linalg.solve(totals["normal"] + ridge, totals["colours"]).reshape(-1, bands, OFFSETS, 3)
    harmonics = fitted.transpose(1, 2).flatten(0, 1)
    return replace(
        seen,
        scales=totals["scales"] / totals["shown"],
        quats=normalize(totals["quats"], dim=1, eps=1e-30),
        opacities=_logits(totals["opacity"] / totals["weight"]).view(-1, 1),
        features_dc=harmonics[:, 0].contiguous(),
        features_rest=harmonics[:, 1:].contiguous(),
    )


def in_empty_voxels(points: Tensor, taken: Tensor, voxel: float) -> Tensor:
    """The indices of one of the points in each voxel that holds some of them and none of `taken`."""
    keys, occupied = _voxel_keys(points, voxel), _voxel_keys(taken, voxel)
    keys, order = keys.sort(stable=True)
    return order[(keys != torch.cat([keys[:1] - 1, keys[:-1]])) & ~torch.isin(keys, occupied)]


def _voxel_keys(points: Tensor, voxel: float) -> Tensor:
    x, y, z = ((points / voxel).round().long() % 2**21).unbind(dim=1)
    return (x * 2**21 + y) * 2**21 + z
