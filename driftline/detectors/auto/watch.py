"""Watches rows for a change: calibrates on them, tests each block, and names the columns."""

import math
from bisect import bisect
from statistics import NormalDist
from typing import Any

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import State, Stateful, require, require_within
from driftline.detectors.auto.channels import (
    BLOCK,
    HIGH,
    LEVEL,
    LOW,
    PER_COLUMN,
    Scoring,
    measure,
    score_block,
)
from driftline.detectors.auto.evidence import (
    Finding,
    Windows,
    mark,
    signed_evidence,
    strongest,
    track_swings,
)
from driftline.detectors.auto.jumps import LONG_RUN, RUN, blank_ranges, track_ranges
from driftline.detectors.auto.pairs import ALL_PAIRS_UP_TO, choose_partners, first_pairs
from driftline.detectors.base import WARNING, Alarm

_KEPT = 2_048  # rows
_CALIBRATIONS = (32, 128, 512, _KEPT)  # rows after a restart
_PAUSES = sorted((*_CALIBRATIONS, 256, 1_024))  # at the others only dependence is measured
_PARTNERS_AT = 512
_MEASURE_EVERY = 4 * _KEPT
_TESTS_PER_BLOCK = 4.0  # the overlapping windows raise as many false alarms as this many would
_LEVEL_SHARE, _OTHER_SHARE, _PAIR_SHARE = 0.4, 0.4, 0.2  # of the budget
_WARNING_STRENGTH = 0.8
_LEAP = 1_000.0  # the strength of a finding that no window made


class Watch(Stateful):
    saved = (
        "false_alarm_every",
        "strength",
        "age",
        "measured",
        "recent",
        "ranges",
        "muted",
        "scoring",
        "windows",
    )

    def __init__(self, false_alarm_every: float, paired: bool = True) -> None:
        self.false_alarm_every, self._paired = float(false_alarm_every), paired
        self.strength = 0.0  # at the last block: the evidence over its threshold, if notable
        self.age = 0  # rows since the last restart
        self.measured = 0  # the most rows on which dependence has been measured
        self._allocate(np.zeros(0, bool))

    def _allocate(self, categorical: np.ndarray) -> None:
        self.width = width = len(categorical)
        self.recent = np.full((_KEPT, width), np.nan)  # a ring
        self.ranges = blank_ranges(width)
        self.muted = np.zeros(width, bool)
        self.scoring = Scoring.blank(categorical, first_pairs(width * self._paired))
        self.windows = Windows.blank(self.scoring.channels)

    def grow(self, categorical: np.ndarray) -> None:
        """Go on from the rows kept, in which the new columns were missing."""
        age = self.age if self.age <= _KEPT else _KEPT - BLOCK + self.age % BLOCK
        kept, muted = self.recent[np.arange(self.age - age, self.age) % _KEPT], self.muted
        self._allocate(categorical)
        self.measured = 0
        self.age, self.recent[:age, : len(muted)] = age, kept
        self.mute(np.flatnonzero(muted))
        if age >= _CALIBRATIONS[0]:
            self._calibrate(age - age % BLOCK)

    def mute(self, columns: np.ndarray) -> None:
        """Leave these columns unwatched, and spread the budget over the channels."""
        self.muted[columns] = True
        thresholds, pairs = self.windows.thresholds, self.scoring.pairs
        single = thresholds[: self.width * PER_COLUMN].reshape(self.width, PER_COLUMN)
        single[:] = self._threshold(_OTHER_SHARE, single.size - self.width)
        single[:, LEVEL] = self._threshold(_LEVEL_SHARE, self.width)
        single[self.muted] = np.inf
        threshold = self._threshold(_PAIR_SHARE, pairs.shape[1])
        thresholds[single.size :] = np.where(self.muted[pairs].any(axis=0), np.inf, threshold)

    def _threshold(self, share: float, channels: int) -> float:
        tests = max(channels, 1) * _TESTS_PER_BLOCK * self.false_alarm_every / BLOCK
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
            taken, finding = self._advance(self.age, rows[part], signals[part])
            if self.age % BLOCK + taken >= BLOCK:
                self.strength = finding.strength
            done += taken
            self.age += taken
            alarm = self._blame(done - 1, finding) if finding.strength > 1 else None
            if self.age == pause:
                self._pause()
            if alarm:
                return alarm
        return None

    def _advance(self, age: int, rows: np.ndarray, signals: np.ndarray) -> tuple[int, Finding]:
        kept = self.recent, self.ranges, self.muted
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
        memory = self.windows.memory[0]
        known = memory.copy()
        # A change too recent to have been found must not pass for dependence.
        settled = self.recent[: max(size * 3 // 4, _CALIBRATIONS[0])]
        measure(self.scoring, settled, self.windows.shape, memory)
        if size < self.measured:
            np.maximum(memory, known, out=memory)
        self.measured = max(self.measured, size)

    def _calibrate(self, size: int) -> None:
        rows, scoring, windows = self.recent[:size], self.scoring, self.windows
        scoring.calibrate(rows)
        if size >= _PARTNERS_AT and self._paired and self.width > ALL_PAIRS_UP_TO:
            medians = scoring.knots[:, scoring.knots.shape[1] // 2 - 1]
            choose_partners(scoring.pairs, rows[-_PARTNERS_AT:], medians)
            self.mute(self.muted)
        self._measure(size)
        windows.totals[:] = windows.marks[:, 0] = 0
        self._advance(0, rows, np.zeros(0, np.int8))

    def _blame(self, position: int, finding: Finding) -> Alarm:
        if not finding.start:
            runs = self.ranges[RUN]
            leapt = np.flatnonzero(np.abs(runs) >= LONG_RUN).tolist()
            run = int(runs[leapt[0]])
            return Alarm(position, abs(run) - 1, run > 0, tuple(leapt))
        signed = signed_evidence(self.windows, self.age // BLOCK, finding)
        blamed = self._moved_columns(np.abs(signed))
        culprit = signed[blamed[0] * PER_COLUMN :]
        rising = bool(culprit[LEVEL] + culprit[HIGH] >= culprit[LOW])
        return Alarm(position, self.age - finding.start * BLOCK - 1, rising, tuple(blamed))

    def _moved_columns(self, evidence: np.ndarray) -> list[int]:
        """The culprit, and those whose evidence would be rare by luck in rows this wide."""
        width, thresholds = self.width, self.windows.thresholds
        evidence[np.isinf(thresholds)] = -np.inf
        single = evidence[: width * PER_COLUMN].reshape(width, PER_COLUMN)
        paired, pairs = evidence[single.size :], self.scoring.pairs
        # Columns that change together mostly change alike, so that kind needs less proof.
        culprit = int((evidence / np.minimum(thresholds, 1e9)).argmax())
        proof = np.full(PER_COLUMN, 2 * math.log(width) + 11)
        if culprit < single.size:
            proof[culprit % PER_COLUMN] -= 9
        moved = (single - proof).max(axis=1)
        alone, surplus = moved.copy(), paired - (2 * math.log(len(paired) + 1) + 9)
        for pair in np.flatnonzero(
            (surplus > 0) | (np.arange(len(paired)) == culprit - single.size)
        ):
            if alone[pairs[:, pair]].max() < max(surplus[pair], 0):  # neither explains it alone
                moved[pairs[:, pair]] = np.maximum(moved[pairs[:, pair]], max(surplus[pair], 1e-9))
        order = np.argsort(-moved, kind="stable")
        return order[: max(np.count_nonzero(moved > 0), 1)].tolist()

    def restore(self, state: State) -> None:
        muted = state.get("muted")
        require(isinstance(muted, np.ndarray) and muted.ndim == 1, "the watch has no columns")
        self._allocate(np.zeros(len(state["muted"]), bool))
        super().restore(state)

    def check(self) -> None:
        require_within(self.age, 0, 2**62, "the watch's age")
        require_within(self.scoring.pairs, 0, self.width, "a watched pair")


@kernel
def _advance(
    scoring: Scoring,
    windows: Windows,
    kept: tuple[np.ndarray, np.ndarray, np.ndarray],
    age: int,
    rows: np.ndarray,
    signals: np.ndarray,
) -> tuple[int, Finding]:
    """How many rows were taken, and the last block's finding, which stops it if it is strong.

    Without `signals`, the rows are the ones just calibrated on, and are only added up.
    """
    recent, ranges, muted = kept
    own, finding = int(len(signals) == 0), Finding(0.0, 0, 0)
    scratch = np.empty(len(windows.totals))
    for row in range(len(rows)):
        slot = age % _KEPT
        for column in range(rows.shape[1]):
            recent[slot, column] = rows[row, column]
        age += 1
        if age % BLOCK:
            continue
        blocks, block = age // BLOCK, recent[slot + 1 - BLOCK : slot + 1]
        if not own and track_ranges(ranges, block, scoring.categorical, muted):
            return row + 1, Finding(_LEAP, 0, 0)
        if age <= _CALIBRATIONS[0] and not own:
            continue
        score_block(scoring, block, own, windows.totals)
        if not own:
            finding = strongest(windows, blocks, scratch)
            if finding.strength > 1:
                return row + 1, finding
            if finding.strength > _WARNING_STRENGTH:
                signals[row] = WARNING
            track_swings(windows, blocks)
        mark(windows, blocks)
    return len(rows), finding
