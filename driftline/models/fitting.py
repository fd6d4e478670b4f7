"""What fits of several models share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from driftline.models.base import Training


def mean_answer(training: Training, classes: int) -> np.ndarray:
    """The classes' weighted shares, or the weighted mean."""
    y, weights = training.rows.y, training.weights
    if classes:
        return np.bincount(y.astype(np.int64), weights, classes) / weights.sum()
    return np.average(y, weights=weights, keepdims=True)


def standardised(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The values with mean 0 and spread 1, then the mean and spread that they had."""
    mean = np.average(y, weights=weights)
    spread = np.sqrt(np.average((y - mean) ** 2, weights=weights)) or 1.0
    return (y - mean) / spread, mean, spread


def thin(weights: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows that stand for all, and their weights, with mean 1.

    Priority sampling: Duffield, Lund and Thorup, 2007.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    priorities = weights / (1 - np.random.default_rng(seed).random(len(weights)))
    bar, *kept = np.argsort(priorities)[-count - 1 :]
    raised = np.maximum(weights[np.sort(kept)], priorities[bar])
    return np.sort(kept), raised / raised.mean()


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
