"""A change in any column, or in how two move together, within one budget of false alarms."""

import numpy as np

from driftline.core.errors import DataError
from driftline.core.limits import MAX_FEATURES
from driftline.core.rows import Layout
from driftline.core.settings import Count
from driftline.detectors.auto_watch import Watch
from driftline.detectors.base import DRIFT, Alarm, Detector


class AutoFeatures(Detector):
    """Takes rows, or one series. It needs no labels and no reference data."""

    name = "auto_features"
    watches = "features"
    saved = ("watch",)

    false_alarm_every: Count = 100_000

    def reset(self) -> None:
        super().reset()
        self.watch = Watch(self.false_alarm_every)

    def grow(self, layout: Layout) -> None:
        categorical = layout.categorical
        if not np.array_equal(categorical, self.watch.scoring.categorical):
            self.watch.grow(categorical)

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        alarms: list[Alarm] = []
        if not values.size:
            return alarms
        rows, done = self._as_rows(values), 0
        while alarm := self.watch.feed(rows[done:], signals[done:]):
            self.watch.restart()
            done += alarm.position + 1
            signals[done - 1] = DRIFT
            alarms.append(alarm._replace(position=done - 1))
        return alarms

    def _as_rows(self, values: np.ndarray) -> np.ndarray:
        rows = values[:, None] if values.ndim == 1 else values
        if rows.ndim != 2 or rows.shape[1] > MAX_FEATURES:
            raise DataError(
                f"{self.name} takes rows of up to {MAX_FEATURES:,} numbers, not shape {rows.shape}"
            )
        if not self.watch.width:
            self.grow(Layout.numeric(rows.shape[1]))
        if rows.shape[1] != self.watch.width:
            raise DataError(f"{self.name} expected {self.watch.width} columns, not {rows.shape[1]}")
        return rows
