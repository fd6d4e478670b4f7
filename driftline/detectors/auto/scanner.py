"""Scans rows for a change: calibrates on them, tests each block, and names the columns."""

import math
from bisect import bisect
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import State, Stateful, require, require_within
from driftline.detectors.auto import channels, g_test
from driftline.detectors.auto.channels import BLOCK, HIGH, LEVEL, LOW, PER_COLUMN, Scoring
from driftline.detectors.auto.g_test import NO_CANDIDATE, Candidate, WindowSums
from driftline.detectors.auto.jumps import LONG_RUN, RANGE, blank_ranges, track_ranges
from driftline.detectors.auto.pairs import ALL_PAIRS_UP_TO, choose_partners, first_pairs
from driftline.detectors.base import WARNING, Alarm

# Chosen by hand. benchmarks/alarms.py measures the delays and false alarms that they give.
_KEPT = 2_048  # rows
_CALIBRATIONS = (32, 128, 512, _KEPT)  # rows after a restart
_PAUSES = sorted((*_CALIBRATIONS, 256, 1_024))  # at the others only dependence is measured
_PARTNERS_AT = 512
_MEASURE_EVERY = 4 * _KEPT
_TESTS_PER_BLOCK = 4.0  # the overlapping windows raise as many false alarms as this many would
_LEVEL_SHARE, _OTHER_SHARE, _PAIR_SHARE = 0.4, 0.4, 0.2  # of the budget
_WARNING_STRENGTH = 0.8
# How far a statistic must exceed 2 ln(channels) to name its column; less in the alarm's own kind.
_COLUMN_MARGIN, _SAME_KIND_DISCOUNT, _PAIR_MARGIN = 11, 9, 9
_JUMP = (1_000.0, 0, 0)  # a candidate that no window made


class BlockScanner(Stateful):
    saved: ClassVar[tuple[str, ...]] = ("false_alarm_every", "strength", "age", "measured")
    saved += ("recent", "ranges", "excluded", "scoring", "windows")

    def __init__(self, false_alarm_every: float, paired: bool = True) -> None:
        self.false_alarm_every, self._paired = float(false_alarm_every), paired
        self.strength = 0.0  # at the last block: the statistic over its threshold, if notable
        self.age = 0  # rows since the last restart
        self.measured = 0  # the most rows on which dependence has been measured
        self._allocate(np.zeros(0, bool))

    def _allocate(self, categorical: np.ndarray) -> None:
        self.width = width = len(categorical)
        self.recent = np.full((_KEPT, width), np.nan)  # a ring buffer
        self.ranges = blank_ranges(width)
        self.excluded = np.zeros(width, bool)
        self.scoring = Scoring.blank(categorical, first_pairs(width * self._paired))
        self.windows = WindowSums.blank(self.scoring.channels)

    def grow(self, categorical: np.ndarray) -> None:
        """Go on from the rows kept, in which the new columns were missing."""
        age = self.age if self.age <= _KEPT else _KEPT - BLOCK + self.age % BLOCK
        kept, excluded = self.recent[np.arange(self.age - age, self.age) % _KEPT], self.excluded
        self._allocate(categorical)
        self.measured = 0
        self.age, self.recent[:age, : len(excluded)] = age, kept
        self.exclude(np.flatnonzero(excluded))
        if age >= _CALIBRATIONS[0]:
            self._calibrate(age - age % BLOCK)

    def exclude(self, columns: np.ndarray) -> None:
        """Leave these columns unwatched, and spread the budget over the channels."""
        self.excluded[columns] = True
        thresholds, pairs = self.windows.thresholds, self.scoring.pairs
        single = thresholds[: self.width * PER_COLUMN].reshape(self.width, PER_COLUMN)
        single[:] = self._threshold(_OTHER_SHARE, single.size - self.width)
        single[:, LEVEL] = self._threshold(_LEVEL_SHARE, self.width)
        single[self.excluded] = np.inf
        threshold = self._threshold(_PAIR_SHARE, pairs.shape[1])
        thresholds[single.size :] = np.where(self.excluded[pairs].any(axis=0), np.inf, threshold)

    def _threshold(self, share: float, count: int) -> float:
        tests = max(count, 1) * _TESTS_PER_BLOCK * self.false_alarm_every / BLOCK
        return NormalDist().inv_cdf(min(share / tests, 0.5) / 2) ** 2

    def restart(self) -> None:
        self.age, self.ranges = 0, blank_ranges(self.width)

    def hold(self, row: Any) -> bool:
        """Take a row if it does not complete a block, and so needs no kernel."""
        age = self.age
        if age % BLOCK == BLOCK - 1:
            return False
        self.recent[age % _KEPT] = row
        self.age = age + 1
        return True

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        """Take rows until one raises an alarm. The caller then decides whether to `restart`."""
        if len(rows) == 1 and self.hold(rows[0]):
            return None
        done = 0
        while done < len(rows):
            pause = self._next_pause()
            part = slice(done, done + pause - self.age)
            taken, (strength, level, start) = self._advance(self.age, rows[part], signals[part])
            if self.age % BLOCK + taken >= BLOCK:
                self.strength = strength
            done += taken
            self.age += taken
            alarm = self._alarm(done - 1, level, start) if strength > 1 else None
            if self.age == pause:
                self._pause()
            if alarm:
                return alarm
        return None

    def _advance(self, age: int, rows: np.ndarray, signals: np.ndarray) -> tuple[int, Candidate]:
        kept = self.recent, self.ranges, self.excluded
        return _advance(self.scoring, self.windows, kept, age, rows, signals)

    def _next_pause(self) -> int:
        if self.age < _KEPT:
            return _PAUSES[bisect(_PAUSES, self.age)]
        return (self.age // _MEASURE_EVERY + 1) * _MEASURE_EVERY

    def _pause(self) -> None:
        if self.age in _CALIBRATIONS:
            self._calibrate(self.age)
        else:
            self._measure(min(self.age, _KEPT))

    def _measure(self, size: int) -> None:
        inflation = self.windows.short_inflation
        known = inflation.copy()
        # A change too recent to have been found must not pass for dependence.
        settled = self.recent[: max(size * 3 // 4, _CALIBRATIONS[0])]
        channels.measure(self.scoring, settled, self.windows.dispersion, inflation)
        if size < self.measured:
            np.maximum(inflation, known, out=inflation)
        self.measured = max(self.measured, size)

    def _calibrate(self, size: int) -> None:
        rows, scoring, windows = self.recent[:size], self.scoring, self.windows
        scoring.calibrate(rows)
        if size >= _PARTNERS_AT and self._paired and self.width > ALL_PAIRS_UP_TO:
            medians = scoring.knots[:, scoring.knots.shape[1] // 2 - 1]
            choose_partners(scoring.pairs, rows[-_PARTNERS_AT:], medians)
            self.exclude(self.excluded)
        self._measure(size)
        windows.totals[:] = windows.marks[:, 0] = 0
        self._advance(0, rows, np.zeros(0, np.int8))

    def _alarm(self, position: int, level: int, start: int) -> Alarm:
        if not start:
            runs = self.ranges.view(RANGE)["run"]
            jumped = np.flatnonzero(np.abs(runs) >= LONG_RUN).tolist()
            run = int(runs[jumped[0]])
            return Alarm(position, abs(run) - 1, run > 0, tuple(jumped))
        signed = g_test.signed_statistics(self.windows, self.age // BLOCK, level, start)
        columns = self._moved_columns(np.abs(signed))
        first = signed[columns[0] * PER_COLUMN :]
        rising = bool(first[LEVEL] + first[HIGH] >= first[LOW])
        return Alarm(position, self.age - start * BLOCK - 1, rising, tuple(columns))

    def _moved_columns(self, statistics: np.ndarray) -> list[int]:
        """The column behind the alarm, and those whose statistics are rare in rows this wide."""
        width, thresholds = self.width, self.windows.thresholds
        statistics[np.isinf(thresholds)] = -np.inf
        single = statistics[: width * PER_COLUMN].reshape(width, PER_COLUMN)
        paired, pairs = statistics[single.size :], self.scoring.pairs
        # Columns that change together mostly change alike, so that kind needs less.
        first = int((statistics / np.minimum(thresholds, 1e9)).argmax())
        needed = np.full(PER_COLUMN, 2 * math.log(width) + _COLUMN_MARGIN)
        if first < single.size:
            needed[first % PER_COLUMN] -= _SAME_KIND_DISCOUNT
        moved = (single - needed).max(axis=1)
        alone, surplus = moved.copy(), paired - (2 * math.log(len(paired) + 1) + _PAIR_MARGIN)
        is_first = np.arange(len(paired)) == first - single.size
        for pair in np.flatnonzero((surplus > 0) | is_first):
            if alone[pairs[:, pair]].max() < max(surplus[pair], 0):  # neither explains it alone
                moved[pairs[:, pair]] = np.maximum(moved[pairs[:, pair]], max(surplus[pair], 1e-9))
        order = np.argsort(-moved, kind="stable")
        return order[: max(np.count_nonzero(moved > 0), 1)].tolist()

    def restore(self, state: State) -> None:
        excluded = state.get("excluded")
        require(isinstance(excluded, np.ndarray) and excluded.ndim == 1, "a scanner has no columns")
        self._allocate(np.zeros(len(state["excluded"]), bool))
        super().restore(state)

    def check(self) -> None:
        require_within(self.age, 0, 2**62, "the scanner's age")
        require_within(self.scoring.pairs, 0, self.width, "a watched pair")


@kernel
def _advance(
    scoring: Scoring,
    windows: WindowSums,
    kept: tuple[np.ndarray, np.ndarray, np.ndarray],
    age: int,
    rows: np.ndarray,
    signals: np.ndarray,
) -> tuple[int, Candidate]:
    """How many rows were taken, and the last block's candidate, which stops it if it is strong.

    Without `signals`, the rows are the ones just calibrated on, and are only added up.
    """
    recent, ranges, excluded = kept
    own, candidate = int(len(signals) == 0), NO_CANDIDATE
    scratch = np.empty(len(windows.totals))
    for row in range(len(rows)):
        slot = age % _KEPT
        for column in range(rows.shape[1]):
            recent[slot, column] = rows[row, column]
        age += 1
        if age % BLOCK:
            continue
        blocks, block = age // BLOCK, recent[slot + 1 - BLOCK : slot + 1]
        if not own and track_ranges(ranges, block, scoring.categorical, excluded):
            return row + 1, _JUMP
        if age <= _CALIBRATIONS[0] and not own:
            continue
        channels.score_block(scoring, block, own, windows.totals)
        if not own:
            candidate = g_test.strongest(windows, blocks, scratch)
            strength, _, _ = candidate
            if strength > 1:
                return row + 1, candidate
            if strength > _WARNING_STRENGTH:
                signals[row] = WARNING
            g_test.update_long_inflation(windows, blocks)
        g_test.mark(windows, blocks)
    return len(rows), candidate
