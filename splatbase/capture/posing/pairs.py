"""Which photos to match. Matching all pairs of hundreds takes hours, and COLMAP's vocabulary tree is a download."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.cluster.vq import kmeans, vq

ALL_PAIRS_UP_TO = 24
MOST_ALIKE = 10
NEXT_IN_ORDER = 3
RETURNS = 2
WORDS = 32
SAMPLED_DESCRIPTORS = 20_000


def pairs_to_match(count: int, descriptors: Callable[[int], np.ndarray]) -> list[tuple[int, int]]:
    """Each photo with those that look most alike and those taken next. `descriptors` gives a photo's SIFT features."""
    if count <= ALL_PAIRS_UP_TO:
        return list(combinations(range(count), 2))
    words = _vocabulary(count, descriptors)
    summaries = np.array([_vlad(descriptors(i).astype(np.float32), words) for i in range(count)])
    likeness = summaries @ summaries.T
    np.fill_diagonal(likeness, -np.inf)
    alike = np.argsort(-likeness, axis=1, kind="stable")[:, :MOST_ALIKE].tolist()
    # In a video, the most alike are all neighbours in time, and none would close a loop.
    apart = np.abs(np.subtract.outer(range(count), range(count))) > MOST_ALIKE
    returns = np.argsort(-np.where(apart, likeness, -np.inf), axis=1, kind="stable")[:, :RETURNS].tolist()
    partners = [[*alike[i], *returns[i], *range(i + 1, min(count, i + 1 + NEXT_IN_ORDER))] for i in range(count)]
    return sorted({(min(i, j), max(i, j)) for i in range(count) for j in partners[i]})


def _vocabulary(count: int, descriptors: Callable[[int], np.ndarray]) -> np.ndarray:
    random = np.random.default_rng(0)
    sample = np.concatenate([random.permutation(descriptors(i))[: SAMPLED_DESCRIPTORS // count] for i in range(count)])
    sample = random.permutation(sample).astype(np.float32)
    return kmeans(sample, sample[:WORDS], thresh=0.5)[0] if len(sample) else np.zeros((1, 128), np.float32)


def _vlad(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Jégou et al., "Aggregating local descriptors into a compact image representation" (2010)."""
    nearest = vq(descriptors, words)[0] if len(descriptors) else np.zeros(0, int)
    residuals = np.array([(descriptors[nearest == i] - word).sum(axis=0) for i, word in enumerate(words)])
    return (residuals / np.linalg.norm(residuals, axis=1, keepdims=True).clip(min=1)).ravel()
