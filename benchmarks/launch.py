"""Starting runs from a benchmark, with the flags that `ns-train` takes."""

import copy
import importlib
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import tyro

_MODULES = {"dropoutgs": "dropoutgs_ns.config", "crossgrad": "crossgrad_ns.config", "baseline": "benchmarks.baseline"}


def configure(method: str, flags: Sequence[Any]) -> Any:
    """The stock `splatfacto` is known too."""
    if method in _MODULES:
        default = importlib.import_module(_MODULES[method]).method.config
    else:
        default = importlib.import_module("nerfstudio.configs.method_configs").method_configs[method]
    settings = (tyro.conf.FlagConversionOff, tyro.conf.SuppressFixed)
    return tyro.cli(type(default), default=copy.deepcopy(default), args=list(map(str, flags)), config=settings)


def ready_trainer(method: str, flags: Sequence[Any]) -> Any:
    """What `ns-train` does before its first step."""
    config = configure(method, flags)
    config.pipeline.datamanager.data = config.data
    config.set_timestamp()
    config.save_config()
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(config.machine.seed)
    trainer = config.setup(local_rank=0, world_size=1)
    trainer.setup()
    return trainer
