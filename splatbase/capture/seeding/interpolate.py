"""Smooth inverse depths between known ones, as one sparse least-squares problem."""

import cv2
import numpy as np

_COLOUR_SCALE = 6
_LEAST_LIKENESS = 1e-3
_JUMP = 0.03  # of the depth, between two pixels


def fill_holes(
    values: np.ndarray, weights: np.ndarray, colour: np.ndarray, earlier: np.ndarray | None = None
) -> np.ndarray:
    """Continues inverse depths along their slopes and within patches of one colour.

    `weights` say how closely each value is kept: from 0 in a hole to infinity. Jumps in an `earlier` result stay sharp.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    known = np.isinf(weights)
    if known.all():
        return values
    number = np.arange(values.size).reshape(values.shape)
    first = np.concatenate([number[:, :-1].ravel(), number[:-1].ravel()])
    second = np.concatenate([number[:, 1:].ravel(), number[1:].ravel()])
    pick = sparse.eye_array(values.size, format="csr")
    steps = (pick[second] - pick[first]).tocsc()
    likeness = (
        np.exp(-np.abs(steps @ colour.reshape(-1, 3).astype(float)).mean(axis=1) / _COLOUR_SCALE) + _LEAST_LIKENESS
    )
    if earlier is not None:
        likeness /= 1 + (steps @ np.log(earlier.ravel()) / _JUMP) ** 2
    slopes = np.concatenate([_slopes(values, known).ravel(), _slopes(values.T, known.T).T.ravel()])

    holes, filled, pull = ~known.ravel(), values.flatten(), weights[~known]
    weighted = steps[:, holes].T @ sparse.diags_array(likeness)
    wanted = weighted @ (slopes - steps[:, ~holes] @ filled[~holes]) + pull * filled[holes]
    system = weighted @ steps[:, holes] + sparse.diags_array(pull)
    solution, given = spsolve(system.tocsc(), wanted, permc_spec="MMD_AT_PLUS_A"), values[weights > 0]
    filled[holes] = np.clip(solution, 0.7 * given.min(), 1.3 * given.max())
    return filled.reshape(values.shape)


def _slopes(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """[H, W - 1]: the typical step along a row on the known surfaces nearby, and 0 far from any."""
    steps = np.diff(values, axis=1)
    smooth = (known[:, 1:] & known[:, :-1] & (np.abs(steps) < 4 * values[:, 1:] / len(values))).astype(np.float32)
    window = (0, 0), 0.08 * max(values.shape)
    return cv2.GaussianBlur(steps * smooth, *window) / (cv2.GaussianBlur(smooth, *window) + 0.01)
