"""Rows in arrays that grow, from which those no longer needed are dropped."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from driftline.core.arrays import enlarged, padded
from driftline.core.rows import Layout, Rows
from driftline.core.state import require, require_within
from driftline.state import schema

HISTORY = 4_096  # recent rows, and recent labels, that are always at hand
SLACK, LARGE = 1.3, 50_000  # room in a large store, over the rows that it needs
WAITING, EXPIRED, CLAIMED = -1, -2, -3  # `labelled_at` before a label is learned

_SAVED_AS = {
    "x": "features",
    "time": "time",
    "number": "number",
    "answer": "answer",
    "member_predictions": "member_predictions",
    "history_features": "history_features",
    "chosen": "prediction",
    "version": "model_version",
    "last_label": "last_label",
    "y": "label",
    "labelled_at": "labelled_at",
    "entity_features": "entity_features",
    "words": "words",
    "model_scores": "model_scores",
}


class RowStore:
    """Rows in order of arrival. Only rows that wait for a label have member predictions."""

    def __init__(self, blank: Rows) -> None:
        self.layout = Layout()
        self.rows = blank  # past `count` is spare room
        self.count = 0

    def last(self, count: int) -> Rows:
        return self.rows.take(slice(max(self.count - count, 0), self.count))

    def all(self) -> Rows:
        return self.last(self.count)

    def blank(self, size: int) -> Rows:
        """New rows in the shape of these."""
        return Rows(
            *(
                np.full((size, *f.shape[1:]), np.nan if f.dtype.kind == "f" else 0, f.dtype)
                for f in self.rows
            )
        )

    def append(self, rows: Rows) -> None:
        self.reserve(rows.size, 0)
        for field, new in zip(self.rows, rows, strict=True):
            field[self.count : self.count + rows.size] = new
        self.count += rows.size

    def commit(self, added: int) -> None:
        """Take in the rows that a kernel has written into the room reserved."""
        self.count += added

    def reserve(self, room: int, unobserved: int) -> None:
        if self.count + room <= len(self.rows.number):
            return
        keep = np.flatnonzero(self._needed(HISTORY + unobserved))
        wanted = len(keep) + room
        spare = min(wanted, max(int((SLACK - 1) * wanted), LARGE))
        is_fit = wanted + spare // 2 <= self.rows.size <= wanted + 2 * spare + LARGE
        capacity = self.rows.size if is_fit else wanted + spare
        moved = self._moved_predictions(keep, capacity, self.layout.outputs)
        self.rows, self.count = self.rows._replace(member_predictions=moved), len(keep)
        for name in Rows._fields:  # one at a time, so that the rows are never in memory twice
            old = getattr(self.rows, name)
            if old is moved:
                continue
            if len(old) == capacity:
                for start in range(0, self.count, LARGE):  # in pieces, as each is copied first
                    part = keep[start : start + LARGE]
                    old[start : start + len(part)] = old[part]
                continue
            field = np.empty((capacity, *old.shape[1:]), old.dtype)
            np.take(old, keep, axis=0, out=field[: self.count], mode="clip")  # clip: no buffer
            self.rows = self.rows._replace(**{name: field})

    def grow(self, layout: Layout) -> None:
        moved = self._moved_predictions(np.arange(self.count), self.count, layout.outputs)
        self.rows = widened(self.all()._replace(member_predictions=moved), layout)
        self.layout = layout

    def rewrite(self, change: Callable[[Rows], Rows], layout: Layout) -> None:
        """Keep the same rows with other columns, or with another model's features."""
        self.rows, self.layout = change(self.all()), layout

    def save(self) -> schema.Rows:
        needed, rows = self._needed(HISTORY), self.all()
        predictions = rows.member_predictions[rows.labelled_at == WAITING]
        rows = rows._replace(member_predictions=rows.member_predictions[:, :0])
        rows = rows if needed.all() else rows.take(needed)
        return saved_rows(rows._replace(member_predictions=predictions))

    def load(self, saved: schema.Rows) -> bool:
        """Call `grow` first. Returns whether the rows came with what the present model needs."""
        blank, rows, classes = self.rows, loaded_rows(saved), self.layout.classes
        require(rows.number.ndim == 1, "stored rows have the wrong shape")
        waits, is_complete = rows.labelled_at == WAITING, True
        for name, field, model in zip(Rows._fields, rows, blank, strict=True):
            size = np.count_nonzero(waits) if name == "member_predictions" else rows.size
            if (field.dtype, field.shape) != (model.dtype, (size, *model.shape[1:])):
                is_models = name in ("member_predictions", "history_features", "model_scores")
                require(is_models, "stored rows have the wrong shape")
                field, is_complete = np.full((size, *model.shape[1:]), np.nan, model.dtype), False
                rows = rows._replace(**{name: field})
        if not waits.all():
            predictions = np.empty((rows.size, *blank.member_predictions.shape[1:]), np.float32)
            predictions[waits] = rows.member_predictions
            rows = rows._replace(member_predictions=predictions)
        codes = rows.x[:, self.layout.categorical]
        counts = np.array(list(map(len, self.layout.values)))[self.layout.categorical]
        require(not np.any((codes < 0) | (codes >= counts)), "a category code is out of range")
        for field in (rows.y, rows.chosen, rows.last_label) if classes else ():
            require_within(field[~np.isnan(field)], 0, classes, "a stored class")
        self.rows, self.count = rows, rows.size
        return is_complete

    def _moved_predictions(self, keep: np.ndarray, capacity: int, outputs: int) -> np.ndarray:
        """They are large, and only those of waiting rows are read again, so only those move."""
        old = self.rows.member_predictions
        same = (capacity, outputs) == (len(old), old.shape[2])
        moved = old if same else np.empty((capacity, old.shape[1], outputs), old.dtype)
        waiting = np.flatnonzero(self.rows.labelled_at[keep] == WAITING)
        moved[waiting] = padded(old[keep[waiting]], outputs)
        return moved

    def _needed(self, recent: int) -> np.ndarray:
        """A mask of the rows to keep, of which the last `recent` are being read."""
        return np.ones(self.count, bool)


def saved_rows(rows: Rows) -> schema.Rows:
    return cast(schema.Rows, {key: getattr(rows, name) for name, key in _SAVED_AS.items()})


def loaded_rows(saved: Any) -> Rows:
    return Rows(
        **{n: np.require(saved[key], requirements=["C", "W"]) for n, key in _SAVED_AS.items()}
    )


def widened(rows: Rows, layout: Layout) -> Rows:
    """The same rows under a layout that has grown."""
    return rows._replace(
        x=padded(rows.x, layout.width),
        answer=widened_answers(rows.answer, layout.outputs),
        member_predictions=padded(rows.member_predictions, layout.outputs),
        entity_features=padded(rows.entity_features, len(layout.plan.names)),
        words=enlarged(rows.words, (rows.size, layout.word_width)),
    )


def widened_answers(answer: np.ndarray, outputs: int) -> np.ndarray:
    """A class that was not yet known had probability 0."""
    if answer.shape[1] >= outputs:
        return answer
    wide = padded(answer, outputs)
    wide[:, answer.shape[1] :] = np.where(np.isnan(answer[:, :1]), np.nan, 0)
    return wide
