"""How typical (T), undecided (I) and like a rival class (F) a row is, from class centres.

Memberships and weights: Ju and Cheng, "A novel neutrosophic logic SVM", 2013. Entropy: Majumdar
and Samanta, "On similarity and entropy of neutrosophic sets", 2014. Rows are scaled, without NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel

LEAST_WEIGHT = 0.001


class Centres(NamedTuple):
    """The last entry of each axis of classes stands for all rows together."""

    means: np.ndarray  # [classes + 1, width]
    radii: np.ndarray  # [c, k]: the farthest that a row of class c is from mean k; NaN if absent


def fit_centres(x: np.ndarray, y: np.ndarray, classes: int) -> Centres:
    """`y` holds class codes; some classes may be absent."""
    groups = [y == code for code in range(classes)] + [np.ones(len(y), bool)]
    present = np.flatnonzero([group.any() for group in groups])
    means = np.full((classes + 1, x.shape[1]), np.nan)
    radii = np.full((classes + 1, classes + 1), np.nan)
    for code in present:
        means[code] = x[groups[code]].mean(axis=0)
    for code in present:
        radii[code] = _distances(np.ascontiguousarray(x[groups[code]], float), means).max(axis=0)
    return Centres(means, radii)


def memberships(centres: Centres, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[3, rows] of T, I and F from 0 to 1, for rows of the true or predicted classes `y`."""
    rows, own = np.arange(len(x)), y.astype(np.int64)
    radii = centres.radii[own]
    radii[:, -1] = centres.radii[-1, -1]
    distances = _distances(np.ascontiguousarray(x, float), centres.means)
    closeness = np.fmax(1 - distances / np.maximum(radii, 1e-100), 0)  # 0 to an absent class
    truth = closeness[rows, own]
    closeness[rows, own] = 0
    return np.stack([truth, closeness[:, -1], closeness[:, :-1].max(axis=1)])


def nearest_class(centres: Centres, x: np.ndarray) -> np.ndarray:
    return np.nanargmin(_distances(np.ascontiguousarray(x, float), centres.means[:-1]), axis=1)


def weights(x: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
    """N-SVM's weight for each training row: low for outliers and for rows amid a rival class."""
    truth, indeterminacy, falsity = memberships(fit_centres(x, y, classes), x, y)
    return np.maximum(truth + indeterminacy - falsity, LEAST_WEIGHT)


def entropy(centres: Centres, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    truth, indeterminacy, falsity = memberships(centres, x, y)
    return np.clip(1 - (truth + falsity) * np.abs(2 * indeterminacy - 1), 0, 1)


@kernel
def _distances(x: np.ndarray, means: np.ndarray) -> np.ndarray:
    distances = np.empty((len(x), len(means)))
    for row in range(len(x)):
        for centre in range(len(means)):
            total = 0.0
            for column in range(x.shape[1]):
                total += (x[row, column] - means[centre, column]) ** 2
            distances[row, centre] = math.sqrt(total)
    return distances
