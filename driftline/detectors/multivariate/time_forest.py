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
from driftline.detectors.multivariate.feature_window import LEAST_ROWS
from driftline.detectors.multivariate.permutation import PermutationWindow, shuffles
from driftline.detectors.records import record_type
from driftline.detectors.windowing.scaling import pooled
from driftline.detectors.windowing.windowed import TestResult

_MOST_ROWS = 10_000
_LEAST_LEAF, _LEAST_TRIES = 5, 4  # chosen by hand
_POWERS = 3
_SIDE = record_type("count", sums=(float, _POWERS))  # the training rows on one side of a cut
_Fold = tuple[np.ndarray, np.ndarray, int]  # the rows, their times, and the parity held out


class TimeForest(PermutationWindow):
    """Even and odd rows predict each other. The statistic is the out-of-fold R²."""

    name, watches, most_rows = "time_forest", "features", _MOST_ROWS

    window_size: Annotated[int, Meta(ge=LEAST_ROWS, le=_MOST_ROWS)] = 200
    trees: Annotated[int, Meta(ge=1, le=1_000)] = 32

    def least_p_value(self) -> float:
        return 2 * super().least_p_value()

    def test_at_level(self, window: np.ndarray, alpha: float) -> TestResult:
        x = pooled(window, self.categorical)[0]
        if not x.shape[1]:
            return TestResult(False, 0.0, 1.0)
        times = np.linspace(-1, 1, len(x))[:, None] ** np.arange(1, _POWERS + 1)
        times = (times - times.mean(axis=0)) / times.std(axis=0)
        predicted, p = np.empty_like(times), 1.0
        # Each fold's test is exact, but the two are not independent: hence Bonferroni.
        for fold in (0, 1):
            forest = _forest((x, times, fold), self.trees, random_state(self.seed))
            predicted[fold::2] = forest[fold::2]
            p = min(p, 2 * self._fold_p_value(predicted[fold::2], times[fold::2], alpha / 2))
        return TestResult(p < alpha, 1 - np.mean((predicted - times) ** 2), p)

    def _fold_p_value(self, predicted: np.ndarray, times: np.ndarray, alpha: float) -> float:
        """Under shuffling, R² varies only with the product of the predictions and the times."""

        def shuffled(block: int) -> np.ndarray:
            orders = shuffles(len(times), self.seed, block)
            return times.take(orders, axis=0).reshape(len(orders), -1) @ predicted.ravel()

        return self.p_value(float(np.vdot(predicted, times)) - 1e-9, shuffled, alpha)


@kernel
def _forest(fold: _Fold, trees: int, random: np.ndarray) -> np.ndarray:
    """Every row's prediction, learned from the rows that are not held out. No tree is stored."""
    x, times, _ = fold
    predicted, order, sides = np.zeros_like(times), np.arange(len(x)), np.empty(2, _SIDE)
    for _ in range(trees):
        nodes = [(0, len(x))]
        while nodes:
            start, stop = nodes.pop()
            rows = order[start:stop]
            column, cut = _best_cut(fold, rows, sides, random)
            if column >= 0:
                middle = start + _partition(x, rows, column, cut)
                nodes.append((start, middle))
                nodes.append((middle, stop))
                continue
            _sum_sides(fold, rows, (0, np.inf), sides)
            for row in rows:
                for power in range(_POWERS):
                    predicted[row, power] += sides[0].sums[power] / (sides[0].count * trees)
    return predicted


@kernel(lean=True)
def _best_cut(fold: _Fold, rows: np.ndarray, sides: np.ndarray, random: np.ndarray) -> tuple:
    """The best of a few random cuts, or column -1 if none leaves enough rows on both sides."""
    x, _, held = fold
    best, best_gain = (-1, 0.0), -1.0
    for _ in range(_LEAST_TRIES + int(math.sqrt(x.shape[1]))):
        column = below(random, x.shape[1])
        lowest, highest = np.inf, -np.inf
        for row in rows:
            if row % 2 != held:
                lowest, highest = min(lowest, x[row, column]), max(highest, x[row, column])
        cut = (column, lowest + uniform(random) * (highest - lowest))
        _sum_sides(fold, rows, cut, sides)
        if sides[0].count + sides[1].count < 2 * _LEAST_LEAF:
            break
        gain = 0.0
        for side in sides:
            gain += (side.sums[0] ** 2 + side.sums[1] ** 2 + side.sums[2] ** 2) / side.count
        if min(sides[0].count, sides[1].count) >= _LEAST_LEAF and gain > best_gain:
            best, best_gain = cut, gain
    return best


@kernel(lean=True)
def _sum_sides(fold: _Fold, rows: np.ndarray, cut: tuple[int, float], sides: np.ndarray) -> None:
    x, times, held = fold
    for side in sides:
        side.count = side.sums[:] = 0
    for row in rows:
        if row % 2 != held:
            side = sides[int(x[row, cut[0]] > cut[1])]
            for power in range(_POWERS):
                side.sums[power] += times[row, power]
            side.count += 1


@kernel(lean=True)
def _partition(x: np.ndarray, rows: np.ndarray, column: int, cut: float) -> int:
    left = 0
    for place in range(len(rows)):
        if x[rows[place], column] <= cut:
            rows[left], rows[place] = rows[place], rows[left]
            left += 1
    return left
