"""Plane-sweep stereo: one photo's inverse depth, by correlation with its neighbours and semi-global smoothing."""

import cv2
import numpy as np

from splatbase.capture.seeding.frames import Frame, Picture

_WINDOW = (3, 3)
_NOISE_VARIANCE = (1.5 / 255) ** 2
# Costs are 1 − correlation: 0 for a perfect match and about 1 for a chance one.
_UNSEEN_COST = 0.7
_IN_FRONT_COST = 0.3
_EMPTY_COST = 2.0
_STEP_PENALTY = 0.2
_JUMP_PENALTY = 2.5
_SAME_SURFACE = 3  # planes apart


def sweep(
    reference: Picture, neighbours: list[tuple[Picture, np.ndarray]], silhouettes: list[Picture], planes: np.ndarray
) -> np.ndarray:
    """[H, W]. `planes` are evenly spaced inverse depths.

    Each neighbour comes with what is known of its own inverse depth (0 where nothing is), which tells where it cannot
    see and where it sees through. Nothing is placed where a silhouette shows empty space.
    """
    costs = _matching_costs(reference, neighbours, silhouettes, planes)
    best = _best_plane(_smooth(costs, reference.colour))
    return (planes[0] + best * (planes[1] - planes[0])).astype(np.float32)


def _homographies(reference: Frame, other: Frame, planes: np.ndarray) -> np.ndarray:
    """[D, 3, 3]: from the reference's pixels to the other's."""
    turn = other.rotation.T @ reference.rotation
    shift = np.outer(other.rotation.T @ (reference.position - other.position), [0, 0, 1])
    return other.matrix @ (turn + planes[:, None, None] * shift) @ np.linalg.inv(reference.matrix)


def _warp(values: np.ndarray, homography: np.ndarray, onto: Frame, outside: float | None = None) -> np.ndarray:
    """Interpolates, or with a value for `outside` takes the nearest pixel."""
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if outside is None else cv2.INTER_NEAREST)
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.warpPerspective(
        values, homography, onto.camera.size, flags=flags, borderMode=border, borderValue=outside
    )


def _depth_ratio(homography: np.ndarray, onto: Frame) -> np.ndarray:
    """[H, W]: each point's depth in the other photo over that in the reference."""
    by_x, by_y, offset = homography[2].astype(np.float32)
    x, y = (np.arange(side, dtype=np.float32) for side in onto.camera.size)
    return by_x * x + (by_y * y + offset)[:, None]


def _empty_space(picture: Picture) -> tuple[np.ndarray, int]:
    """1 where a photo shows nothing, and whether that goes on beyond its border, as when the object is whole in it."""
    void = ~picture.solid
    return cv2.erode(void.view(np.uint8), None), int(void[[0, -1]].all() and void[:, [0, -1]].all())


def _moments(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = cv2.blur(grey, _WINDOW)
    return mean, cv2.sqrBoxFilter(grey, cv2.CV_32F, _WINDOW) - mean * mean + _NOISE_VARIANCE


def _matching_costs(
    reference: Picture, neighbours: list[tuple[Picture, np.ndarray]], silhouettes: list[Picture], planes: np.ndarray
) -> np.ndarray:
    """[D, H, W]."""
    frame, grey = reference.frame, reference.grey
    mean, variance = _moments(grey)
    tolerance = float(_SAME_SURFACE * (planes[1] - planes[0]))
    sources = [
        (other.grey, np.where(other.used, known, np.float32(-1)), _homographies(frame, other.frame, planes))
        for other, known in neighbours
    ]
    voids = [(*_empty_space(other), _homographies(frame, other.frame, planes)) for other in silhouettes]
    costs = np.empty((len(planes), *grey.shape), np.float32)
    for plane, cost in enumerate(costs):
        best, second = np.full((2, *grey.shape), 1.0, np.float32)
        in_front = np.zeros(grey.shape, bool)
        for other_grey, known, homographies in sources:
            warped = _warp(other_grey, homographies[plane], frame)
            other_mean, other_variance = _moments(warped)
            correlation = (cv2.blur(warped * grey, _WINDOW) - mean * other_mean) / np.sqrt(variance * other_variance)
            mismatch = 1 - correlation + np.minimum(cv2.absdiff(warped, grey), 0.15) * 2

            surface, ratio = _warp(known, homographies[plane], frame, -1), _depth_ratio(homographies[plane], frame)
            nearer_by = surface * ratio - float(planes[plane])
            np.copyto(mismatch, _UNSEEN_COST, where=(nearer_by > tolerance) | (surface < 0) | (ratio <= 0))
            in_front |= (nearer_by < -tolerance) & (surface > 0) & (ratio > 0)
            # The two best neighbours decide, as the point may be hidden from the others.
            second = np.minimum(second, np.maximum(best, mismatch))
            best = np.minimum(best, mismatch)
        cost[:] = 0.6 * best + 0.4 * second + np.float32(_IN_FRONT_COST) * in_front
        for void, beyond, homographies in voids:
            ahead = _depth_ratio(homographies[plane], frame) > 0
            empty = _warp(void, homographies[plane], frame, beyond).view(bool) & ahead
            np.copyto(cost, _EMPTY_COST, where=empty | ~ahead if beyond else empty)
    costs *= reference.subject
    return costs


def _smooth(costs: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Semi-global matching (Hirschmüller 2008) along rows and columns. Depth jumps more cheaply at edges of colour."""
    total = np.zeros_like(costs)
    _scan_both_ways(costs.transpose(1, 0, 2), colour, total.transpose(1, 0, 2))
    turned = np.stack([cv2.transpose(plane) for plane in costs])
    across = np.zeros_like(turned)
    _scan_both_ways(turned.transpose(1, 0, 2), colour.transpose(1, 0, 2), across.transpose(1, 0, 2))
    for plane, other in zip(total, across, strict=True):
        plane += cv2.transpose(other)
    return total


def _scan_both_ways(costs: np.ndarray, colour: np.ndarray, total: np.ndarray) -> None:
    """`costs` and `total` are [lines, D, pixels]."""
    for order in (slice(None), slice(None, None, -1)):
        contrast = np.abs(np.diff(colour[order].astype(np.float32), axis=0, prepend=colour[order][:1])).mean(axis=2)
        jumps = np.maximum(_JUMP_PENALTY / (1 + contrast / 12), 2 * _STEP_PENALTY)
        path = np.zeros(costs.shape[1:], np.float32)
        for cost, jump, line_total in zip(costs[order], jumps, total[order], strict=True):
            path -= path.min(axis=0)
            stepped = path + _STEP_PENALTY
            np.minimum(path, jump, out=path)
            np.minimum(path[1:], stepped[:-1], out=path[1:])
            np.minimum(path[:-1], stepped[1:], out=path[:-1])
            path += cost
            line_total += path


def _best_plane(costs: np.ndarray) -> np.ndarray:
    """With a fraction, from the parabola through the best plane and its neighbours."""
    best = np.clip(costs.argmin(axis=0), 1, len(costs) - 2)
    before, at, after = (np.take_along_axis(costs, best[None] + offset, axis=0)[0] for offset in (-1, 0, 1))
    return best + np.clip(0.5 * (before - after) / np.maximum(before + after - 2 * at, 1e-6), -1, 1)
