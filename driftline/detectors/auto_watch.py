"""Watches rows for a change: calibrates on them, tests each block, and names the columns."""

import math
from statistics import NormalDist

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import State, Stateful, require, require_within
from driftline.detectors.auto_channels import (
    BLOCK,
    LEVEL,
    PER_COLUMN,
    Scoring,
    measure,
    score_block,
)
from driftline.detectors.auto_pairs import ALL_PAIRS_UP_TO, choose_partners, first_pairs
from driftline.detectors.auto_windows import (
    Finding,
    Windows,
    mark,
    signed_evidence,
    strongest,
    track_swings,
)
from driftline.detectors.base import WARNING, Alarm

_KEPT = 2_048  # rows
_CALIBRATIONS = (32, 128, 512, _KEPT)  # rows after a restart
_PARTNERS_AT = 512
_MEASURE_EVERY = 4 * _KEPT
_TESTS_PER_BLOCK = 4.0  # the overlapping windows raise as many false alarms as this many would
_LEVEL_SHARE, _OTHER_SHARE, _PAIR_SHARE = 0.4, 0.4, 0.2  # of the budget
_WARNING_STRENGTH = 0.8


class Watch(Stateful):
    saved = ("false_alarm_every", "strength", "age", "recent", "muted", "scoring", "windows")

    def __init__(self, false_alarm_every: float, paired: bool = True) -> None:
        self.false_alarm_every, self._paired = float(false_alarm_every), paired
        self.strength = 0.0  # at the last block: the evidence over its threshold, if notable
        self.age = 0  # rows since the last restart
        self._allocate(np.zeros(0, bool))

    @property
    def width(self) -> int:
        return len(self.muted)

    def _allocate(self, categorical: np.ndarray) -> None:
        width = len(categorical)
        self.recent = np.full((_KEPT, width), np.nan)  # a ring
        self.muted = np.zeros(width, bool)
        self.scoring = Scoring.blank(categorical, first_pairs(width * self._paired))
        self.windows = Windows.blank(self.scoring.channels)

    def grow(self, categorical: np.ndarray) -> None:
        """Go on from the rows kept, in which the new columns were missing."""
        age = self.age if self.age <= _KEPT else _KEPT - BLOCK + self.age % BLOCK
        kept, muted = self.recent[np.arange(self.age - age, self.age) % _KEPT], self.muted
        self._allocate(categorical)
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
        self.age = 0

    def hold(self, rows: np.ndarray, size: int) -> bool:
        """Take rows that do not complete a block, which needs no kernel."""
        if self.age % BLOCK + size >= BLOCK:
            return False
        slot = self.age % _KEPT
        self.recent[slot : slot + size] = rows
        self.age += size
        return True

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        """Take rows until one raises an alarm. The caller then decides whether to `restart`."""
        done = 0
        while not self.hold(rows[done:], len(rows) - done):
            pause = self._next_pause()
            part = slice(done, done + pause - self.age)
            taken, finding = _advance(
                self.scoring, self.windows, self.recent, self.age, rows[part], signals[part]
            )
            self.strength = finding.strength
            done += taken
            self.age += taken
            alarm = self._blame(done - 1, finding) if finding.strength > 1 else None
            if self.age == pause:
                self._pause()
            if alarm:
                return alarm
        return None

    def _next_pause(self) -> int:
        for age in _CALIBRATIONS:
            if self.age < age:
                return age
        return (self.age // _MEASURE_EVERY + 1) * _MEASURE_EVERY

    def _pause(self) -> None:
        if self.age <= _KEPT:
            self._calibrate(self.age)
        else:
            measure(self.scoring, self.recent, self.windows.shape, self.windows.memory[0])

    def _calibrate(self, size: int) -> None:
        rows, scoring, windows = self.recent[:size], self.scoring, self.windows
        scoring.calibrate(rows)
        if size >= _PARTNERS_AT and self._paired and self.width > ALL_PAIRS_UP_TO:
            medians = scoring.knots[:, scoring.knots.shape[1] // 2 - 1]
            choose_partners(scoring.pairs, rows[-_PARTNERS_AT:], medians)
            self.mute(self.muted)
        # A change too recent to have been found must not pass for dependence.
        settled = rows[: max(size * 3 // 4, _CALIBRATIONS[0])]
        measure(scoring, settled, windows.shape, windows.memory[0])
        windows.totals[:] = windows.marks[:, 0] = 0
        _advance(scoring, windows, self.recent, 0, rows, np.zeros(0, np.int8))

    def _blame(self, position: int, finding: Finding) -> Alarm:
        windows, width = self.windows, self.width
        signed = signed_evidence(windows, self.age // BLOCK, finding.level, finding.start)
        # Measured from the threshold, so that a kind of channel with more members counts less.
        excess = np.abs(signed) - windows.thresholds
        moved = excess[: width * PER_COLUMN].reshape(width, PER_COLUMN).max(axis=1)
        bar = -2 * math.log(max(self.false_alarm_every / BLOCK / 10, 1))
        paired = excess[width * PER_COLUMN :]
        for pair in np.flatnonzero(paired > bar / 2):
            columns = self.scoring.pairs[:, pair]
            if moved[columns].max() < min(paired[pair], bar / 2):
                moved[columns] = paired[pair]
        order = np.argsort(-moved, kind="stable")
        blamed = order[: max(np.count_nonzero(moved > bar), 1)].tolist()
        rising = bool(signed[blamed[0] * PER_COLUMN + LEVEL] >= 0)
        return Alarm(position, self.age - finding.start * BLOCK - 1, rising, tuple(blamed))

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
    recent: np.ndarray,
    age: int,
    rows: np.ndarray,
    signals: np.ndarray,
) -> tuple[int, Finding]:
    """How many rows were taken, and the last block's finding, which stops it if it is strong.

    Without `signals`, the rows are the ones just calibrated on, and are only added up.
    """
    own, finding = int(len(signals) == 0), Finding(0.0, 0, 0)
    scratch = np.empty(len(windows.totals))
    for row in range(len(rows)):
        slot = age % _KEPT
        for column in range(rows.shape[1]):
            recent[slot, column] = rows[row, column]
        age += 1
        if age % BLOCK or (age <= _CALIBRATIONS[0] and not own):
            continue
        blocks = age // BLOCK
        score_block(scoring, recent[slot + 1 - BLOCK : slot + 1], own, windows.totals)
        if not own:
            finding = strongest(windows, blocks, scratch)
            if finding.strength > 1:
                return row + 1, finding
            if finding.strength > _WARNING_STRENGTH:
                signals[row] = WARNING
            track_swings(windows, blocks)
        mark(windows, blocks)
    return len(rows), finding
