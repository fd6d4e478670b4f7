"""Which columns have a daily or a weekly cycle: an analysis of variance by phase.

Each cycle is one replicate, so a pattern counts only as far as it repeats.
"""

import numpy as np

from driftline.detectors.arrays import mean_of_known
from driftline.detectors.auto.channels import UNSEEN, cell_scores

SLOT = 300  # seconds
DAY = 86_400 // SLOT
WEEK = 7 * DAY

# Chosen by hand.
_PHASES = {DAY: 12, WEEK: 7}
_LEAST_CYCLES = {DAY: 2.5, WEEK: 2}
_MOST_FREEDOM = 6  # neighbouring phases are not independent in a column that wanders
_SIGNIFICANT = 3.8  # standard errors
_GROUP = 64  # columns scored at once


def find_periods(
    slots: np.ndarray, rows: np.ndarray, categorical: np.ndarray, sought: list[int]
) -> np.ndarray:
    """Per column, the longest of the periods sought that it has, or 0."""
    periods = np.zeros(len(categorical), np.int64)
    near = np.flatnonzero(np.abs(slots - np.median(slots)) < 6 * WEEK)
    order = near[np.argsort(slots[near])]
    slots = slots[order]
    if not sought or not len(slots) or slots[-1] - slots[0] < _LEAST_CYCLES[DAY] * DAY:
        return periods
    for start in range(0, len(periods), _GROUP):
        group = slice(start, start + _GROUP)
        scores = cell_scores(rows[order, group], categorical[group])[:, :, :UNSEEN]
        # Stretches of two hours, of which both kinds of phase are made.
        stretches, firsts, sizes = np.unique(
            slots // (DAY // _PHASES[DAY]), return_index=True, return_counts=True
        )
        sums = np.add.reduceat(scores, firsts, dtype=np.int32).reshape(len(firsts), -1)
        means = np.full((stretches[-1] - stretches[0] + 1, sums.shape[1]), np.nan)
        means[stretches - stretches[0]] = sums / sizes[:, None]
        for period, table in ((DAY, means), (WEEK, _by_day(means, stretches[0]))):
            if period in sought and len(table) >= _LEAST_CYCLES[period] * _PHASES[period]:
                z = _normal_scores(table, _PHASES[period]).reshape(-1, UNSEEN)
                periods[group][(z > _SIGNIFICANT).any(axis=1)] = period
    return periods


def _by_day(means: np.ndarray, first: int) -> np.ndarray:
    """The means of whole days."""
    phases = _PHASES[DAY]
    means = means[-first % phases :]
    days = means[: len(means) // phases * phases].reshape(-1, phases, means.shape[1])
    return mean_of_known(days, axis=1)


def _normal_scores(table: np.ndarray, phases: int) -> np.ndarray:
    """Per channel, the F statistic of the phases as a normal score (Wilson and Hilferty, 1931)."""
    # Taking off the mean of the surrounding cycle removes trends, and all but a blip of a step.
    known = ~np.isnan(table[:, :1])
    sums = np.cumsum(np.pad(np.where(known, table, 0), ((1, 0), (0, 0))), axis=0)
    counts = np.cumsum(np.pad(known, ((1, 0), (0, 0))), axis=0)
    low = np.clip(np.arange(len(table)) - phases // 2, 0, len(table) - phases)
    trend = (sums[low + phases] - sums[low]) / np.maximum(counts[low + phases] - counts[low], 1)
    padding = ((0, -len(table) % phases), (0, 0))
    cycles = np.pad(table - trend, padding, constant_values=np.nan)
    cycles = cycles.reshape(-1, phases, table.shape[1])
    repeats = (~np.isnan(cycles[:, :, :1])).sum(axis=0)
    between_free = np.count_nonzero(repeats) - 1
    within_free = int(repeats.sum()) - between_free - len(table) // phases
    if between_free < 1 or within_free < 1:
        return np.zeros(table.shape[1])
    pattern = mean_of_known(cycles, axis=0)
    between = np.nansum(repeats * pattern**2, axis=0) / between_free
    within = np.nansum((cycles - pattern) ** 2, axis=(0, 1)) / within_free
    root = np.cbrt(between / (within + 1e-6))
    trusted = min(_MOST_FREEDOM / between_free, 1)
    upper, lower = 2 / (9 * trusted * between_free), 2 / (9 * trusted * within_free)
    return ((1 - lower) * root - (1 - upper)) / np.sqrt(upper + lower * root**2)
