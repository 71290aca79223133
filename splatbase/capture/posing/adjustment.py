"""Bundle adjustment of a few cameras. Unlike COLMAP's, it has priors on the lens, which few photos cannot do without.

The unknowns are six for each photo (a turn and a shift, in the world's axes), then four for each lens.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from splatbase.capture.posing.agreement import disagreements
from splatbase.capture.posing.cameras import Cameras, Fit, dot
from splatbase.kernels.threads import kernel

NOISE = 0.5  # pixels; more than a match's own error, as neighbouring matches err together
SETTLED = 1e-3
DRAWS = 100


def adjust(fit: Fit, softness: float, steps: int) -> Cameras:
    """Levenberg-Marquardt on Cauchy's loss, which gives half the weight to an error of `softness` pixels."""
    if not len(fit.tracks):
        return fit.cameras
    cameras, nearness, damping = fit.cameras, fit.nearness, 1e-6
    cost, hessian, slope, depth_terms = _linearise(fit, softness)
    for _ in range(steps):
        step = -np.linalg.solve(hessian + damping * np.diag(np.diag(hessian)), slope)
        trial = replace(fit, cameras=_moved(cameras, step), nearness=nearness + _depth_steps(fit, depth_terms, step))
        tried = _linearise(trial, softness)
        if not tried[0] < cost:
            damping *= 100
            continue
        gain, cameras, nearness, damping = cost - tried[0], trial.cameras, trial.nearness, damping / 10
        cost, hessian, slope, depth_terms = tried
        if gain < SETTLED * cost:
            break
    return cameras


def uncertainties(fit: Fit) -> np.ndarray:
    """Degrees [placed, placed]: the RMS disagreement of the cameras with others that fit about as well."""
    stiffness, modes = np.linalg.eigh(_linearise(fit, fit.typical_error())[1])
    steps = np.random.default_rng(0).normal(size=(DRAWS, len(modes))) / np.sqrt(stiffness.clip(1e-9)) @ modes.T
    poses = fit.cameras.poses()
    return np.sqrt(np.mean([disagreements(poses, _moved(fit.cameras, step).poses()) ** 2 for step in steps], axis=0))


def _moved(cameras: Cameras, step: np.ndarray) -> Cameras:
    poses, lenses = step[: 6 * len(cameras.placed)].reshape(-1, 6), step[6 * len(cameras.placed) :].reshape(-1, 4)
    rotations = Rotation.from_rotvec(poses[:, :3]).as_matrix() @ cameras.rotations
    return replace(cameras, rotations=rotations, centres=cameras.centres + poses[:, 3:], lenses=cameras.lenses + lenses)


def _linearise(fit: Fit, softness: float) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The cost, its Hessian and slope with the depths eliminated, and what `_depth_steps` needs to recover those."""
    cameras, tracks = fit.cameras, fit.tracks
    errors, jacobians = _differentiate(
        (tracks.source, tracks.target),
        (tracks.anchor, tracks.pixel),
        fit.nearness,
        cameras.rotations,
        cameras.centres,
        cameras.lenses[cameras.lens_of],
    )
    squared = (errors[:, 0] ** 2 + errors[:, 1] ** 2) * (tracks.precision / softness) ** 2
    weights = (tracks.precision / NOISE) ** 2 / (1 + squared)
    photos, size = len(cameras.placed), 6 * len(cameras.placed) + cameras.lenses.size
    hessian, slope, depth_terms = _reduce(
        tracks.point, tracks.source, tracks.target, _unknowns(cameras), errors, jacobians, weights, size
    )
    strain = ((cameras.lenses - cameras.expected) / cameras.leeway).ravel()
    slope[6 * photos :] += strain / cameras.leeway.ravel()
    hessian += np.diag(np.concatenate([np.full(6 * photos, 1e-3), cameras.leeway.ravel() ** -2]))
    _hold_the_world(hessian, cameras)
    return (softness / NOISE) ** 2 * np.log1p(squared).sum() + strain @ strain, hessian, slope, depth_terms


def _unknowns(cameras: Cameras) -> np.ndarray:
    """[photos, 10]: the numbers of each photo's pose and lens."""
    poses = np.arange(6 * len(cameras.placed)).reshape(-1, 6)
    return np.hstack([poses, poses.size + 4 * cameras.lens_of[:, None] + np.arange(4)])


def _hold_the_world(hessian: np.ndarray, cameras: Cameras) -> None:
    """Photos fix neither the world's pose nor its size: holds the first camera, and the spread of the others."""
    first, stiffness = cameras.placed.argmax(), np.diag(hessian)[: 6 * len(cameras.placed)].max()
    hessian[6 * first : 6 * first + 6, 6 * first : 6 * first + 6] += stiffness * np.eye(6)
    outward = np.zeros((len(cameras.placed), 6))
    outward[cameras.placed, 3:] = cameras.centres[cameras.placed] - cameras.centres[first]
    hessian[: outward.size, : outward.size] += stiffness * np.outer(outward, outward) / np.square(outward).sum()


def _depth_steps(fit: Fit, depth_terms: np.ndarray, step: np.ndarray) -> np.ndarray:
    tracks, by_photo = fit.tracks, step[_unknowns(fit.cameras)]
    pulls = np.einsum("ni,ni->n", depth_terms[:, :10], by_photo[tracks.source]) + depth_terms[:, 20]
    pulls += np.einsum("ni,ni->n", depth_terms[:, 10:20], by_photo[tracks.target])
    return -np.bincount(tracks.point, pulls)[tracks.point]


@kernel
def _differentiate(
    photos: tuple[np.ndarray, np.ndarray],
    pixels: tuple[np.ndarray, np.ndarray],
    nearness: np.ndarray,
    rotations: np.ndarray,
    centres: np.ndarray,
    lenses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Errors [N, 2], and their derivatives [N, 2, 21] by the source's unknowns, the target's, and the nearness."""
    errors, jacobians = np.empty((len(nearness), 2)), np.empty((len(nearness), 2, 21))
    focals, axes = np.exp(lenses[:, 0]), rotations.transpose(0, 2, 1).copy()
    own, seen, ray, baseline, sight, pull = np.empty(3), np.empty(2), np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    for n in range(len(nearness)):
        i, j = photos[0][n], photos[1][n]
        for a in range(2):
            own[a] = (pixels[0][n, a] - lenses[i, 1 + a]) / focals[i]
            seen[a] = (pixels[1][n, a] - lenses[j, 1 + a]) / focals[j]
        own_radius, seen_radius = own[0] ** 2 + own[1] ** 2, seen[0] ** 2 + seen[1] ** 2
        own[2], bend = 1 + lenses[i, 3] * own_radius, 1 + lenses[j, 3] * seen_radius
        for a in range(3):
            ray[a], baseline[a] = dot(rotations[i, a], own), centres[i, a] - centres[j, a]
            sight[a] = ray[a] + nearness[n] * baseline[a]
        depth = max(dot(axes[j, 2], sight), 1e-3)
        for a in range(2):
            row, flat = jacobians[n, a], dot(axes[j, a], sight) / depth
            errors[n, a] = focals[j] * (flat - seen[a] / bend)
            for b in range(3):
                pull[b] = focals[j] * (axes[j, a, b] - flat * axes[j, 2, b]) / depth  # by the sight
            for b in range(3):
                c, d = (b + 1) % 3, (b + 2) % 3
                row[b], row[10 + b] = ray[c] * pull[d] - ray[d] * pull[c], pull[c] * sight[d] - pull[d] * sight[c]
                row[3 + b], row[13 + b] = nearness[n] * pull[b], -nearness[n] * pull[b]
            forward, straightening = dot(axes[i, 2], pull), 2 * lenses[j, 3] * seen[a] / bend**2
            row[6], row[16] = 0.0, focals[j] * (flat - straightening * seen_radius)
            for b in range(2):
                by_offset = dot(axes[i, b], pull) + 2 * lenses[i, 3] * own[b] * forward
                row[6] -= by_offset * own[b]
                row[7 + b], row[17 + b] = -by_offset / focals[i], (a == b) / bend - straightening * seen[b]
            row[9], row[19] = forward * own_radius, focals[j] * seen[a] * seen_radius / bend**2
            row[20] = dot(pull, baseline)
    return errors, jacobians


@kernel
def _reduce(
    point: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    unknowns: np.ndarray,
    errors: np.ndarray,
    jacobians: np.ndarray,
    weights: np.ndarray,
    size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The normal equations, by Schur's complement of each point's one unknown."""
    blocks, depth_terms = np.zeros((len(unknowns), len(unknowns), 21, 20)), np.empty((len(point), 21))
    hessian, slope, coupling = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    start = 0
    while start < len(point):
        stop, stiffness, pull = start, 1e-6, 0.0
        while stop < len(point) and point[stop] == point[start]:
            x, y, weight, terms = jacobians[stop, 0], jacobians[stop, 1], weights[stop], depth_terms[stop]
            block = blocks[source[stop], target[stop]]
            for a in range(21):
                u = weight * (x[a] if a < 20 else errors[stop, 0])
                v = weight * (y[a] if a < 20 else errors[stop, 1])
                terms[a] = u * x[20] + v * y[20]
                for b in range(20):
                    block[a, b] += u * x[b] + v * y[b]
            for a in range(10):
                coupling[unknowns[source[stop], a]] += terms[a]
                coupling[unknowns[target[stop], a]] += terms[10 + a]
            stop, stiffness, pull = stop + 1, stiffness + weight * (x[20] ** 2 + y[20] ** 2), pull + terms[20]
        for a in range(size):
            if coupling[a]:
                share = coupling[a] / stiffness
                slope[a] -= share * pull
                for b in range(size):
                    hessian[a, b] -= share * coupling[b]
        for n in range(start, stop):
            for a in range(21):
                depth_terms[n, a] /= stiffness
        start = stop
        coupling.fill(0.0)
    for i in range(len(unknowns)):
        for j in range(len(unknowns)):
            for a in range(20):
                row = unknowns[i if a < 10 else j, a % 10]
                slope[row] += blocks[i, j, 20, a]
                for b in range(20):
                    hessian[row, unknowns[i if b < 10 else j, b % 10]] += blocks[i, j, a, b]
    return hessian, slope, depth_terms
