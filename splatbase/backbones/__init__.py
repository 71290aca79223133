"""What holds a model's Gaussians: its parameters, the Gaussians that they give for a view, and how they grow."""

from splatbase.backbones.cor import Twins
from splatbase.backbones.explicit import Explicit
from splatbase.backbones.fsgs import Unpooling
from splatbase.backbones.scaffold import Scaffold

__all__ = ["BACKBONES", "Explicit"]

BACKBONES: dict[str, type[Explicit]] = {"explicit": Explicit, "fsgs": Unpooling, "cor": Twins, "scaffold": Scaffold}
