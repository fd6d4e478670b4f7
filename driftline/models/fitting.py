"""What fits of several models share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def resample(weights: np.ndarray, seed: int) -> np.ndarray:
    """Row indexes in their own order, each about as often as its weight says.

    The draw is systematic, so equal weights keep every row exactly once.
    """
    count = len(weights)
    if weights.min() == weights.max():
        return np.arange(count)
    ends = np.cumsum(weights)
    marks = (np.arange(count) + np.random.default_rng(seed).random()) * (ends[-1] / count)
    return np.minimum(np.searchsorted(ends, marks, side="right"), count - 1)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide scikit-learn's remarks on our own fits: the check on held-back labels judges them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        yield
