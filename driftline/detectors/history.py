"""Detectors that keep recent rows, and the choice of columns for those that take many."""

from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.errors import DataError, unknown
from driftline.core.rows import CATEGORICAL, CLOCK, Layout
from driftline.core.state import require
from driftline.detectors.base import Alarm, Detector


class Run(NamedTuple):
    """The kept rows, then those of the present call. Rows with no value at all are left out."""

    rows: np.ndarray
    places: np.ndarray  # of each row in the call; negative for kept rows

    def age(self, first: int, last: int) -> int:
        return int(self.places[last] - self.places[first])


class Remembering(Detector):
    saved: ClassVar[tuple[str, ...]] = ("rows", "places")
    resizable: ClassVar[tuple[str, ...]] = ("rows", "places")

    def reset(self) -> None:
        super().reset()
        self.rows = np.empty((0, 0))
        self.places = np.empty(0, np.int64)  # counted back from the next row
        self.categorical = np.zeros(1, bool)  # a mask over the watched columns

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        rows = values.reshape(len(values), -1)
        usable = np.flatnonzero(~np.isnan(rows).all(axis=1))
        if len(usable) < len(rows):
            rows = rows[usable]
        kept = widened(self.rows, rows.shape[1])
        run = Run(np.concatenate([kept, rows]), np.concatenate([self.places, usable]))
        alarms, keep = self.watch(run, signals)
        self.rows, self.places = run.rows[keep], run.places[keep] - len(values)
        return alarms

    def watch(self, run: Run, signals: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
        """Judge the rows after the kept ones. Returns the alarms and the rows to keep, by index."""
        raise NotImplementedError

    def check(self) -> None:
        require(len(self.rows) == len(self.places), f"{self.name} has the wrong number of rows")
        require(self.rows.shape[1] <= max(self.layout.width, 1), f"{self.name} has extra columns")


class ManyFeatures(Remembering):
    """Watches the `target_feat` columns, by name or number; by default all but the clock's.

    A column that has been missing throughout has no effect, so new ones may appear at any row.
    """

    watches = "features"

    target_feat: list[str | int] | str | int | None = None

    def reset(self) -> None:
        super().reset()
        self._chosen_for: Layout | None = None

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        alarms = super().scan(self.select(values), times, signals)
        return [alarm._replace(columns=self.source_columns(alarm.columns)) for alarm in alarms]

    def source_columns(self, watched: tuple[int, ...]) -> tuple[int, ...]:
        """Places among the watched columns, as places in the layout."""
        return tuple(int(self._chosen[column]) for column in watched)

    def select(self, values: np.ndarray) -> np.ndarray:
        """The watched columns of rows from `read`. Sets `categorical`, a mask over those."""
        rows = table(values, self)
        if self._chosen_for is not self.layout:
            self._chosen = chosen_columns(self.layout, self.target_feat)
            self.categorical = np.array(self.layout.kinds)[self._chosen] == CATEGORICAL
            self._chosen_for = self.layout
        return rows.take(self._chosen, axis=1)


def table(values: np.ndarray, detector: Detector) -> np.ndarray:
    """Rows as wide as the detector's layout, which the first array sets. A series is one column."""
    rows = values[:, None] if values.ndim == 1 else values
    if not detector.layout.width:
        detector.grow(Layout.numeric(rows.shape[1]))
    if rows.shape[1] != detector.layout.width:
        raise DataError(
            f"{detector.name} takes rows of {detector.layout.width} columns, not {rows.shape[1]}"
        )
    return rows


def chosen_columns(layout: Layout, wanted: list[str | int] | str | int | None) -> np.ndarray:
    if wanted is None:  # the hour of day differs between any two short windows
        return np.flatnonzero(np.array(layout.kinds) != CLOCK)
    places = []
    for column in wanted if isinstance(wanted, list) else [wanted]:
        if column not in layout.names and column not in range(layout.width):
            raise unknown("column", column, layout.names)
        places.append(layout.names.index(column) if isinstance(column, str) else column)
    return np.array(places, np.int64)


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """The rows, with the columns that came later missing."""
    if rows.shape[1] == width:
        return rows
    return np.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=np.nan)
