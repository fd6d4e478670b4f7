"""Kernel change-point detection: the best segmentation, penalised by the slope heuristic.

Harchaoui and Cappé, "Retrospective multiple change-point estimation with kernels", 2007. Arlot,
Celisse and Harchaoui, "A kernel multiple change-point algorithm via model selection", 2019.
"""

import math
from functools import cache, partial
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from driftline.core.jit import kernel
from driftline.core.settings import Positive
from driftline.detectors.base import Alarm
from driftline.detectors.multivariate.feature_window import LEAST_ROWS
from driftline.detectors.multivariate.kernel_tests import MOST_ROWS, KernelWindow, KernelWindowSize
from driftline.detectors.windowing.location import changed_columns
from driftline.detectors.windowing.windowed import TestResult

# Chosen by hand.
_BLOCKS, _LANDMARKS = 1_000, 100  # a long table is summarised by these
_NEAR_BLOCKS = 5  # on either side of a change, whose means place it by row
_REACH = 250  # rows on either side of a change, in the test that confirms it
_LEAST_STRENGTH = 0.5  # well into the numbers of changes that only fit noise
_FITTED_FROM = 0.6  # the slopes are fitted from this share of the most changes on
_COMPARED = 200_000  # cells on either side of a change that say which columns moved


class KCpD(KernelWindow):
    """A change counts if it survives `penalty` times the least penalty that the data suggest."""

    name, watches = "kcpd", "features"

    window_size: KernelWindowSize = 200
    penalty: Positive = 2.0
    max_changes: Annotated[int, Meta(ge=8, le=1_000)] = 100

    def test(self, window: np.ndarray) -> TestResult:
        gram = self.gram(window)
        strengths, changes = self._strengths(gram)
        return TestResult(bool(self._confirmed(gram, changes)), strengths.max())

    def score(self, rows: Any) -> float:
        return float(self.row_scores(rows).min())

    def row_scores(self, rows: Any) -> np.ndarray:
        """For a chunk by itself: minus the largest penalty at which each row starts a segment."""
        return -self._strengths(self.gram(self.chunk(rows)))[0]

    def change_points(self, rows: Any) -> list[Alarm]:
        """Segment a whole table of any length. A position starts a new segment."""
        table = self.select(self.read(rows))
        if len(table) < LEAST_ROWS:
            return []
        if len(table) <= MOST_ROWS:
            gram = self.gram(table)
            changes = self._confirmed(gram, self._strengths(gram)[1])
        else:
            changes = self._long_changes(*self.points(table))
        edges, alarms = [0, *changes, len(table)], []
        compared = _COMPARED // max(table.shape[1], 1)
        for before, change, after in zip(edges, changes, edges[2:], strict=False):
            start, stop = max(before, change - compared), min(after, change + compared)
            columns = changed_columns(table[start:stop], self.categorical, change - start)
            alarms.append(Alarm(change, columns=self.source_columns(columns)))
        return alarms

    def _confirmed(self, gram: np.ndarray, changes: list[int]) -> list[int]:
        """Drop the weakest change until each passes a test against its neighbouring rows.

        The penalty alone lets a short run of rare values through.
        """
        edges = [0, *changes, len(gram)]

        @cache
        def p_value(before: int, change: int, after: int) -> float:
            reach = min(change - before, after - change, _REACH)
            return self.test_around(gram, change, reach, self.level).p_value

        while len(edges) > 2:
            p = list(map(p_value, edges, edges[1:], edges[2:]))
            if max(p) < self.level:
                break
            del edges[1 + p.index(max(p))]
        return edges[1:-1]

    def _long_changes(self, points: np.ndarray, columns: int) -> list[int]:
        """Segment the mean features of blocks of rows (Nyström), then place each change by row."""
        landmarks = points[np.linspace(0, len(points) - 1, _LANDMARKS).astype(np.int64)]
        similarity = partial(self.similarities, others=landmarks, columns=columns)
        values, vectors = np.linalg.eigh(similarity(landmarks))
        basis = vectors / np.sqrt(np.maximum(values, 1e-6))
        edges = np.linspace(0, len(points), _BLOCKS + 1).astype(np.int64)
        sums = [similarity(points[a:b]).mean(axis=0) for a, b in pairwise(edges)]
        means = np.array(sums) @ basis
        changes = set()
        for block in self._strengths(means @ means.T)[1]:
            start, stop = edges[block - 1], edges[block + 1]
            before = means[max(block - _NEAR_BLOCKS, 0) : block].mean(axis=0)
            after = means[block : block + _NEAR_BLOCKS].mean(axis=0)
            features = similarity(points[start:stop]) @ basis
            projections = (features - (before + after) / 2) @ (before - after)
            changes.add(int(start + 1 + projections.cumsum()[:-1].argmax()))
        return sorted(changes)

    def _strengths(self, gram: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Per row, the largest penalty at which it is a change; and the changes at `penalty`."""
        size = len(gram)
        most = min(self.max_changes, 2 * size // 3)
        costs, starts = _segmentations(_segment_costs(gram), most)
        penalties = _least_penalties(costs, size, _noise_gain(gram))
        strengths, count = np.zeros(size), 0
        chosen: list[int] = []
        while count < most:  # along the counts that some penalty selects
            gains = costs[count] - costs[count + 1 :]
            ratios = gains / (penalties[count + 1 :] - penalties[count])
            count, strength = count + 1 + int(ratios.argmax()), ratios.max()
            if strength < _LEAST_STRENGTH:
                break
            changes = _changes(starts, count)
            strengths[changes] = np.maximum(strengths[changes], strength)
            chosen = changes if strength > self.penalty else chosen
        return strengths, chosen


def _least_penalties(costs: np.ndarray, size: int, floor: float) -> np.ndarray:
    """For each number of changes, what it would gain on noise, going by the largest numbers."""
    counts = np.arange(len(costs))
    choices = np.append(0, np.log((size - counts[1:]) / counts[1:]).cumsum())  # ln C(size - 1, m)
    terms = np.column_stack([np.ones(len(costs)), choices, counts + 1])
    fitted = slice(math.ceil(_FITTED_FROM * counts[-1]), counts[-1])
    slopes = np.linalg.lstsq(terms[fitted], costs[fitted])[0]
    steps = np.diff(-terms[:, 1:] @ slopes[1:])
    return np.append(0, np.maximum(steps, floor).cumsum())


def _noise_gain(gram: np.ndarray) -> float:
    """About the most that one change gains on noise, going by the differences of adjacent rows.

    The slope heuristic alone makes changes nearly free where rows are discrete or have few columns.
    """
    even, odd = slice(0, len(gram) - 1, 2), slice(1, None, 2)
    noise = (gram[even, even] + gram[odd, odd] - gram[even, odd] - gram[odd, even]) / 2
    main_variance = np.linalg.eigvalsh(noise)[-1] / len(noise)
    return max(noise.diagonal().mean() + 2 * math.log(len(gram)) * main_variance, 1e-9)


def _changes(starts: np.ndarray, count: int) -> list[int]:
    changes = [starts.shape[1] - 1]
    for left in range(count, 0, -1):
        changes.append(int(starts[left, changes[-1]]))
    return changes[:0:-1]


@kernel
def _segment_costs(gram: np.ndarray) -> np.ndarray:
    """[end, start]: the scatter of the rows from start up to end."""
    size = len(gram)
    costs, blocks = np.zeros((size + 1, size)), np.zeros(size)
    for last in range(size):
        across = trace = 0.0
        for start in range(last, -1, -1):
            across += gram[last, start]
            trace += gram[start, start]
            blocks[start] += 2 * across - gram[last, last]
            costs[last + 1, start] = trace - blocks[start] / (last + 1 - start)
    return costs


@kernel
def _segmentations(costs: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The least cost with 0 to `most` changes, and [changes, end] where the last segment starts."""
    size = costs.shape[1]
    least = np.full((size + 1, most + 1), np.inf)
    starts = np.zeros((size + 1, most + 1), np.int64)
    for end in range(1, size + 1):
        least[end, 0] = costs[end, 0]
        best, best_start = least[end, 1:], starts[end, 1:]
        for start in range(1, end):
            cost, earlier = costs[end, start], least[start]
            for count in range(min(most, start)):  # innermost, so that it vectorises
                total = earlier[count] + cost
                is_better = total < best[count]
                best[count] = total if is_better else best[count]
                best_start[count] = start if is_better else best_start[count]
    return least[size], starts.T
