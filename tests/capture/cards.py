"""Photos of textured cards at different depths. Poses are [3, 4], camera to world in OpenCV axes."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

FOCAL = 270
CARDS = [(0, -6, -6, 7, 12), (1, -2, -1.5, 4, 2), (2, 0.3, -0.4, 3, 1.3)]  # seed, left, top, depth, side


def poses(turns, positions):
    return np.concatenate([Rotation.from_rotvec(turns).as_matrix(), np.array(positions)[:, :, None]], axis=2)


POSES = poses(
    [[0, 0.1, 0], [0.05, 0, 0.05], [0, -0.05, 0], [0.1, 0, -0.05]],
    [[-0.6, 0.1, 0], [0, -0.2, 0.2], [0.6, 0.1, 0], [0.2, 0.4, -0.1]],
)


def walk(count):
    random = np.random.default_rng(0)
    return poses(
        random.normal(0, 0.08, (count, 3)),
        np.linspace((-1, 0, 0), (1, 0, 0), count) + random.normal(0, 0.2, (count, 3)),
    )


def photograph(pose, cards=CARDS, size=(320, 240), focal=FOCAL, barrel=0.0):
    """`focal` is for a width of 320, and `barrel` is the k of COLMAP's SIMPLE_DIVISION."""
    offsets = (np.dstack(np.meshgrid(*map(np.arange, size))) + 0.5 - np.divide(size, 2)) / (focal * size[0] / 320)
    rays = np.dstack([offsets, 1 + barrel * np.square(offsets).sum(axis=2)]) @ pose[:, :3].T
    image = np.zeros((*size[::-1], 3), np.uint8)
    for seed, left, top, depth, side in cards:
        cells = round(60 * side / depth * size[0] / 320)
        noise = np.random.default_rng(seed).integers(0, 256, (cells, cells, 3), dtype=np.uint8)
        texture = cv2.resize(noise, (512, 512), interpolation=cv2.INTER_CUBIC)
        hits = pose[:2, 3] + rays[..., :2] / rays[..., 2:] * (depth - pose[2, 3])
        texels = ((hits - (left, top)) * 512 / side).astype(np.float32)
        cv2.remap(texture, texels, None, cv2.INTER_LINEAR, image, cv2.BORDER_TRANSPARENT)
    return image
