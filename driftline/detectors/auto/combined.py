"""The default detector: errors and features, within one budget of false alarms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftline.core.settings import Count
from driftline.detectors.auto.errors import AutoErrors
from driftline.detectors.auto.features import AutoFeatures
from driftline.detectors.base import STABLE, Alarm, Detector, Times


class Auto(Detector):
    """The engine feeds `errors` and `features`, which have half of the budget each.

    Used alone it gets one input, which has the whole budget. A series of 0s and 1s is watched
    for a rise or a fall in its rate; rows, and any other series, are watched as features.
    """

    name, watches = "auto", "features"
    saved = ("errors", "features", "solo_errors", "solo_features", "binary")

    false_alarm_every: Count = 100_000

    def reset(self) -> None:
        super().reset()
        self.errors = AutoErrors(false_alarm_every=2 * self.false_alarm_every)
        self.features = AutoFeatures(false_alarm_every=2 * self.false_alarm_every)
        self.solo_errors = AutoErrors(false_alarm_every=self.false_alarm_every)
        self.solo_errors.reports_falls = True
        self.solo_features = AutoFeatures(false_alarm_every=self.false_alarm_every)
        self.binary = True  # so far, a series of nothing but 0s and 1s

    def watchers(self) -> tuple[Detector, ...]:
        return self.features, self.errors

    def update(self, value: Any) -> int:
        solo = self.solo_features
        if self.binary or isinstance(value, Mapping):
            return super().update(value)
        signal = solo.update(value)
        self.alarms, self.drifted = solo.alarms, self.drifted or bool(solo.alarms)
        return signal

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        self.solo_features.grow(self.layout)
        # Fed throughout, so that it knows the past when a value other than 0 or 1 comes.
        alarms = self.solo_features.scan(values, times, signals)
        if not self.binary:
            return alarms
        binary = _leading_binary(values)
        self.binary = binary == len(values)
        signals[:binary] = STABLE
        head = slice(binary)
        early = self.solo_errors.scan(values[head], None if times is None else times[head], signals)
        early = [alarm._replace(columns=(0,)) for alarm in early]
        return early + [alarm for alarm in alarms if alarm.position >= binary]

    def readings(self) -> dict[str, float]:
        return (self.solo_errors if self.binary else self.solo_features).readings()


def _leading_binary(rows: np.ndarray) -> int:
    if rows.size != len(rows):
        return 0
    other = np.flatnonzero((rows != 0) & (rows != 1) & ~np.isnan(rows))
    return int(other[0]) if len(other) else len(rows)
