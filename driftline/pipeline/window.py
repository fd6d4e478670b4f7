"""Labelled rows: the training window, and the last few of each class."""

import numpy as np

from driftline.core.limits import MAX_WINDOW
from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.pipeline.row_store import HISTORY, RowStore


class Window(RowStore):
    """Labelled rows, in the order in which their labels arrived."""

    def __init__(self, blank: Rows, span: Span, least: int) -> None:
        super().__init__(blank)
        self._span, self._least = span, least

    def reach(self) -> int:
        """How many of the newest labels are sure to be stored."""
        length, timed = self._span
        return max(HISTORY, self._least, 0 if timed else int(length))

    def inside(self) -> np.ndarray:
        """A mask of the stored rows that lie within the policy's span."""
        length, timed = self._span
        age = np.arange(self.count)[::-1]
        if not timed:
            return age < length
        time = self.rows.time[: self.count]
        newest = np.fmax.reduce(time, initial=-np.inf)
        return (time > newest - length) & (age < MAX_WINDOW)

    def _needed(self, recent: int) -> np.ndarray:
        # No gaps, so that a row's place says how many labels came after it.
        is_recent = np.arange(self.count) >= self.count - max(recent, self._least)
        return is_recent | np.logical_or.accumulate(self.inside())


class ClassBuffer(RowStore):
    """The last few rows of each class, however long ago they came."""

    def __init__(self, blank: Rows, per_class: int) -> None:
        super().__init__(blank)
        self._per_class = per_class

    def held(self) -> Rows:
        return self.all().take(self._needed(0))

    def is_full(self) -> bool:
        """Two full classes are enough, so that a third, very rare one cannot block training."""
        counts = np.bincount(self.rows.y[: self.count].astype(np.int64))
        return int(np.count_nonzero(counts >= self._per_class)) >= 2

    def _needed(self, recent: int) -> np.ndarray:
        y = self.rows.y[: self.count]
        needed = np.zeros(self.count, bool)
        for code in np.unique(y):
            needed[np.flatnonzero(y == code)[-self._per_class :]] = True
        return needed
