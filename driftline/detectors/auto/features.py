"""A change in any column, or in how two move together, within one budget of false alarms."""

from typing import Any

import numpy as np

from driftline.core.rows import CLOCK, Layout
from driftline.core.state import require
from driftline.detectors.auto.calibrated import Calibrated
from driftline.detectors.auto.scanner import BlockScanner
from driftline.detectors.auto.segmentation import change_strengths
from driftline.detectors.base import STABLE, Alarm, Times

_FLOAT = np.dtype(np.float64)


class AutoFeatures(Calibrated):
    """Takes rows, or one series. It needs no labels and no reference data."""

    name, watches = "auto_features", "features"
    saved = ("scanner", "cycles")

    def reset(self) -> None:
        super().reset()
        self.scanner = BlockScanner(self.false_alarm_every)

    def grow(self, layout: Layout) -> None:
        if layout.width > self.scanner.width:
            super().grow(layout)
            clocks = np.array(layout.kinds) == CLOCK
            self.scanner.grow(layout.categorical)
            self.scanner.exclude(clocks)
            self.cycles.grow(layout.categorical, ignored=clocks)

    def update(self, value: Any) -> int:
        """Most rows only wait for their block to fill, so they skip the checks of a batch."""
        scanner, kind = self.scanner, type(value)
        if kind is np.ndarray:
            is_plain = value.dtype is _FLOAT and value.shape == (scanner.width,)
        elif kind is list:
            is_plain = len(value) == scanner.width and set(map(type, value)) <= {float}
        else:
            is_plain = scanner.width == 1 and isinstance(value, float)
        if not (is_plain and scanner.width and self.cycles.is_idle):
            return super().update(value)
        if not scanner.hold(value):
            return self.update_plain(value)
        self.cycles.count += 1
        self.alarms = []
        return STABLE

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        return super().scan(self.as_matrix(values), times, signals)

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        alarm = self.scanner.feed(rows, signals) if self.scanner.width else None
        if alarm:
            self.scanner.restart()
        return alarm

    def exclude_cyclic(self) -> None:
        self.scanner.exclude(self.cycles.periods > 0)

    def row_scores(self, rows: Any) -> np.ndarray:
        """For a table by itself: minus the strength of a change at each row, 0 at most rows.

        Below -1 it would raise an alarm. A chunk's score is the least of its rows'.
        """
        scorer = self.fresh()
        scorer.grow(self.layout)
        values = scorer.as_matrix(scorer.read(rows))
        return -change_strengths(scorer.scanner, values)

    def readings(self) -> dict[str, float]:
        return {"strength": self.scanner.strength}

    def check(self) -> None:
        widths = {self.layout.width, self.scanner.width, len(self.cycles.periods)}
        require(len(widths) == 1, "the detector's parts have different columns")
