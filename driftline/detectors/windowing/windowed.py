"""Detectors that test the older rows of a window against the newer ones."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from driftline.core.settings import Count
from driftline.core.state import require
from driftline.detectors.arrays import is_named
from driftline.detectors.base import DRIFT, Alarm
from driftline.detectors.windowing.buffered import Buffer, Buffered
from driftline.detectors.windowing.location import change_point

WindowSize = Annotated[int, Meta(ge=6, le=100_000)]
RELEARN = -1  # a decision: empty the window without an alarm

_CELLS_AT_ONCE = 1 << 15  # chosen by hand, so that a block of windows fits the processor's cache


class WindowShape(NamedTuple):
    size: int
    step: int  # rows between tests
    reference: int  # rows that an anchored window keeps fixed
    training: int = 0  # rows before those, which every window keeps fixed


class TestResult(NamedTuple):
    """Of one test, or as arrays of several."""

    decision: Any  # true for a drift, or RELEARN
    statistic: Any
    p_value: Any = np.nan


class Windowed(Buffered):
    """After a drift only the rows since its onset stay, so that one change gives one alarm."""

    saved = (*Buffered.saved, "due", "tests")
    reading_names = ("statistic", "p_value")
    tests_every_row: ClassVar[bool] = False  # by default; otherwise four times in a window

    window_type: Literal["sliding", "anchored"] = "sliding"
    monitoring_step: Count | None = None  # rows between tests; each detector has its default
    after_drift: Literal["since_onset", "recent_half"] = "since_onset"
    data: Any = None  # rows that fill the first window, untested

    def shape(self) -> WindowShape:
        """With the default step. Unless it is overridden, two halves of `window_size`."""
        size = self.settings()["window_size"]
        return WindowShape(size, 1 if self.tests_every_row else size // 4, size // 2)

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        """Test [windows, size, columns], at least as far as the first drift.

        `test_numbers` counts the tests before each, from which to seed any sampling.
        """
        raise NotImplementedError

    def change_point(self, window: np.ndarray) -> int:
        return change_point(window, self.categorical)

    def explain(self, window: np.ndarray, split: int) -> Alarm:
        """The alarm's direction and columns."""
        return Alarm(0, rising=bool(window[split:].mean() >= window[:split].mean()))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data is not None:
            self._prefill()

    def reset(self) -> None:
        super().reset()
        size, step, reference, training = self.shape()
        self._step = self.monitoring_step or step
        self._fixed = training + reference * (self.window_type == "anchored")
        self._size, self._training = size, training
        self.due, self.tests = size, 0  # rows until the next test, and tests so far

    def _prefill(self) -> None:
        self.due = 1 << 62
        self.update_many(self.data)
        self.due = max(self._size - len(self.rows), 1)
        # As plain lists, which can be saved with the other settings.
        has_names = self.watches == "features" and is_named(self.data)
        rows = self.read(self.data)
        columns = zip(self.layout.names, rows.T.tolist(), strict=False)
        self.data = dict(columns) if has_names else rows.tolist()

    def scan_buffer(self, buffer: Buffer, signals: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
        total, alarms = len(buffer.rows), []
        start, end = 0, len(self.rows) + self.due  # the next window lies within [start, end)
        block = max(_CELLS_AT_ONCE // (self._size * max(buffer.rows.shape[1], 1)), 1) * self._step
        while end <= total:
            ends = np.arange(end, min(end + block, total + 1), self._step)
            index = self._index(start, ends)
            windows = buffer.rows.take(index, axis=0)
            found = self.test_many(windows, self.tests + np.arange(len(ends)))
            test = int(hits[0]) if len(hits := np.flatnonzero(found.decision)) else len(ends) - 1
            end, self.tests = int(ends[test]), self.tests + test + 1
            if buffer.positions[end - 1] == len(signals) - 1:
                self.measured = [part[test] for part in np.broadcast_arrays(*found)[1:]]
            if found.decision[test] == RELEARN:
                start, end = end, end + self._size
            elif found.decision[test]:
                alarm, start = self._alarm(buffer, index[test])
                alarms.append(alarm)
                signals[alarm.position] = DRIFT
                end = start + self._size
            else:
                end += self._step
        self.due = end - total
        if total - start > self._size:
            return alarms, self._index(start, np.array([total]))[0]
        return alarms, np.arange(start, total)

    def _index(self, start: int, ends: np.ndarray) -> np.ndarray:
        index = ends[:, None] + np.arange(-self._size, 0)
        index[:, : self._fixed] = np.arange(start, start + self._fixed)
        return index

    def _alarm(self, buffer: Buffer, index: np.ndarray) -> tuple[Alarm, int]:
        """The alarm for a window, and the first row to keep."""
        window, last = buffer.rows[index[self._training :]], int(index[-1])
        split = self.change_point(window)
        onset = int(index[max(self._training + split, self._fixed)])
        alarm = self.explain(window, split)
        alarm = alarm._replace(position=int(buffer.positions[last]), age=buffer.age(onset, last))
        if self.after_drift == "recent_half":
            reference = self.shape().reference
            return alarm, last + 1 - min(reference, len(window) - reference)
        return alarm, onset

    def check(self) -> None:
        super().check()
        is_due = self.due >= max(self._size - len(self.rows), 1)
        require(is_due and len(self.rows) <= self._size, f"{self.name}'s window is out of step")


def halves(windows: np.ndarray, axis: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The reference and the recent rows. An odd window's middle row is in neither."""
    size = windows.shape[axis]
    reference, _, recent = np.split(windows, [size // 2, size - size // 2], axis)
    return reference, recent
