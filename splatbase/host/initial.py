"""The Gaussians that a run starts with."""

import math

import torch
from nerfstudio.models.splatfacto import RGB2SH, num_sh_bases, random_quat_tensor
from torch import Tensor
from torch.nn.functional import normalize

from splatbase.capture.seeding.seeds import Seeds
from splatbase.host.model_config import SplatModelConfig


def initial_parameters(config: SplatModelConfig, seeds: Seeds) -> dict[str, Tensor]:
    if config.random_init and config.random_scale is not None:
        cube = (torch.rand(config.num_random, 3) - 0.5) * config.random_scale
        seeds = Seeds.from_points(cube.numpy(), torch.randint(256, cube.shape, dtype=torch.uint8).numpy())
    seeds = seeds.at_most(config.max_gaussians or len(seeds.xyz))
    count = len(seeds.xyz)
    colours = torch.tensor(seeds.rgb) / 255
    radius = torch.tensor(seeds.radius)
    scales, quats = radius[:, None].repeat(1, 3), random_quat_tensor(count)
    if seeds.smear is not None:
        smear = torch.tensor(seeds.smear)
        length = smear.norm(dim=1)
        scales[:, 2] = torch.hypot(radius, length)
        x, y, z = (smear * torch.where(smear[:, 2:] < 0, -1, 1)).unbind(dim=1)
        turn_z_onto_smear = normalize(torch.stack([length + z, -y, x, torch.zeros_like(x)], dim=1), eps=1e-30)
        quats = torch.where(length[:, None] > 0, turn_z_onto_smear, quats)
    return {
        "means": torch.tensor(seeds.xyz),
        "scales": scales.log(),
        "quats": quats,
        "features_dc": RGB2SH(colours) if config.sh_degree > 0 else torch.logit(colours, eps=1e-3),
        "features_rest": torch.zeros(count, num_sh_bases(config.sh_degree) - 1, 3),
        "opacities": torch.full((count, 1), math.log(seeds.opacity / (1 - seeds.opacity))),
    }
