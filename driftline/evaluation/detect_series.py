"""Runs a detector of one series on a table: a copy of it for each numeric column."""

from collections import defaultdict
from typing import Any

import numpy as np

from driftline.core.errors import DataError
from driftline.core.rows import NUMERIC
from driftline.detectors import DRIFT, Alarm, Detector
from driftline.detectors.base import Times

# Chosen by hand.
_REFERENCE = 100  # a column's first values, which set its scale
_USUAL = (0.1, 0.9)  # quantiles; to an error detector, a value outside them is an error


class _ScaledColumn:
    """Puts a column on the scale that the classic detectors' defaults assume."""

    def __init__(self, detector: Detector, is_raw: bool) -> None:
        self.detector = detector
        self._is_raw = is_raw or detector.name in ("auto_errors", "inactive", "passive")
        self._first = np.empty(0)

    def series(self, values: np.ndarray) -> np.ndarray:
        if self._is_raw:
            return values
        taken = np.flatnonzero(~np.isnan(values))[: _REFERENCE - len(self._first)]
        self._first = first = np.append(self._first, values[taken])
        if len(first) < _REFERENCE:
            return np.full(len(values), np.nan)
        is_rate = first.min() >= 0 and first.max() <= 1
        if self.detector.watches != "errors":
            series = (values - first.mean()) / (1 if is_rate else first.std() or 1)
        elif is_rate:
            series = np.clip(values, 0, 1)
        else:
            low, high = np.quantile(first, _USUAL)
            series = np.where(np.isnan(values), np.nan, (values < low) | (values > high))
        series[taken] = np.nan
        return series


class EachColumn(Detector):
    name, watches = "each_column", "features"

    member: Any
    is_raw: bool = False  # the values go in as they are

    def reset(self) -> None:
        super().reset()
        self._columns: dict[int, _ScaledColumn] = {}

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        numeric = [place for place, kind in enumerate(self.layout.kinds) if kind == NUMERIC]
        if not numeric and self.is_raw:
            raise DataError(f"{self.member.name} takes numbers, not {self.layout.names[0]!r}")
        found: dict[int, list[tuple[Alarm, int]]] = defaultdict(list)
        for place in numeric:
            if place not in self._columns:
                self._columns[place] = _ScaledColumn(self._member(len(numeric)), self.is_raw)
            column = self._columns[place]
            column.detector.update_many(column.series(values[:, place]), times)
            for alarm in column.detector.alarms:
                found[alarm.position].append((alarm, place))
        signals[list(found)] = DRIFT
        return [
            found[position][0][0]._replace(columns=tuple(place for _, place in found[position]))
            for position in sorted(found)
        ]

    def _member(self, columns: int) -> Detector:
        settings = self.member.settings()
        if "false_alarm_every" in settings:  # the budget is for the whole table
            settings["false_alarm_every"] *= columns
        return type(self.member)(**settings)
