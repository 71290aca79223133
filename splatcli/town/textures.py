"""Procedural surface colours.

`blur` is a pixel's size on the surface. Detail too fine for the supersampling fades to its mean, as in a mipmap.
"""

import math
from typing import Any

from splatcli.town.solids import Material, Vec
from splatcli.town.spec import BLOCK, FRONTAGE, KERB
from splatcli.town.trace import advance, kernel, scale

WHITE, GLASS, GRASS = (0.92, 0.91, 0.87), (0.15, 0.22, 0.30), (0.36, 0.50, 0.22)


@kernel
def mix(a: Vec, b: Vec, share: float) -> Vec:
    share = min(max(share, 0.0), 1.0)
    return advance(scale(a, 1 - share), b, share)


@kernel
def _hash(u: float, v: float) -> float:
    """A value in [-1, 1) for each unit square."""
    bits = (math.floor(u) * 374761393 + math.floor(v) * 668265263 + 977) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 13)) * 1274126177) & 0xFFFFFFFF
    return ((bits ^ (bits >> 16)) & 0xFFFF) / 0x8000 - 1


@kernel
def grain(u: float, v: float, size: float, blur: float) -> float:
    """Two octaves of value noise."""
    total, weight = 0.0, 1.0
    for _ in range(2):
        if 2 * size < blur:
            break
        u, v = 0.8 * u + 0.6 * v, 0.8 * v - 0.6 * u  # hides the lattice
        x, y = u / size, v / size
        a, b = x - math.floor(x), y - math.floor(y)
        a, b = a * a * (3 - 2 * a), b * b * (3 - 2 * b)
        low, high = _hash(x, y) * (1 - a) + _hash(x + 1, y) * a, _hash(x, y + 1) * (1 - a) + _hash(x + 1, y + 1) * a
        total += (low + b * (high - low)) * weight * min(2 * size / blur - 1, 1.0)
        size, weight = size * 0.37, 0.7
    return total


@kernel
def _courses(u: float, v: float, length: float, height: float, blur: float) -> tuple[float, float]:
    """Staggered bricks, tiles or slabs: each one's own tone, and how much of the point is joint."""
    row = v / height
    column = u / length + 0.5 * math.floor(row)
    joint = row - math.floor(row) < 0.14 or column - math.floor(column) < 0.14 * height / length
    sharpness = min(max(height / blur - 0.5, 0.0), 1.0)
    mean_joint = 1 - 0.86 * (1 - 0.14 * height / length)
    return _hash(column, row) * min(height / blur, 1.0), mean_joint + sharpness * (joint - mean_joint)


@kernel
def ground(x: float, y: float, reach: tuple[float, float], blur: float) -> Vec:
    """Streets, pavements and gardens up to `reach` from the origin, and fields beyond."""
    off_x, off_y = abs(x - BLOCK * round(x / BLOCK)), abs(y - BLOCK * round(y / BLOCK))
    across, along = min(off_x, off_y), max(off_x, off_y)
    outside = max(abs(x) - reach[0], abs(y) - reach[1])
    patches, grit = grain(x, y, 2.6, blur), grain(x, y, 0.16, blur)
    if outside > KERB:
        u, v = (x + 0.2 * y) / 31, (y - 0.2 * x) / 19
        crop = mix(GRASS, (0.72, 0.64, 0.34), _hash(u, v) + 0.3) if outside > 14 else GRASS
        return scale(crop, 1 + 0.1 * patches + 0.1 * grit + 0.08 * _hash(u, v * 24) * min(1 / blur, 1.0))
    if across > FRONTAGE:
        path = abs(off_x - off_y) < 1.1 or across > BLOCK / 2 - 2.5
        return scale((0.76, 0.68, 0.53) if path else GRASS, 1 + 0.13 * patches + 0.14 * grit)
    if across > KERB:
        tone, joint = _courses(x, y, 0.7, 0.45, blur)
        slab = (0.68, 0.64, 0.58) if across > KERB + 0.22 else (0.78, 0.78, 0.76)
        return scale(slab, 1 + 0.1 * tone - 0.22 * joint + 0.05 * patches + 0.04 * grit)
    colour = (0.39, 0.39, 0.41) if _hash(x / 2.3, y / 1.7) < 0.88 else (0.32, 0.32, 0.34)
    if (5 < along < 7.5 and (across + 0.25) % 1 < 0.5) or (along > 9 and across < 0.09 and (along + 1) % 3.5 < 2):
        colour = WHITE
    elif along > 8.5 and abs(across - KERB + 0.3) < 0.06:
        colour = (0.85, 0.72, 0.28)
    elif math.hypot(along - 11, across - 1.1) < 0.4:
        colour = scale((0.27, 0.23, 0.21), 1 + 0.5 * _courses(x, y, 0.12, 0.12, blur)[1])
    return scale(colour, 1 + 0.08 * patches + 0.1 * grit)


@kernel
def _facade(wall: Vec, u: float, z: float, width: float, height: float, key: float) -> Vec:
    """Sets doors and windows into a wall. `u` runs from its corner, and `key` tells walls apart."""
    bays, floor = max(round(width / 2.5), 1), math.floor(z / 3)
    bay = math.floor(u / width * bays)
    aside, up = abs(u - (bay + 0.5) * width / bays), z - 3 * floor
    luck = _hash(key + bay, key + floor)
    trim = mix((0.12, 0.36, 0.34), (0.55, 0.17, 0.14), 0.5 + 2 * _hash(key, 0.0))
    if floor == 0 and bay == int(key) % bays:
        if aside < 0.55 and up < 2.3:
            return scale(trim, 0.7 if 0.1 < aside < 0.42 and 0.3 < up % 1.1 < 0.95 else 1.1)
        if aside < 0.7 and up < 2.45:
            return WHITE
    elif 3 * floor + 3 < height:
        if aside < 0.5 and 1.05 < up < 2.4:
            if aside < 0.03 or abs(up - 1.95) < 0.03:
                return WHITE
            if aside > 0.38 + 0.25 * luck or up > 2.4 + 0.8 * luck:
                return scale(mix((0.72, 0.66, 0.52), trim, 0.3 - 0.4 * luck), 0.85 + 0.1 * math.sin(50 * aside))
            return mix(GLASS, (0.42, 0.55, 0.68), 0.4 * (up - 1.2) + 0.25 * luck)
        if (aside < 0.59 and 1 < up < 2.5) or (aside < 0.7 and 0.88 < up <= 1):
            return WHITE
        if aside < 0.95 and 1.02 < up < 2.46 and _hash(key, 1.0) > 0.1:
            return scale(trim, 1.2 + 0.15 * math.sin(45 * up))
    if z < 0.6:
        return mix(wall, (0.42, 0.41, 0.40), 0.65)
    return mix(wall, WHITE, 0.5) if up > 2.86 else wall


@kernel
def surface(solid: Any, point: Vec, normal: Vec, reach: tuple[float, float], blur: float) -> Vec:
    x, y, z = point
    colour, material, level = (solid.red, solid.green, solid.blue), solid.material, abs(normal[2]) > 0.95
    if material == Material.PLOT and level:
        return ground(x, y, reach, blur)
    faces_x = abs(normal[0]) > abs(normal[1])
    along, width = (y - solid.y0, solid.y1 - solid.y0) if faces_x else (x - solid.x0, solid.x1 - solid.x0)
    u, v = (x, y) if level else (along + 3 * (solid.x0 + solid.y0), z)
    if material == Material.LEAVES:
        u, v = (x, y) if abs(normal[2]) > 0.7 else (u, v)
        return scale(colour, 1 + 0.2 * grain(u, v, 0.8, blur) + 0.4 * grain(u, v, 0.17, blur))
    weathering = 1 + 0.06 * grain(u, v, 1.5, blur) + 0.04 * grain(u, v, 0.18, blur)
    if material == Material.BRICK or material == Material.PLASTER:
        if level:
            return scale((0.5, 0.5, 0.49), weathering**2 + 0.1 * _courses(u, v, 3.0, 1.0, blur)[0])
        if material == Material.BRICK:
            tone, joint = _courses(u, v, 0.36, 0.14, blur)
            colour = mix(scale(colour, 1 + 0.2 * tone), (0.76, 0.72, 0.65), 0.8 * joint)
        colour = _facade(colour, along, z, width, solid.z1, abs(17 * solid.x0 + 31 * solid.y0) + faces_x)
    elif material == Material.TILES:
        if normal[2] <= 0:  # gables and eaves are boarded
            return scale((0.8, 0.72, 0.6), weathering + 0.12 * _hash(u * 4, 0.0))
        if _hash(u / 1.1, v / 0.6) > 0.93 and 0.6 < z - solid.z0 < 1.9:
            return mix(GLASS, WHITE, 0.25)
        tone, joint = _courses(u, v, 0.42, 0.26, blur)
        colour = scale(colour, weathering + 0.05 + 0.17 * tone - 0.4 * joint)
    elif material == Material.CABIN and not level:
        margin = (z - solid.z0) / (solid.z1 - solid.z0) * (solid.inset_y if faces_x else solid.inset_x) + 0.08
        if 0.05 < abs(along - width / 2) + faces_x * 0.05 < width / 2 - margin and z < solid.z1 - 0.06:
            colour = GLASS
    elif material == Material.AWNING and x % 0.6 < 0.3:
        colour = WHITE
    return scale(colour, weathering)
