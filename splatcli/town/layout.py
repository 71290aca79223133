"""Places the houses, trees and cars."""

from dataclasses import dataclass, field
from itertools import product
from random import Random

import numpy as np

from splatcli.town.solids import SOLID, Material, Vec
from splatcli.town.spec import BLOCK, FRONTAGE, KERB, TownSpec

BRICKS = [(0.66, 0.33, 0.25), (0.74, 0.46, 0.32), (0.55, 0.32, 0.28), (0.80, 0.68, 0.48)]
PLASTERS = [(0.93, 0.87, 0.72), (0.92, 0.74, 0.42), (0.60, 0.74, 0.82), (0.88, 0.62, 0.55), (0.68, 0.78, 0.62)]
TILES = [(0.74, 0.35, 0.22), (0.60, 0.27, 0.20), (0.35, 0.38, 0.44), (0.80, 0.48, 0.28), (0.46, 0.33, 0.28)]
PAINTS = [(0.78, 0.14, 0.12), (0.14, 0.33, 0.68), (0.90, 0.90, 0.88), (0.93, 0.72, 0.14), (0.12, 0.48, 0.40)]
LEAVES = [(0.27, 0.47, 0.16), (0.38, 0.54, 0.18), (0.21, 0.41, 0.20), (0.33, 0.50, 0.20), (0.68, 0.50, 0.16)]
STONE, BARK, IRON = (0.78, 0.76, 0.71), (0.36, 0.27, 0.19), (0.13, 0.14, 0.15)


@dataclass
class _Builder:
    random: Random
    solids: list[tuple[float, ...]] = field(default_factory=list)
    turned: bool = False  # swaps x and y, so that one description serves streets of both directions

    def add(
        self,
        base: Vec,
        size: Vec,
        colour: Vec,
        material: Material = Material.PAINT,
        inset: tuple[float, float] = (0, 0),
        rounded: bool = False,
    ) -> None:
        """Adds a solid whose underside is centred on `base`."""
        (x, y, z), (width, depth, height) = base, size
        if self.turned:
            x, y, width, depth, inset = y, x, depth, width, (inset[1], inset[0])
        bounds = (x - width / 2, y - depth / 2, z, x + width / 2, y + depth / 2, z + height)
        self.solids.append((*bounds, *inset, *colour, material, rounded))

    def house(self, x: float, front: float, inward: int, width: float) -> None:
        uniform, choice = self.random.uniform, self.random.choice
        depth, height = uniform(7, 9), 3.0 * choice([2, 2, 2, 3, 3]) + uniform(0.2, 0.7)
        y = front + inward * depth / 2
        material, colours = choice([(Material.BRICK, BRICKS), (Material.PLASTER, PLASTERS)])
        self.add((x, y, 0), (width, depth, height), choice(colours), material)
        if uniform(0, 1) < 0.35:
            self.add((x, front, 2.6), (width - 1.2, 2, 0.45), choice(PAINTS), Material.AWNING, (0, 0.95))
        if uniform(0, 1) < 0.28:
            for side in (-0.5, 0.5):
                self.add((x + side * width, y, height - 0.1), (0.35, depth + 0.36, 0.51), STONE)
                self.add((x, y + side * depth, height - 0.1), (width, 0.35, 0.5), STONE)
            for offset in (-1.7, 1.6):
                spot = (x + uniform(-1.5, 1.5), y + offset, height)
                self.add(spot, (uniform(1, 3), uniform(1, 2), uniform(0.5, 1.6)), choice([STONE, (0.2, 0.27, 0.45)]))
            return
        span, reach, rise = width + 0.3, depth + 0.7, uniform(2.2, 3.2)
        inset = choice([(0, reach / 2), (0, reach / 2), (span / 2, 0), (span / 3, reach / 2)])
        self.add((x, y, height), (span, reach, rise), choice(TILES), Material.TILES, inset)
        self.add((x + uniform(-2, 2), y + uniform(-1.5, 1.5), height), (0.7, 0.7, rise + 0.5), choice(BRICKS))

    def tree(self, x: float, y: float, radius: float) -> None:
        colour, trunk = self.random.choice(LEAVES), 2.0 + radius
        self.add((x, y, 0), (0.2 * radius, 0.2 * radius, trunk), BARK, inset=(0.04 * radius, 0.04 * radius))
        for clump in range(12):
            dx, dy, dz = (self.random.uniform(-0.6, 0.6) * radius * (clump > 0) for _ in range(3))
            size = radius * (self.random.uniform(0.6, 1.1) if clump else 1.5)
            self.add((x + dx, y + dy, trunk + dz - size / 2), (size, size, size), colour, Material.LEAVES, rounded=True)

    def car(self, x: float, y: float) -> None:
        colour, length = self.random.choice([*PAINTS, STONE]), self.random.uniform(3.7, 4.3)
        self.add((x, y, 0.22), (length, 1.66, 0.42), colour)
        self.add((x, y, 0.64), (length, 1.66, 0.24), colour, inset=(0.14, 0.07))
        self.add((x - 0.2, y, 0.88), (0.65 * length, 1.5, 0.52), colour, Material.CABIN, (0.5, 0.14))
        self.add((x, y, 0.26), (length + 0.14, 1.56, 0.14), IRON)
        for end, side in product((-1, 1), repeat=2):
            self.add((x + end * 1.2, y + side * 0.8, 0), (0.66, 0.26, 0.66), IRON, rounded=True)
            self.add((x + end * 1.2, y + side * 0.9, 0.16), (0.34, 0.1, 0.34), STONE, rounded=True)
            lamp = (1.0, 0.96, 0.8) if end > 0 else (0.9, 0.25, 0.1)
            self.add((x + end * length / 2, y + side * 0.58, 0.48), (0.05, 0.32, 0.14), lamp)

    def kerbside(self, x: float, street: float, inward: int) -> None:
        """Furnishes one side of a block, whose middle is at `x`."""
        uniform, y = self.random.uniform, street + inward * (KERB + 0.5)
        for slot in (-6, 0, 6):
            if uniform(0, 1) < 0.4:
                self.car(x + slot + uniform(-0.7, 0.7), street + inward * (KERB - 1))
        end = self.random.choice((-1, 1))
        self.tree(x + end * uniform(3, 10), y, uniform(1.1, 1.5))
        post = x - end * uniform(4, 11)
        self.add((post, y, 0), (0.14, 0.14, 3.6), IRON, inset=(0.03, 0.03))
        self.add((post, y, 3.55), (0.42, 0.42, 0.42), (1.0, 0.97, 0.85), rounded=True)

    def block(self, x: float, y: float, park: bool) -> None:
        uniform, plot = self.random.uniform, BLOCK - 2 * FRONTAGE
        self.turned = False
        self.add((x, y, 0), (BLOCK - 2 * KERB, BLOCK - 2 * KERB, 0.12), STONE, Material.PLOT)
        for dx, dy in product((-7, 7), (-7, 7) if park else (0,)):
            self.tree(x + dx + uniform(-2, 2), y + dy + uniform(-1, 1), uniform(1.8, 2.8))
        for self.turned, inward in product((False, True), (-1, 1)):
            along, across = (y, x) if self.turned else (x, y)
            street = across - inward * BLOCK / 2
            self.kerbside(along, street, inward)
            if self.turned:
                hedge = (along, street + inward * (FRONTAGE + 1), 0)
                self.add(hedge, (0.6 * plot, 0.8, 1.2), LEAVES[0], Material.LEAVES, (0.1, 0.1))
            elif not park:
                edges = along + plot * np.array([-0.5, uniform(-0.22, -0.12), uniform(0.12, 0.22), 0.5])
                for left, width in zip(edges, np.diff(edges), strict=False):
                    self.house(left + width / 2, street + inward * (FRONTAGE + uniform(0, 0.6)), inward, width)


def build_solids(spec: TownSpec) -> np.ndarray:
    builder = _Builder(Random(spec.seed))
    uniform, (east, north) = builder.random.uniform, spec.blocks
    for i, j in product(range(-east, east), range(-north, north)):
        builder.block((i + 0.5) * BLOCK, (j + 0.5) * BLOCK, park=(i, j) in ((1, -1), (-1, -2), (-2, 1)))
    # A belt of trees closes the view down each street.
    for builder.turned, length, distance in ((False, east, north), (True, north, east)):
        for along, side in product(np.arange(-length * BLOCK, length * BLOCK + 1, BLOCK / 8), (-1, 1)):
            builder.tree(along + uniform(-1, 1), side * (distance * BLOCK + uniform(9, 16)), uniform(2.4, 4))
    return np.array(builder.solids, dtype=SOLID)
