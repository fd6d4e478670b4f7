"""Drift when a forest can predict a row's place in the window from its features.

Hinder, Vaquet and Hammer, "Suitability of different metric choices for concept drift detection",
2022. The trees are extremely randomised, and predict the first three powers of time.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.core.jit import kernel
from driftline.core.random import below, random_state, uniform
from driftline.detectors.multivariate.permutation import PermutationWindow, shuffles
from driftline.detectors.scaling import pooled
from driftline.detectors.windowed import Finding, Shape

_MOST_ROWS = 10_000
_LEAST_LEAF, _LEAST_TRIES = 5, 4


class TimeForest(PermutationWindow):
    """Even and odd rows predict each other. The statistic is the out-of-fold R²."""

    name, most_rows = "time_forest", _MOST_ROWS

    window_size: Annotated[int, Meta(ge=12, le=_MOST_ROWS)] = 200
    trees: Annotated[int, Meta(ge=1, le=1_000)] = 32

    def shape(self) -> Shape:
        return Shape(self.window_size, self.window_size // 4, self.window_size // 2)

    def least_p_value(self) -> float:
        return 2 * super().least_p_value()

    def test(self, window: np.ndarray) -> Finding:
        return self._test(window, self.level)

    def chunk_score(self, rows: np.ndarray) -> float:
        return self._test(rows, 2.0).p_value

    def _test(self, window: np.ndarray, alpha: float) -> Finding:
        x = pooled(window, self.categorical)[0]
        if not x.shape[1]:
            return Finding(False, 0.0, 1.0)
        times = np.linspace(-1, 1, len(x))[:, None] ** [1, 2, 3]
        times = (times - times.mean(axis=0)) / times.std(axis=0)
        guesses, p = np.empty_like(times), 1.0
        # Each fold's test is exact, but the two are not independent: hence Bonferroni.
        for fold in (0, 1):
            guesses[fold::2] = _forest(x, times, fold, self.trees, random_state(self.seed))[fold::2]
            p = min(p, 2 * self._fold_p_value(guesses[fold::2], times[fold::2], alpha / 2))
        return Finding(p < alpha, 1 - np.mean((guesses - times) ** 2), p)

    def _fold_p_value(self, guesses: np.ndarray, times: np.ndarray, alpha: float) -> float:
        """Under shuffling, R² varies only with the product of the guesses and the times."""

        def shuffled(block: int) -> np.ndarray:
            orders = shuffles(len(times), self.seed, block)
            return times.take(orders, axis=0).reshape(len(orders), -1) @ guesses.ravel()

        return self.p_value(float(np.vdot(guesses, times)) - 1e-9, shuffled, alpha)


@kernel
def _forest(
    x: np.ndarray, times: np.ndarray, held: int, trees: int, random: np.ndarray
) -> np.ndarray:
    """Every row's guess, learned from the rows whose parity is not `held`. No tree is stored."""
    guesses, order, sums = np.zeros_like(times), np.arange(len(x)), np.empty((2, 4))
    for _ in range(trees):
        nodes = [(0, len(x))]
        while nodes:
            start, stop = nodes.pop()
            rows = order[start:stop]
            column, cut = _best_cut(x, times, rows, held, sums, random)
            if column >= 0:
                middle = start + _partition(x, rows, column, cut)
                nodes.append((start, middle))
                nodes.append((middle, stop))
                continue
            _sum_sides(x, times, rows, held, (0, np.inf), sums)
            for row in rows:
                for power in range(3):
                    guesses[row, power] += sums[0, power] / (sums[0, 3] * trees)
    return guesses


@kernel(lean=True)
def _best_cut(
    x: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    held: int,
    sums: np.ndarray,
    random: np.ndarray,
) -> tuple[int, float]:
    """The best of a few random cuts, or column -1 if none leaves enough rows on both sides."""
    best, best_gain = (-1, 0.0), -1.0
    for _ in range(_LEAST_TRIES + int(math.sqrt(x.shape[1]))):
        column = below(random, x.shape[1])
        lowest, highest = np.inf, -np.inf
        for row in rows:
            if row % 2 != held:
                lowest, highest = min(lowest, x[row, column]), max(highest, x[row, column])
        cut = (column, lowest + uniform(random) * (highest - lowest))
        _sum_sides(x, times, rows, held, cut, sums)
        if sums[0, 3] + sums[1, 3] < 2 * _LEAST_LEAF:
            break
        gain = 0.0
        for side in range(2):
            gain += (sums[side, 0] ** 2 + sums[side, 1] ** 2 + sums[side, 2] ** 2) / sums[side, 3]
        if min(sums[0, 3], sums[1, 3]) >= _LEAST_LEAF and gain > best_gain:
            best, best_gain = cut, gain
    return best


@kernel(lean=True)
def _sum_sides(
    x: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    held: int,
    cut: tuple[int, float],
    sums: np.ndarray,
) -> None:
    """On either side of a cut, the training rows' three sums of time and their count."""
    for place in range(4):
        sums[0, place] = sums[1, place] = 0
    for row in rows:
        if row % 2 != held:
            side = int(x[row, cut[0]] > cut[1])
            for power in range(3):
                sums[side, power] += times[row, power]
            sums[side, 3] += 1


@kernel(lean=True)
def _partition(x: np.ndarray, rows: np.ndarray, column: int, cut: float) -> int:
    left = 0
    for place in range(len(rows)):
        if x[rows[place], column] <= cut:
            rows[left], rows[place] = rows[place], rows[left]
            left += 1
    return left
