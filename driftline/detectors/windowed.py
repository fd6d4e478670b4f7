"""Detectors that test the older rows of a window against the newer ones."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from driftline.core.errors import DataError
from driftline.core.settings import Count
from driftline.core.state import require
from driftline.detectors.base import DRIFT, Alarm
from driftline.detectors.history import ManyFeatures, Remembering, Run
from driftline.detectors.inputs import named_columns
from driftline.detectors.location import change_point, changed_columns

WindowSize = Annotated[int, Meta(ge=6, le=100_000)]
RELEARN = -1  # a verdict: empty the window without an alarm

_CELLS_AT_ONCE = 1 << 15  # windows are tested in blocks that fit the processor's cache


class Shape(NamedTuple):
    size: int
    step: int  # rows between tests
    reference: int  # rows that an anchored window holds still
    training: int = 0  # rows before those, which every window holds still


class Finding(NamedTuple):
    """Of one test, or as arrays of several."""

    verdict: Any  # true for a drift, or RELEARN
    statistic: Any
    p_value: Any = np.nan


class Windowed(Remembering):
    """After a drift only the rows since its onset stay, so that one change gives one alarm."""

    saved = (*Remembering.saved, "due", "tests")

    window_type: Literal["sliding", "anchored"] = "sliding"
    monitoring_step: Count | None = None  # rows between tests; each detector has its default
    after_drift: Literal["since_onset", "recent_half"] = "since_onset"
    data: Any = None  # rows that fill the first window, untested

    def shape(self) -> Shape:
        """With the default step."""
        raise NotImplementedError

    def test_many(self, windows: np.ndarray, clocks: np.ndarray) -> Finding:
        """Test [windows, size, columns], at least as far as the first drift.

        A clock is the number of tests so far, from which to seed any sampling.
        """
        raise NotImplementedError

    def change_point(self, window: np.ndarray) -> int:
        return change_point(window, self.categorical)

    def explain(self, window: np.ndarray, split: int) -> Alarm:
        """The alarm's direction and columns."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data is not None:
            self._prefill()

    def reset(self) -> None:
        super().reset()
        size, step, reference, training = self.shape()
        self._step = self.monitoring_step or step
        self._still = training + reference * (self.window_type == "anchored")
        self._size, self._training = size, training
        self.due, self.tests = size, 0  # rows until the next test, and tests so far
        self._finding: Finding | None = None  # of a test at the last row

    def _prefill(self) -> None:
        self.due = 1 << 62
        self.update_many(self.data)
        self.due = max(self._size - len(self.rows), 1)
        # As plain lists, which can be saved with the other settings.
        is_named = self.watches == "features" and named_columns(self.data) is not None
        rows = self.read(self.data)
        columns = zip(self.layout.names, rows.T.tolist(), strict=False)
        self.data = dict(columns) if is_named else rows.tolist()

    def watch(self, run: Run, signals: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
        total, alarms = len(run.rows), []
        start, end = 0, len(self.rows) + self.due  # the next window lies within [start, end)
        block = max(_CELLS_AT_ONCE // (self._size * max(run.rows.shape[1], 1)), 1) * self._step
        self._finding = None
        while end <= total:
            ends = np.arange(end, min(end + block, total + 1), self._step)
            index = self._index(start, ends)
            windows = run.rows.take(index, axis=0)
            found = self.test_many(windows, self.tests + np.arange(len(ends)))
            test = int(hits[0]) if len(hits := np.flatnonzero(found.verdict)) else len(ends) - 1
            end, self.tests = int(ends[test]), self.tests + test + 1
            if run.places[end - 1] == len(signals) - 1:
                self._finding = Finding(*(part[test] for part in np.broadcast_arrays(*found)))
            if found.verdict[test] == RELEARN:
                start, end = end, end + self._size
            elif found.verdict[test]:
                alarm, start = self._alarm(run, index[test])
                alarms.append(alarm)
                signals[alarm.position] = DRIFT
                end = start + self._size
            else:
                end += self._step
        self.due = end - total
        is_full = total - start > self._size
        return alarms, self._index(start, np.array([total]))[0] if is_full else np.arange(
            start, total
        )

    def _index(self, start: int, ends: np.ndarray) -> np.ndarray:
        index = ends[:, None] + np.arange(-self._size, 0)
        index[:, : self._still] = np.arange(start, start + self._still)
        return index

    def _alarm(self, run: Run, index: np.ndarray) -> tuple[Alarm, int]:
        """The alarm for a window, and the first row to keep."""
        window, last = run.rows[index[self._training :]], int(index[-1])
        split = self.change_point(window)
        onset = int(index[max(self._training + split, self._still)])
        alarm = self.explain(window, split)
        alarm = alarm._replace(position=int(run.places[last]), age=run.age(onset, last))
        if self.after_drift == "recent_half":
            reference = self.shape().reference
            return alarm, last + 1 - min(reference, len(window) - reference)
        return alarm, onset

    def readings(self) -> dict[str, float]:
        _, statistic, p_value = self._finding or Finding(False, np.nan)
        return {"statistic": statistic, "p_value": p_value}

    def check(self) -> None:
        super().check()
        is_due = self.due >= max(self._size - len(self.rows), 1)
        require(is_due and len(self.rows) <= self._size, f"{self.name}'s window is out of step")


class SeriesWindow(Windowed):
    def explain(self, window: np.ndarray, split: int) -> Alarm:
        return Alarm(0, rising=bool(window[split:].mean() >= window[:split].mean()))


class FeatureWindow(ManyFeatures, Windowed):
    saved = Windowed.saved
    most_rows: ClassVar[int] = 100_000  # that `score` takes

    def test(self, window: np.ndarray) -> Finding:
        """Test one window of raw rows."""
        raise NotImplementedError

    def test_many(self, windows: np.ndarray, clocks: np.ndarray) -> Finding:
        findings = []
        for window in windows:
            findings.append(self.test(window))
            if findings[-1].verdict:
                break
        return Finding(*np.array(findings, float).T)

    def chunk_score(self, rows: np.ndarray) -> float:
        """What `score` returns for selected rows."""
        return float(self.test(rows).p_value)

    def score(self, rows: Any) -> float:
        """Test one chunk by itself, leaving the window alone. Low scores mean drift."""
        return self.chunk_score(self.chunk(rows))

    def chunk(self, rows: Any) -> np.ndarray:
        """The watched columns of rows that are judged outside the stream."""
        chunk = self.select(self.read(rows))
        if not 12 <= len(chunk) <= self.most_rows:
            raise DataError(
                f"{self.name} scores from 12 to {self.most_rows:,} rows, not {len(chunk):,}"
            )
        return chunk

    def explain(self, window: np.ndarray, split: int) -> Alarm:
        return Alarm(0, columns=changed_columns(window, self.categorical, split))


def halves(windows: np.ndarray, axis: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The reference and the recent rows. An odd window's middle row is in neither."""
    size = windows.shape[axis]
    reference, _, recent = np.split(windows, [size // 2, size - size // 2], axis)
    return reference, recent
