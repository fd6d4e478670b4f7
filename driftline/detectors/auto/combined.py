"""The default detector: errors and features, within one budget of false alarms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftline.core.settings import Count
from driftline.detectors.auto.errors import AutoErrors
from driftline.detectors.auto.features import AutoFeatures
from driftline.detectors.base import STABLE, Alarm, Detector


class Auto(Detector):
    """The loop feeds `errors` and `features`, which have half of the budget each.

    Used alone it gets one input, which has the whole budget. A series of 0s and 1s is watched
    for a rise or a fall in its rate; rows, and any other series, are watched as features.
    """

    name = "auto"
    watches = "features"
    saved = ("errors", "features", "lone_rate", "lone_rows", "binary")

    false_alarm_every: Count = 100_000

    def reset(self) -> None:
        super().reset()
        self.errors = AutoErrors(false_alarm_every=2 * self.false_alarm_every)
        self.features = AutoFeatures(false_alarm_every=2 * self.false_alarm_every)
        self.lone_rate = AutoErrors(false_alarm_every=self.false_alarm_every)
        self.lone_rate.reports_falls = True
        self.lone_rows = AutoFeatures(false_alarm_every=self.false_alarm_every)
        self.binary = True  # so far, a series of nothing but 0s and 1s

    def watchers(self) -> tuple[Detector, ...]:
        return self.features, self.errors

    def update(self, value: Any) -> int:
        lone = self.lone_rows
        if self.binary or isinstance(value, Mapping):
            return super().update(value)
        signal = lone.update(value)
        self.alarms, self.drifted = lone.alarms, self.drifted or bool(lone.alarms)
        return signal

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        self.lone_rows.grow(self.layout)
        # Fed throughout, so that it knows the past when a value other than 0 or 1 comes.
        alarms = self.lone_rows.scan(values, times, signals)
        if not self.binary:
            return alarms
        flips = _leading_flips(values)
        self.binary = flips == len(values)
        signals[:flips] = STABLE
        head = slice(flips)
        early = self.lone_rate.scan(values[head], None if times is None else times[head], signals)
        early = [alarm._replace(columns=(0,)) for alarm in early]
        return early + [alarm for alarm in alarms if alarm.position >= flips]

    def readings(self) -> dict[str, float]:
        return (self.lone_rate if self.binary else self.lone_rows).readings()


def _leading_flips(rows: np.ndarray) -> int:
    if rows.size != len(rows):
        return 0
    other = np.flatnonzero((rows != 0) & (rows != 1) & ~np.isnan(rows))
    return int(other[0]) if len(other) else len(rows)
