"""Lights the town and photographs it. Shading depends on the point alone, never on the viewer."""

import math

import numpy as np

from splatcli.town.solids import Grid, Vec
from splatcli.town.textures import grain, ground, mix, surface
from splatcli.town.trace import GROUND, SKY, advance, dot, kernel, scale, trace

SUN = (-0.52, -0.39, 0.76)
# Offsets from the pixel's centre: a rotated grid of four, then eight more for pixels where those four disagree.
SAMPLES = np.array([[-2, 6, -6, 2, 1, -1, 5, -3, -5, -7, 3, 7], [-6, -2, 2, 6, -3, 3, 1, -5, 5, -1, 7, -7]]).T / 16
FIRST_SAMPLES, DISAGREEMENT = 4, 0.1


@kernel
def _sky(ray: Vec) -> Vec:
    x, y, z = scale(ray, 1 / math.sqrt(dot(ray, ray)))
    clear = mix((0.80, 0.87, 0.94), (0.42, 0.62, 0.90), 1.8 * z)
    cloud = max(grain(x / (z + 0.3), y / (z + 0.3), 0.55, 1e-3), 0.0)
    return mix(clear, (0.96, 0.96, 0.97), cloud * min(5 * z, 0.9))


@kernel
def _shade(solids: np.ndarray, grid: Grid, reach: tuple[float, float], eye: Vec, ray: Vec, focal: float) -> Vec:
    depth, hit, normal = trace(solids, grid, eye, ray)
    if hit == SKY:
        return _sky(ray)
    point = advance(eye, ray, depth)
    blur = depth / focal / math.sqrt(max(abs(dot(normal, ray)), 0.02))
    if hit == GROUND:
        colour = ground(point[0], point[1], reach, blur)
    else:
        colour = surface(solids[hit], point, normal, reach, blur)
    sun = max(dot(normal, SUN), 0.0)
    if sun > 0 and trace(solids, grid, advance(point, normal, 1e-3), SUN)[1] != SKY:
        sun = 0.0
    ambient = 0.66 + 0.04 * normal[0] + 0.05 * normal[2] + 0.15 * min(normal[2], 0.0) + 0.008 * min(point[2], 8.0)
    light = advance(scale((0.93, 0.97, 1.06), ambient), (0.56, 0.50, 0.36), math.sqrt(sun))
    return min(colour[0] * light[0], 1.0), min(colour[1] * light[1], 1.0), min(colour[2] * light[2], 1.0)


@kernel
def _ray(pose: np.ndarray, right: float, up: float) -> Vec:
    """Has unit depth, so that distances along it are z-depths."""
    return (
        pose[0, 0] * right + pose[0, 1] * up - pose[0, 2],
        pose[1, 0] * right + pose[1, 1] * up - pose[1, 2],
        pose[2, 0] * right + pose[2, 1] * up - pose[2, 2],
    )


@kernel
def photograph(
    solids: np.ndarray,
    grid: Grid,
    reach: tuple[float, float],
    pose: np.ndarray,
    focal: float,
    image: np.ndarray,
    depth: np.ndarray,
) -> None:
    """Fills `image` [H, W, 3] uint8, and `depth` [H, W] with the z-depth at pixel centres (0 for sky)."""
    height, width = depth.shape
    eye = (pose[0, 3], pose[1, 3], pose[2, 3])
    for row in range(height):
        for column in range(width):
            x, y = column + 0.5 - width / 2, height / 2 - row - 0.5
            distance, hit, _ = trace(solids, grid, eye, _ray(pose, x / focal, y / focal))
            depth[row, column] = 0.0 if hit == SKY else distance
            total, count, darkest, brightest = (0.0, 0.0, 0.0), 0, 1.0, 0.0
            while count < (len(SAMPLES) if brightest - darkest > DISAGREEMENT else FIRST_SAMPLES):
                ray = _ray(pose, (x + SAMPLES[count, 0]) / focal, (y + SAMPLES[count, 1]) / focal)
                colour = _shade(solids, grid, reach, eye, ray, focal)
                total, count = advance(total, colour, 1.0), count + 1
                brightness = dot(colour, (0.35, 0.45, 0.2))
                darkest, brightest = min(darkest, brightness), max(brightest, brightness)
            for channel in range(3):
                image[row, column, channel] = int(255 * total[channel] / count + 0.5)
