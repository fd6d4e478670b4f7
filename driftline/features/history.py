"""History features: what earlier labels and rows say about a row at the time it is served."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout, Rows
from driftline.core.state import Stateful, new_record, require, require_within

# Tuned on the streams of docs/benchmarks.md.
MAX_CATEGORICAL, MAX_NUMERIC = 14, 16  # columns of each kind that get features
FAST_SPAN, SLOW_SPAN, LONG_SPAN = 5, 50, 500  # labels in each running mean of them
MEAN_RATES = (1.0, 1 / 6, 1 / 32)  # of the running means that a numeric column is compared with
BUCKETS = 2_048  # per categorical column; codes beyond that share them
CATEGORY_LIFE = 4_000.0  # labels after which a category's old labels count 1/e
CATEGORY_PRIOR = 20.0  # labels' worth of belief that a category is like the rest

# The columns of `Rows.history_features`. LABEL_AGE is in rows, since the newest labelled one.
LAST_LABEL, RUN_LENGTH, FAST_MEAN, SLOW_MEAN, LAST_CHANGE, LABEL_AGE = range(6)
DAY_LABEL, WEEK_LABEL, DAY_CHANGE, WEEK_CHANGE = range(6, 10)  # see `_write_seasons`
CATEGORY_EFFECTS = 10  # per categorical column: how far the labels of the row's category lie off
DEVIATIONS = CATEGORY_EFFECTS + MAX_CATEGORICAL  # per numeric column: from each running mean
HISTORY_WIDTH = DEVIATIONS + MAX_NUMERIC * len(MEAN_RATES)
# Among more than two classes, a mean of their codes means nothing, and is not used.
LABEL_MEANS = [FAST_MEAN, SLOW_MEAN, *range(CATEGORY_EFFECTS, DEVIATIONS)]

HOUR = 3_600.0
SEASONS = (24 * HOUR, 7 * 24 * HOUR)
CAPACITY = 8_192  # label n is kept at place n & WRAP
WRAP = CAPACITY - 1
# A batch's labels are all stored before its steps are worked through elsewhere, so a reader must
# not look at or past a step's `known`, nor back further than LOOKBACK.
MAX_BATCH = 512
LOOKBACK = CAPACITY - MAX_BATCH


class HistoryState(NamedTuple):
    labels: np.ndarray  # [CAPACITY] counted from `History.origin`
    times: np.ndarray  # [CAPACITY] of their rows
    numbers: np.ndarray  # [CAPACITY] their rows' places in the stream
    summary: np.ndarray  # one record, of the labels
    categories: np.ndarray  # [categorical columns, BUCKETS] records
    column_means: np.ndarray  # [MAX_NUMERIC, MEAN_RATES]


class History(Stateful):
    """Keeps the newest labels, and writes `Rows.history_features` unless it is not `enabled`."""

    saved = ("arrays", "count", "origin")

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.count = 0
        self.origin = 0.0  # labels count from here, if they lie too far from zero for float32
        fields = ("last", "run_length", "fast_mean", "slow_mean", "last_change", "long_mean")
        labels, times, numbers = np.zeros((3, CAPACITY))
        summary = new_record(**dict.fromkeys(fields, np.nan))
        categories = np.tile(new_record(residual=0.0, weight=0.0, updated_at=0), (0, BUCKETS))
        means = np.full((MAX_NUMERIC, len(MEAN_RATES)), np.nan)
        self.arrays = HistoryState(labels, times, numbers, summary, categories, means)

    def grow(self, layout: Layout) -> None:
        kinds, self.classes = np.array(layout.kinds, np.int64), layout.classes
        categorical = np.flatnonzero(kinds == CATEGORICAL)[:MAX_CATEGORICAL]
        self._columns = np.flatnonzero(kinds == NUMERIC)[:MAX_NUMERIC], categorical
        categories = enlarged(self.arrays.categories, (len(categorical), BUCKETS))
        self.arrays = self.arrays._replace(categories=categories)

    def run(
        self, rows: Rows, slots: np.ndarray, labels: np.ndarray, in_sequence: bool
    ) -> np.ndarray:
        """Work through steps as `Model.run` does, and return how many labels came before each."""
        known = np.empty(len(slots), np.int64)
        steps, modes = (slots, labels, known), (self.classes > 0, self.enabled, in_sequence)
        fields = rows.x, rows.time, rows.number, rows.history_features
        self.count = _run(self.arrays, self._columns, self.count, steps, fields, modes)
        return known

    def for_peek(self) -> Self:
        """A copy with its own running means of the columns, which predicting changes."""
        copied = copy.copy(self)
        copied.arrays = self.arrays._replace(column_means=self.arrays.column_means.copy())
        return copied

    def move_origin(self, shift: float) -> None:
        before, self.origin = self.origin, self.origin + shift
        self.arrays.labels[:] -= shift
        for field in ("last", "fast_mean", "slow_mean", "long_mean"):
            self.arrays.summary[field] += before - self.origin

    def check(self) -> None:
        require(0 <= self.count < 2**62, "the count of labels is out of range")
        if self.classes:
            require_within(self.arrays.labels, 0, self.classes, "a remembered class")


@kernel(lean=True)
def _run(
    state: HistoryState,
    columns: tuple[np.ndarray, np.ndarray],
    count: int,
    steps: tuple[np.ndarray, ...],
    rows: tuple[np.ndarray, ...],
    modes: tuple[bool, bool, bool],
) -> int:
    (slots, labels, known), (x, time, number, features) = steps, rows
    (numeric, categorical), (classify, enabled, in_sequence) = columns, modes
    summary = state.summary[0]
    for i in range(len(slots)):
        slot, label, known[i] = slots[i], labels[i], count
        row, out = x[slot], features[slot]
        if not np.isnan(label):
            place = count & WRAP
            state.labels[place] = label
            state.times[place], state.numbers[place] = time[slot], number[slot]
            _summarise(state, count, label, classify)
            _follow_categories(state, categorical, count, row, label, out)
            count += 1
        elif enabled:
            out[LAST_LABEL], out[LAST_CHANGE] = summary.last, summary.last_change
            out[FAST_MEAN], out[SLOW_MEAN] = summary.fast_mean, summary.slow_mean
            out[RUN_LENGTH] = summary.run_length
            out[LABEL_AGE] = number[slot] - state.numbers[(count - 1) & WRAP]
            _follow_categories(state, categorical, count, row, label, out)
            for j in range(len(numeric)):
                value = row[numeric[j]]
                for r in range(len(MEAN_RATES)):
                    deviation = value - state.column_means[j, r]
                    out[DEVIATIONS + j * len(MEAN_RATES) + r] = deviation
                    if in_sequence and not np.isnan(value):  # a first value becomes the mean
                        lag = deviation * (1 - MEAN_RATES[r]) if abs(deviation) > 1e-30 else 0.0
                        state.column_means[j, r] = value - lag
            if count and not classify:
                _write_seasons(state, count, time[slot], out)
    return count


@kernel(inner=True)
def _summarise(state: HistoryState, count: int, label: float, classify: bool) -> None:
    summary = state.summary[0]
    if not count:
        summary.last = summary.fast_mean = summary.slow_mean = summary.long_mean = label
        summary.run_length = 0
    summary.run_length = summary.run_length + 1 if label == summary.last else 1
    summary.last_change = np.nan if classify else label - summary.last
    summary.last = label
    summary.fast_mean += (label - summary.fast_mean) / FAST_SPAN
    summary.slow_mean += (label - summary.slow_mean) / SLOW_SPAN
    summary.long_mean += (label - summary.long_mean) / min(count + 1, LONG_SPAN)


@kernel(inner=True)
def _follow_categories(
    state: HistoryState,
    columns: np.ndarray,
    count: int,
    row: np.ndarray,
    label: float,
    out: np.ndarray,
) -> None:
    """Learn the label or, if it is NaN, write each category's mean residual."""
    for j in range(len(columns)):
        code = row[columns[j]]
        category = state.categories[j, BUCKETS - 1 if np.isnan(code) else int(code) & (BUCKETS - 1)]
        kept = math.exp((category.updated_at - count) / CATEGORY_LIFE)
        residual, weight = category.residual * kept, category.weight * kept
        if np.isnan(label):
            out[CATEGORY_EFFECTS + j] = residual / (weight + CATEGORY_PRIOR)
        else:
            category.residual = residual + label - state.summary[0].long_mean
            category.weight, category.updated_at = weight + 1, count


@kernel(inner=True)
def _write_seasons(state: HistoryState, count: int, now: float, out: np.ndarray) -> None:
    """The newest label from this time of day or week, and how far labels moved up to it then."""
    newest = state.times[(count - 1) & WRAP]
    for s in range(len(SEASONS)):
        back = max(np.ceil((now - newest) / SEASONS[s]), 1.0) * SEASONS[s]
        out[DAY_LABEL + s] = then = _label_at(state, count, now - back)
        out[DAY_CHANGE + s] = then - _label_at(state, count, newest - back)


@kernel(inner=True)
def _label_at(state: HistoryState, count: int, moment: float) -> float:
    """The first label from `moment` on, if there is one within the hour."""
    low, high = max(count - LOOKBACK, 0), count - 1
    while low < high:
        middle = (low + high) // 2
        if state.times[middle & WRAP] < moment:
            low = middle + 1
        else:
            high = middle
    return state.labels[low & WRAP] if abs(state.times[low & WRAP] - moment) < HOUR else np.nan
