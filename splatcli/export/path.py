"""A smooth camera path that stays among the photos, as a splat looks right only from where they were taken."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial import distance_matrix
from scipy.spatial.transform import Rotation, Slerp

_MOST_TRAVEL = 3.5  # in radians of turning, or in distances to the scene
_LONGEST_HOP = 2.5  # over the usual one
_SMOOTHING = 0.06  # of the path


def tour_poses(poses: np.ndarray, first: int, distance: float, up: np.ndarray, count: int) -> np.ndarray:
    """[count, 3, 4] from the photos' poses, in OpenGL axes. It passes the one numbered `first`."""
    route, lengths = _route(poses, first, distance)
    if len(route) == 1:
        return poses[route].repeat(count, axis=0)
    along, even = np.concatenate([[0], np.cumsum(lengths)]), np.linspace(0, 1, count)
    times = along[-1] * even
    positions = np.column_stack([np.interp(times, along, axis) for axis in poses[route, :, 3].T])
    turns = Slerp(along, Rotation.from_matrix(poses[route, :, :3]))(times.clip(max=along[-1])).as_matrix()
    # Repeating the ends also makes it start and stop gently.
    smooth = gaussian_filter1d(np.dstack([turns, positions]), _SMOOTHING * count, axis=0, mode="nearest")
    back, right = _unit(smooth[:, :, 2]), smooth[:, :, 0]
    # Level, unless it looks straight down, where the photos' own right is all there is.
    right = np.cross(up, back) + right * np.clip((np.abs(back @ up)[:, None] - 0.85) * 20, 0, 3)
    above = _unit(np.cross(back, right))
    return np.stack([np.cross(above, back), above, back, smooth[:, :, 3]], axis=2)


def _route(poses: np.ndarray, first: int, distance: float) -> tuple[list[int], np.ndarray]:
    """Photos, and the lengths of the hops between them: a shortest way between two far ends, by way of `first`."""
    places = np.column_stack([poses[:, :, 3] / distance, poses[:, :, 2], poses[:, :, 0] / 2])
    apart = distance_matrix(places, places) + 1e-6
    # Any photo can be reached by the spanning tree, and a hop to a near one cuts its detours short.
    tree = minimum_spanning_tree(apart).toarray()
    usual = np.median(tree[tree > 0]) if len(poses) > 1 else 0
    hops = np.where((apart < _LONGEST_HOP * usual) | ((tree > 0) & (tree < max(1, 2 * usual))), apart, 0)
    ways, before = shortest_path(hops, directed=False, indices=first, return_predecessors=True)
    reached = np.flatnonzero(ways <= max(_MOST_TRAVEL / 2, np.sort(ways)[:2][-1] * np.isfinite(ways).all()))
    start = reached[ways[reached].argmax()]
    # The other end lies on another side: going there directly saves little over passing `first`.
    direct = shortest_path(hops, directed=False, indices=start)[reached]
    end = reached[(2 * direct - ways[reached] - ways[start] + 0.5 * apart[start, reached]).argmax()]

    def back_to_first(photo: int) -> list[int]:
        return [first] if photo == first else [photo, *back_to_first(before[photo])]

    route = back_to_first(start) + back_to_first(end)[-2::-1]
    return route, apart[route[:-1], route[1:]]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
