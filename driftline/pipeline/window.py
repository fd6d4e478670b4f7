"""Where rows are kept: waiting for their labels, and then in the training window."""

from typing import ClassVar

import numpy as np

from driftline.core.limits import MAX_WINDOW
from driftline.core.rows import Layout, Rows
from driftline.core.spans import Span
from driftline.core.state import State, Stateful, require, require_within

HISTORY = 4_096  # recent rows, and recent labels, that are always at hand
WAITING, EXPIRED, CLAIMED = -1, -2, -3  # `labelled_at` before a label is learned


class RowStore(Stateful):
    """Rows in order of arrival. Those no longer needed are dropped when room runs out."""

    saved: ClassVar[tuple[str, ...]] = ("rows",)
    resizable = ("rows",)

    def __init__(self, blank: Rows) -> None:
        self.layout = Layout()
        self.rows = blank  # past `count` is spare room
        self.count = 0

    def last(self, count: int) -> Rows:
        return self.rows.take(slice(max(self.count - count, 0), self.count))

    def append(self, rows: Rows) -> None:
        self.reserve(rows.size, 0)
        for field, new in zip(self.rows, rows, strict=True):
            field[self.count : self.count + rows.size] = new
        self.count += rows.size

    def reserve(self, room: int, unobserved: int) -> None:
        if self.count + room <= len(self.rows.number):
            return
        keep = np.flatnonzero(self._needed(HISTORY + unobserved))
        self.count, wanted = len(keep), len(keep) + room
        capacity = self.rows.size if 3 * wanted <= 2 * self.rows.size else 2 * wanted
        memo = self._moved_memo(keep, capacity, self.layout.outputs)
        self.rows = self.rows._replace(member_predictions=memo)
        for name in Rows._fields:  # one at a time, so that the rows are never in memory twice
            old = getattr(self.rows, name)
            if old is memo:
                continue
            if len(old) == capacity:
                old[: self.count] = old[keep]
                continue
            field = np.empty((capacity, *old.shape[1:]), old.dtype)
            np.take(old, keep, axis=0, out=field[: self.count], mode="clip")  # clip: no buffer
            self.rows = self.rows._replace(**{name: field})

    def grow(self, layout: Layout) -> None:
        memo = self._moved_memo(np.arange(self.count), self.count, layout.outputs)
        self.rows = widened(self.last(self.count)._replace(member_predictions=memo), layout)
        self.layout = layout

    def state(self) -> State:
        needed = self._needed(HISTORY)
        rows = self.last(self.count)
        memo = rows.member_predictions[rows.labelled_at == WAITING]
        rows = rows._replace(member_predictions=rows.member_predictions[:, :0])
        rows = rows if needed.all() else rows.take(needed)
        return {**super().state(), "rows": rows._replace(member_predictions=memo)._asdict()}

    def restore(self, state: State) -> None:
        shapes = [field.shape[1:] for field in self.rows]
        super().restore(state)
        rows, classes = self.rows, self.layout.classes
        self.count, waits = rows.size, rows.labelled_at == WAITING
        require(
            len(rows.member_predictions) == np.count_nonzero(waits), "a waiting row has no memo"
        )
        if not waits.all():
            self.rows = rows._replace(
                member_predictions=np.empty(
                    (rows.size, *rows.member_predictions.shape[1:]), np.float32
                )
            )
            self.rows.member_predictions[waits], rows = rows.member_predictions, self.rows
        for field, shape in zip(rows, shapes, strict=True):
            require(field.shape == (rows.size, *shape), "stored rows have the wrong shape")
        codes = rows.x[:, self.layout.categorical]
        require(not np.any((codes < 0) | np.isinf(codes)), "a category code is out of range")
        for field in (rows.y, rows.chosen, rows.last_label) if classes else ():
            require_within(field[~np.isnan(field)], 0, classes, "a stored class")

    def _moved_memo(self, keep: np.ndarray, capacity: int, outputs: int) -> np.ndarray:
        """Memos are large, and only those of waiting rows are read again, so only those move."""
        old = self.rows.member_predictions
        same = (capacity, outputs) == (len(old), old.shape[2])
        memo = old if same else np.empty((capacity, old.shape[1], outputs), old.dtype)
        waiting = np.flatnonzero(self.rows.labelled_at[keep] == WAITING)
        memo[waiting] = _padded(old[keep[waiting]], outputs)
        return memo

    def _needed(self, recent: int) -> np.ndarray:
        return np.arange(self.count) >= self.count - recent


class Pending(RowStore):
    """Rows that wait for a label, and the most recent ones served."""

    saved = ("rows", "expired")

    def __init__(self, blank: Rows) -> None:
        super().__init__(blank)
        self.expired = 0

    def expire(self, count: int) -> None:
        """Give up on the oldest rows that wait."""
        status = self.rows.labelled_at[: self.count]
        status[np.flatnonzero(status == WAITING)[:count]] = EXPIRED
        self.expired += count

    def check(self) -> None:
        require(np.all(np.diff(self.rows.number) > 0), "the pending rows are out of order")

    def _needed(self, recent: int) -> np.ndarray:
        return super()._needed(recent) | (self.rows.labelled_at[: self.count] == WAITING)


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

    def check(self) -> None:
        require(np.isfinite(self.rows.y).all(), "a label is missing from the window")

    def _needed(self, recent: int) -> np.ndarray:
        # No gaps, so that a row's place says how many labels came after it.
        return super()._needed(max(recent, self._least)) | np.logical_or.accumulate(self.inside())


class ClassBuffer(RowStore):
    """The last few rows of each class, however long ago they came."""

    def __init__(self, blank: Rows, per_class: int) -> None:
        super().__init__(blank)
        self._per_class = per_class

    def held(self) -> Rows:
        return self.last(self.count).take(self._needed(0))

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


def widened(rows: Rows, layout: Layout) -> Rows:
    """The same rows under a layout that has grown."""
    return rows._replace(
        x=_padded(rows.x, layout.width),
        answer=widened_answers(rows.answer, layout.outputs),
        member_predictions=_padded(rows.member_predictions, layout.outputs),
    )


def widened_answers(answer: np.ndarray, outputs: int) -> np.ndarray:
    """A class that was not yet known had probability 0."""
    wide = _padded(answer, outputs)
    wide[:, answer.shape[1] :] = np.where(np.isnan(answer[:, :1]), np.nan, 0)
    return wide


def _padded(array: np.ndarray, width: int) -> np.ndarray:
    if array.shape[-1] == width:
        return array
    wide = np.full((*array.shape[:-1], width), np.nan, array.dtype)
    wide[..., : array.shape[-1]] = array
    return wide
