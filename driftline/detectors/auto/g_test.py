"""Compares each channel's newest blocks with all its earlier ones, at many window lengths.

The statistic is that of a G-test of two proportions, divided by the channel's dispersion.
Running totals are marked at every 1st, 2nd, 4th, ... block, so a window's sum is one subtraction.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.detectors.auto.channels import BLOCK
from driftline.detectors.auto.dependence import ALLAN_Z, AVERAGED_ROWS, SCALES, allan_inflation

# Chosen by hand. benchmarks/alarms.py measures the delays and false alarms that they give.
_LEVELS, _MARKS = 8, 4  # marks per level; the longest window is 4 * 2^7 blocks
_TRUSTED = 1_024  # rows; until then lasting dependence could not be seen, so some is assumed
_SCREEN_SHARE, _SCREEN_SLACK = 0.55, 3  # of the threshold; and in squared counts
_EARLY_UPDATES, _LATE_UPDATES = 4, 16  # blocks between updates of the long-range inflation

_SCALE_LEVELS = tuple((scale // BLOCK).bit_length() - 1 for scale in SCALES)


class WindowSums(NamedTuple):
    totals: np.ndarray  # [channels] since the last restart
    marks: np.ndarray  # [_LEVELS, _MARKS, channels] of earlier totals
    thresholds: np.ndarray  # [channels]; infinite for one that is not watched
    dispersion: np.ndarray  # [channels] variance over a Bernoulli's, were rows independent
    short_inflation: np.ndarray  # [channels] by dependence between near rows
    long_inflation: np.ndarray  # [channels] by lasting dependence
    observed: np.ndarray  # [scales, channels] Allan variances, which outlive restarts
    expected: np.ndarray  # the same for independent rows
    terms: np.ndarray  # [scales] averaged in those two

    @classmethod
    def blank(cls, channels: int) -> "WindowSums":
        assumed = math.sqrt(_TRUSTED / (2 * BLOCK))
        return cls(
            totals=np.zeros(channels),
            marks=np.zeros((_LEVELS, _MARKS, channels)),
            thresholds=np.full(channels, np.inf),
            dispersion=np.ones(channels),
            short_inflation=np.full(channels, assumed),
            long_inflation=np.full(channels, assumed),
            observed=np.zeros((len(SCALES), channels)),
            expected=np.zeros((len(SCALES), channels)),
            terms=np.zeros(len(SCALES)),
        )


# A window's statistic over its threshold, its level, and the number of blocks before it.
Candidate = tuple[float, int, int]
NO_CANDIDATE = (0.0, 0, 0)


@kernel(inner=True)
def mark(windows: WindowSums, blocks: int) -> None:
    totals, marks = windows.totals, windows.marks
    for level in range(_LEVELS):
        if blocks & (1 << level) - 1:
            break
        target = marks[level, blocks >> level & _MARKS - 1]
        for channel in range(len(totals)):
            target[channel] = totals[channel]


@kernel(inner=True)
def strongest(windows: WindowSums, blocks: int, limits: np.ndarray) -> Candidate:
    """The window with the strongest sign of a change. `limits` is scratch space."""
    totals, marks, thresholds = windows.totals, windows.marks, windows.thresholds
    rows = blocks * BLOCK
    for channel in range(len(totals)):
        rate = totals[channel] * (1 / rows)
        limit = _SCREEN_SHARE * thresholds[channel] * _inflated(windows, channel)
        limits[channel] = limit * (rate * (1 - rate) + 1e-12)
    highest, best = 0.0, NO_CANDIDATE
    for level in range(_LEVELS):
        if level > 2 and blocks & (1 << level - 2) - 1:
            break
        for back in range(0 if level == 0 else _MARKS // 2, _MARKS):
            start = (blocks - 1 >> level) - back << level
            if start <= 0:
                break
            earlier = marks[level, start >> level & _MARKS - 1]
            share = start / blocks
            weight = rows * share * (1 - share)
            # A normal approximation, free of logarithms and branches, clears nearly every window.
            passing = 0
            for channel in range(len(totals)):
                gap = earlier[channel] - share * totals[channel]
                passing += gap * gap > limits[channel] * weight + _SCREEN_SLACK
            for channel in range(len(totals) if passing else 0):
                gap = earlier[channel] - share * totals[channel]
                if gap * gap > limits[channel] * weight + _SCREEN_SLACK:
                    ratio = g_statistic(earlier[channel], start * BLOCK, totals[channel], rows)
                    strength = ratio / (_inflated(windows, channel) * thresholds[channel])
                    if strength > highest:
                        highest, best = strength, (strength, level, start)
    return best


@kernel(inner=True)
def _inflated(windows: WindowSums, channel: int) -> float:
    inflation = max(windows.short_inflation[channel], windows.long_inflation[channel])
    return windows.dispersion[channel] * inflation


def signed_statistics(windows: WindowSums, blocks: int, level: int, start: int) -> np.ndarray:
    """Each channel's statistic for the change found; negative where it fell."""
    earlier, totals = windows.marks[level, start >> level & _MARKS - 1], windows.totals
    statistics = g_statistics(earlier, start * BLOCK, totals, blocks * BLOCK)
    statistics /= windows.dispersion * np.maximum(windows.short_inflation, windows.long_inflation)
    return np.copysign(statistics, totals * start - earlier * blocks)


@kernel
def g_statistics(early_sums: np.ndarray, early: int, sums: np.ndarray, rows: int) -> np.ndarray:
    statistics = np.empty(len(sums))
    for channel in range(len(sums)):
        statistics[channel] = g_statistic(early_sums[channel], early, sums[channel], rows)
    return statistics


@kernel(lean=True)
def g_statistic(early_sum: float, early: float, total: float, rows: float) -> float:
    """Twice the log likelihood ratio of a proportion that changes after `early` rows."""
    split = _log_likelihood(early_sum, early) + _log_likelihood(total - early_sum, rows - early)
    return max(2 * (split - _log_likelihood(total, rows)), 0.0)


@kernel(inner=True)
def _log_likelihood(total: float, rows: float) -> float:
    rate = total / rows
    if not 1e-12 < rate < 1 - 1e-12:
        return 0.0
    return rows * (rate * math.log(rate) + (1 - rate) * math.log(1 - rate))


@kernel(inner=True)
def update_long_inflation(windows: WindowSums, blocks: int) -> None:
    """From how each channel's sums differ between neighbouring stretches."""
    totals, marks, terms = windows.totals, windows.marks, windows.terms
    for i in range(len(SCALES)):
        level = _SCALE_LEVELS[i]
        step = blocks >> level
        if blocks & (1 << level) - 1 or step < 3:
            break
        terms[i] = min(terms[i] + 1, AVERAGED_ROWS / SCALES[i])
        # The newest stretch is left out: a change in it would pass for dependence and be missed.
        last, middle = marks[level, step - 1 & _MARKS - 1], marks[level, step - 2 & _MARKS - 1]
        first = marks[level, step - 3 & _MARKS - 1]
        observed, expected = windows.observed[i], windows.expected[i]
        weight, per_row = 1 / terms[i], 0.5 / SCALES[i]
        for channel in range(len(totals)):
            term = (last[channel] - 2 * middle[channel] + first[channel]) ** 2 * per_row
            rate = (last[channel] - first[channel]) * per_row
            observed[channel] += (term - observed[channel]) * weight
            independent = windows.dispersion[channel] * rate * (1 - rate)
            expected[channel] += (independent - expected[channel]) * weight
    seen_rows = (terms[0] + 2) * BLOCK
    if blocks % (_EARLY_UPDATES if seen_rows < 2 * _TRUSTED else _LATE_UPDATES):
        return
    for channel in range(len(totals)):
        most = max(math.sqrt(_TRUSTED / seen_rows), 1.0)
        for i in range(len(SCALES)):
            seen, due = windows.observed[i, channel], windows.expected[i, channel]
            most = max(most, allan_inflation(seen, due, terms[i], SCALES[i], ALLAN_Z))
        windows.long_inflation[channel] = most
