"""Giving a depth to the pixels that stereo could not."""

import numpy as np


def fill_holes(values: np.ndarray, known: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Each unknown value becomes the mean of its four neighbours, weighted by how alike their colours are."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    if known.all():
        return values
    number = np.arange(values.size).reshape(values.shape)
    first = np.concatenate([number[:, :-1].ravel(), number[:-1].ravel()])
    second = np.concatenate([number[:, 1:].ravel(), number[1:].ravel()])
    colours = colour.reshape(-1, 3).astype(np.float32)
    likeness = np.exp(-np.abs(colours[first] - colours[second]).mean(axis=1) / 6) + 1e-3
    links = sparse.coo_array((likeness.astype(float), (first, second)), shape=(values.size,) * 2).tocsr()
    links = links + links.T
    holes = ~known.ravel()
    laplacian = (sparse.diags_array(links.sum(axis=1)) - links).tocsr()[holes]
    filled = values.flatten()
    filled[holes] = spsolve(
        laplacian[:, holes].tocsc(), -laplacian[:, ~holes] @ filled[~holes], permc_spec="MMD_AT_PLUS_A"
    )
    return filled.reshape(values.shape)
