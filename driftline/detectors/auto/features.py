"""A change in any column, or in how two move together, within one budget of false alarms."""

from typing import Any

import numpy as np

from driftline.core.rows import CLOCK, Layout
from driftline.core.state import require
from driftline.detectors.auto.calibrated import Calibrated
from driftline.detectors.auto.hindsight import change_strengths
from driftline.detectors.auto.watch import Watch
from driftline.detectors.base import STABLE, Alarm
from driftline.detectors.history import table

_FLOAT = np.dtype(np.float64)


class AutoFeatures(Calibrated):
    """Takes rows, or one series. It needs no labels and no reference data."""

    name = "auto_features"
    watches = "features"
    saved = ("watch", "cycles")

    def reset(self) -> None:
        super().reset()
        self.watch = Watch(self.false_alarm_every)

    def grow(self, layout: Layout) -> None:
        if layout.width > self.watch.width:
            super().grow(layout)
            clocks = np.array(layout.kinds) == CLOCK
            self.watch.grow(layout.categorical)
            self.watch.mute(clocks)
            self.cycles.grow(layout.categorical, ignored=clocks)

    def update(self, value: Any) -> int:
        """Most rows only wait for their block to fill, so they skip the checks of a batch."""
        watch, kind = self.watch, type(value)
        if kind is np.ndarray:
            is_plain = value.dtype is _FLOAT and value.shape == (watch.width,)
        elif kind is list:
            is_plain = len(value) == watch.width and set(map(type, value)) <= {float}
        else:
            is_plain = watch.width == 1 and isinstance(value, float)
        if not (is_plain and watch.width and self.cycles.is_idle):
            return super().update(value)
        if not watch.hold(value):
            return self.update_plain(value)
        self.cycles.count += 1
        self.alarms = []
        return STABLE

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        return super().scan(table(values, self), times, signals)

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        alarm = self.watch.feed(rows, signals) if self.watch.width else None
        if alarm:
            self.watch.restart()
        return alarm

    def leave_cyclic(self) -> None:
        self.watch.mute(self.cycles.periods > 0)

    def row_scores(self, rows: Any) -> np.ndarray:
        """For a table by itself: minus the strength of a change at each row, 0 at most rows.

        Below -1 it would raise an alarm. A chunk's score is the least of its rows'.
        """
        scorer = self.fresh()
        scorer.grow(self.layout)
        values = table(scorer.read(rows), scorer)
        return -change_strengths(scorer.watch, values)

    def readings(self) -> dict[str, float]:
        return {"strength": self.watch.strength}

    def check(self) -> None:
        widths = {self.layout.width, self.watch.width, len(self.cycles.periods)}
        require(len(widths) == 1, "the detector's parts have different columns")
