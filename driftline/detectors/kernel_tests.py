"""What MMD, DAWIDD, ShapeDD and KCpD share: a Gaussian kernel, and tests on its matrix.

Each statistic is a sum of quadratic forms w'Kw. The contrasts w depend on the order of the rows
alone, so they are shuffled once, and a block of permutations costs one product of matrices.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.core.settings import Positive
from driftline.detectors.location import best_split
from driftline.detectors.permutation import BLOCK, PermutationWindow, shuffles
from driftline.detectors.scaling import pooled
from driftline.detectors.windows import FeatureWindow, Finding

MOST_ROWS = 2_000  # time and memory grow with the square
KernelWindowSize = Annotated[int, Meta(ge=12, le=MOST_ROWS)]
Contrasts = Callable[[int], np.ndarray]  # [forms, size] for a number of rows; each sums to zero

_WIDTH = 4  # of the kernel on standardised columns, in squared distance per column
_TIE = 1e-5  # single precision must not break ties, or constant data would raise alarms


class KernelSpace(FeatureWindow):
    """The kernel is exp(-gamma * mean squared difference per column).

    Columns are standardised within the window unless `scale` is off; gamma is then 1 by default.
    """

    most_rows = MOST_ROWS

    scale: bool = True
    gamma: Positive | None = None

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The rows, centred and scaled so that the kernel is exp(-squared distance)."""
        dense, sources = pooled(rows, self.categorical, "zscore" if self.scale else "none")
        gamma = self.gamma or (1 / _WIDTH if self.scale else 1.0)
        return (dense - dense.mean(axis=0)) * np.sqrt(gamma / max(len(set(sources.tolist())), 1))

    def gram(self, rows: np.ndarray) -> np.ndarray:
        points = self.points(rows)
        return gaussian(points, points)

    def change_point(self, window: np.ndarray) -> int:
        gram, before = centred(self.gram(window)), np.arange(1, len(window))
        within = np.cumsum(2 * np.tril(gram).sum(axis=1) - gram.diagonal())[:-1]
        return best_split(within / (before * (len(window) - before)))


class KernelWindow(KernelSpace, PermutationWindow):
    def quadratic_test(self, gram: np.ndarray, contrasts: Contrasts, alpha: float) -> Finding:
        size, single = len(gram), centred(gram).astype(np.float32)
        forms = contrasts(size)
        statistic = float(np.vdot(forms @ single, forms))

        def shuffled(block: int) -> np.ndarray:
            weights = _shuffled_contrasts(contrasts, size, self.seed, block)
            products = (weights.reshape(-1, size) @ single).reshape(BLOCK, -1)
            return np.vecdot(products, weights)

        p = self.p_value(statistic - _TIE * abs(statistic) - 1e-12, shuffled, alpha)
        return Finding(p < alpha, statistic, p)


def gaussian(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    exponents = points @ (2 * others.T)
    exponents -= np.vecdot(points, points)[:, None]
    exponents -= np.vecdot(others, others)
    return np.exp(np.clip(exponents, -60, 0, out=exponents), out=exponents)


def centred(gram: np.ndarray) -> np.ndarray:
    means = gram.mean(axis=0)
    return gram - means - (means - means.mean())[:, None]


def midpoint_contrast(size: int) -> np.ndarray:
    """Gives the biased estimate of the squared MMD between the two halves."""
    first = size // 2
    return np.repeat([1 / first, -1 / (size - first)], [first, size - first])[None]


@lru_cache(maxsize=32)
def _shuffled_contrasts(contrasts: Contrasts, size: int, seed: int, block: int) -> np.ndarray:
    """[BLOCK, forms * size]"""
    weights = contrasts(size).astype(np.float32)[:, shuffles(size, seed, block)]
    return np.ascontiguousarray(weights.transpose(1, 0, 2)).reshape(BLOCK, -1)
