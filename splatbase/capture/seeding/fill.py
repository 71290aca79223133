"""Giving a depth to the pixels that stereo could not."""

import cv2
import numpy as np

_COLOUR_SCALE = 6
_LEAST_LIKENESS = 1e-3


def fill_holes(values: np.ndarray, known: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Continues the known inverse depths into the holes, along their slopes and within patches of one colour."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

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
    slopes = np.concatenate([_slopes(values, known).ravel(), _slopes(values.T, known.T).T.ravel()])

    holes, filled = ~known.ravel(), values.flatten()
    weighted = steps[:, holes].T @ sparse.diags_array(likeness)
    wanted = weighted @ (slopes - steps[:, ~holes] @ filled[~holes])
    solution = spsolve((weighted @ steps[:, holes]).tocsc(), wanted, permc_spec="MMD_AT_PLUS_A")
    filled[holes] = np.clip(solution, 0.7 * values[known].min(), 1.3 * values[known].max())
    return filled.reshape(values.shape)


def _slopes(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """[H, W - 1]: the typical step along a row on the known surfaces nearby, and 0 far from any."""
    steps = np.diff(values, axis=1)
    smooth = (known[:, 1:] & known[:, :-1] & (np.abs(steps) < 4 * np.median(values[known]) / len(values))).astype(
        np.float32
    )
    window = (0, 0), 0.08 * max(values.shape)
    return cv2.GaussianBlur(steps * smooth, *window) / (cv2.GaussianBlur(smooth, *window) + 0.01)
