"""The Gaussians that a run starts with."""

import math

import torch
from nerfstudio.models.splatfacto import RGB2SH, num_sh_bases, random_quat_tensor
from torch import Tensor

from splatbase.capture.seeding.seeds import Seeds
from splatbase.host.model_config import SplatModelConfig


def initial_parameters(config: SplatModelConfig, seeds: Seeds) -> dict[str, Tensor]:
    if config.random_init and config.random_scale is not None:
        cube = (torch.rand(config.num_random, 3) - 0.5) * config.random_scale
        seeds = Seeds.from_points(cube.numpy(), torch.randint(256, cube.shape, dtype=torch.uint8).numpy())
    return parameters_of(seeds.at_most(config.max_gaussians or len(seeds.xyz)), config.sh_degree)


def parameters_of(seeds: Seeds, sh_degree: int) -> dict[str, Tensor]:
    count = len(seeds.xyz)
    colours = torch.tensor(seeds.rgb) / 255
    return {
        "means": torch.tensor(seeds.xyz),
        "scales": torch.tensor(seeds.scales).log(),
        "quats": random_quat_tensor(count) if seeds.quats is None else torch.tensor(seeds.quats),
        "features_dc": RGB2SH(colours) if sh_degree > 0 else torch.logit(colours, eps=1e-3),
        "features_rest": torch.zeros(count, num_sh_bases(sh_degree) - 1, 3),
        "opacities": torch.full((count, 1), math.log(seeds.opacity / (1 - seeds.opacity))),
    }
