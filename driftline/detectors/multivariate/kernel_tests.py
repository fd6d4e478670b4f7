"""What MMD, DAWIDD, ShapeDD and KCpD share: a Gaussian kernel, and tests on its matrix.

Each statistic is a sum of quadratic forms w'Kw. The contrasts w depend on the order of the rows
alone, so they are shuffled once, and a block of permutations costs one product of matrices.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.core.settings import Positive
from driftline.detectors.multivariate.feature_window import LEAST_ROWS
from driftline.detectors.multivariate.permutation import BLOCK, PermutationWindow, shuffles
from driftline.detectors.windowing.location import best_split
from driftline.detectors.windowing.scaling import pooled
from driftline.detectors.windowing.windowed import TestResult

MOST_ROWS = 2_000  # time and memory grow with the square
KernelWindowSize = Annotated[int, Meta(ge=LEAST_ROWS, le=MOST_ROWS)]
Contrasts = Callable[[int], np.ndarray]  # [forms, size] for a number of rows; each sums to zero

_GAMMA, _PAIR_WEIGHT = 0.25, 0.06  # tuned on the streams of benchmarks/detector_survey.py
# Chosen by hand.
_CLIP = 3.0  # deviations; products of outliers would outweigh everything else
_STRIP = 48  # rows of the matrix that are multiplied at once
_TIE = 1e-5  # single precision must not break ties, or constant data would raise alarms


class KernelWindow(PermutationWindow):
    """The kernel is exp(-gamma * mean squared difference per column), on standardised columns.

    That alone is slow to see a change of correlation, so a kernel on the products of pairs of
    columns is added. With `scale` off it is the plain kernel on raw values, with gamma 1.
    """

    most_rows = MOST_ROWS

    scale: bool = True
    gamma: Positive | None = None

    def points(self, rows: np.ndarray) -> tuple[np.ndarray, int]:
        """The rows as centred numbers, and how many of the raw columns vary."""
        dense, sources = pooled(rows, self.categorical, "zscore" if self.scale else "none")
        return dense - dense.mean(axis=0), max(len(set(sources.tolist())), 1)

    def similarities(self, points: np.ndarray, others: np.ndarray, columns: int) -> np.ndarray:
        gamma = self.gamma or (_GAMMA if self.scale else 1.0)
        gram = gaussian(points, others, gamma / columns)
        if self.scale and columns > 1:
            gram += _pair_products(points, others, _PAIR_WEIGHT / columns / math.sqrt(columns - 1))
        return gram

    def gram(self, rows: np.ndarray) -> np.ndarray:
        points, columns = self.points(rows)
        return self.similarities(points, points, columns)

    def change_point(self, window: np.ndarray) -> int:
        gram, before = centred(self.gram(window)), np.arange(1, len(window))
        within = np.cumsum(2 * np.tril(gram).sum(axis=1) - gram.diagonal())[:-1]
        return best_split(within / (before * (len(window) - before)))

    def test_around(self, gram: np.ndarray, row: int, reach: int, alpha: float) -> TestResult:
        """The MMD test between the `reach` rows before a row and those from it on."""
        near = slice(row - reach, row + reach)
        return self.quadratic_test(gram[near, near], midpoint_contrast, alpha)

    def quadratic_test(self, gram: np.ndarray, contrasts: Contrasts, alpha: float) -> TestResult:
        size, gram = len(gram), centred(gram)
        forms = contrasts(size)
        statistic = float(np.vdot(forms @ gram, forms))
        triangle = gram.astype(np.float32) * _folding(size)

        def shuffled(block: int) -> np.ndarray:
            weights = _shuffled_contrasts(contrasts, size, self.seed, block)
            products = np.empty_like(weights)
            for start in range(0, size, _STRIP):  # by strips, to skip most of the zeros
                stop = start + _STRIP
                np.matmul(triangle[start:stop, :stop], weights[:stop], out=products[start:stop])
            return np.einsum("ij,ij->j", products, weights).reshape(-1, BLOCK).sum(axis=0)

        p = self.p_value(statistic - _TIE * abs(statistic) - 1e-12, shuffled, alpha)
        return TestResult(p < alpha, statistic, p)


def gaussian(points: np.ndarray, others: np.ndarray, gamma: float = 1.0) -> np.ndarray:
    exponents = points @ (2 * gamma * others.T)
    exponents -= gamma * np.vecdot(points, points)[:, None]
    exponents -= gamma * np.vecdot(others, others)
    return np.exp(np.clip(exponents, -60, 0, out=exponents), out=exponents)


def _pair_products(points: np.ndarray, others: np.ndarray, weight: float) -> np.ndarray:
    """`weight` times the sum of x[i] x[j] y[i] y[j] over all columns i and j that differ."""
    x, y = (np.clip(side, -_CLIP, _CLIP) * weight**0.25 for side in (points, others))
    return np.square(x @ y.T) - np.square(x) @ np.square(y).T


def centred(gram: np.ndarray) -> np.ndarray:
    means = gram.mean(axis=0)
    return gram - means - (means - means.mean())[:, None]


def midpoint_contrast(size: int) -> np.ndarray:
    """Gives the biased estimate of the squared MMD between the two halves."""
    first = size // 2
    return np.repeat([1 / first, -1 / (size - first)], [first, size - first])[None]


@lru_cache(maxsize=32)
def _shuffled_contrasts(contrasts: Contrasts, size: int, seed: int, block: int) -> np.ndarray:
    """[size, forms * BLOCK]"""
    weights = contrasts(size).astype(np.float32)[:, shuffles(size, seed, block)]
    return np.ascontiguousarray(weights.reshape(-1, size).T)


@lru_cache(maxsize=2)
def _folding(size: int) -> np.ndarray:
    """Folds a symmetric matrix onto its lower triangle, keeping its quadratic forms."""
    return 2 * np.tri(size, dtype=np.float32) - np.eye(size, dtype=np.float32)
