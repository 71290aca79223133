"""A synthetic town, photographed from the street and the air by ray casting, independently of the rasterizer."""

from splatcli.town.spec import TOWNS, TownSpec
from splatcli.town.write import write_town

__all__ = ["TOWNS", "TownSpec", "write_town"]
