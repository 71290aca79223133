"""A sparse point cloud like the one that structure from motion would leave."""

from pathlib import Path

import numpy as np

from splatbase.ply_format import write_points

POINT = np.dtype([("position", "<f4", 3), ("colour", "u1", 3)])
DEPTH_NOISE = 0.002  # relative
MAX_DEPTH = 200.0  # further away there is too little parallax to triangulate


def sample_points(
    image: np.ndarray, depth: np.ndarray, pose: np.ndarray, focal: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Lifts pixels into the world, preferring those with contrast, as a feature detector does."""
    contrast = np.hypot(*np.gradient(image.mean(axis=2)))
    weights = (np.clip(contrast, 2, 20) * ((depth > 0) & (depth < MAX_DEPTH))).ravel()
    chosen = rng.choice(depth.size, min(count, int((weights > 0).sum())), replace=False, p=weights / weights.sum())
    (height, width), (rows, columns) = depth.shape, np.unravel_index(chosen, depth.shape)
    rays = np.column_stack([columns + 0.5 - width / 2, height / 2 - rows - 0.5, np.full(len(rows), -focal)]) / focal
    distances = depth[rows, columns] * rng.normal(1, DEPTH_NOISE, len(rows))
    points = np.empty(len(rows), POINT)
    points["position"] = (rays * distances[:, None]) @ pose[:3, :3].T + pose[:3, 3]
    points["colour"] = image[rows, columns]
    return points


def write_ply(path: Path, points: np.ndarray) -> None:
    with path.open("wb") as file:
        write_points(file, points["position"], points["colour"])
