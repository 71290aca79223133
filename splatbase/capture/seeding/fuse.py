"""From depth maps to Gaussians that lie flat on the surfaces, each surface seeded once."""

import cv2
import numpy as np

from splatbase.capture.seeding.depth_map import DepthMap

# A seed's standard deviations, along the surface and along its ray, in pixels of its map.
_SIZE, _THICKNESS = 0.8, 0.3
_MOST_STRETCH = 3  # of a seed on a slanted surface
_FULL_DOUBT = 0.02  # of a photo's longer side, from the nearest match
_SMEAR = 0.1  # of the depth, at full doubt
_SAME_GUESS = 0.05  # of the depth


def is_first_choice(maps: list[DepthMap], index: int, others: list[int]) -> np.ndarray:
    """[H, W]: the pixels whose surface no other photo shows better: with more trust, or else in finer detail."""
    own = maps[index]
    chosen, detail = own.picture.subject.copy(), _detail(own, index, own.inverse_depth, own.trusted)
    for number in others:
        other = maps[number]
        seen = own.seen_by(other)
        close = np.abs(seen.read(other.inverse_depth) / seen.inverse_depth - 1) < _SAME_GUESS
        same = (np.abs(seen.nearer_by) < 2) | (close & ~own.trusted)
        better = _detail(other, number, seen.inverse_depth, seen.read(other.trusted)) > detail
        chosen &= ~(seen.inside & seen.read(other.picture.subject) & same & better)
    return chosen


def _detail(found: DepthMap, index: int, inverse_depth: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """Pixels for each unit of length, doubled by trust. The photo's number breaks ties."""
    return found.frame.camera.fx * (1 + 1e-4 * index) * inverse_depth * (1 + trusted)


def _doubt(found: DepthMap) -> np.ndarray:
    """[H, W]: 0 where stereo confirmed the depth, and rising to 1 away from there."""
    distance = cv2.distanceTransform((~found.trusted).view(np.uint8), cv2.DIST_L2, 3) / max(found.frame.camera.size)
    return np.maximum(np.minimum(distance, _FULL_DOUBT) / _FULL_DOUBT, found.sky)


def surfels(found: DepthMap, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """Positions, colours, covariances, and which are mere guesses.

    Each covers its pixel, and a doubtful one is drawn out along its ray.
    """
    frame, (y, x) = found.frame, np.nonzero(chosen)
    inverse_depth, slopes = found.planes[y, x, :1], found.planes[y, x, 1:]
    xyz = frame.unproject(x + 0.5, y + 0.5, 1 / inverse_depth[:, 0])
    rays, focal, doubts = xyz - frame.position, np.array([frame.camera.fx, frame.camera.fy]), _doubt(found)[y, x]
    # Along the surface, for a step of one pixel across and one down.
    rises = np.clip(slopes / inverse_depth, -_MOST_STRETCH / focal, _MOST_STRETCH / focal)
    steps = (frame.rotation[:, :2] / focal).T / inverse_depth[..., None] - rises[..., None] * rays[:, None]
    along_ray = rays * np.hypot(_THICKNESS / focal[0], _SMEAR * doubts * ~found.sky[y, x])[:, None]
    axes = np.concatenate([_SIZE * steps, along_ray[:, None]], axis=1)
    return xyz, found.picture.colour[y, x], axes.transpose(0, 2, 1) @ axes, doubts >= 1
