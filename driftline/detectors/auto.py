"""The default detector: errors and features, within one budget of false alarms."""

import numpy as np

from driftline.core.rows import Layout
from driftline.core.settings import Count
from driftline.detectors.auto_errors import AutoErrors
from driftline.detectors.auto_features import AutoFeatures
from driftline.detectors.base import Alarm, Detector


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

    def grow(self, layout: Layout) -> None:
        self.binary = False
        self.lone_rows.grow(layout)

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        flips = self._leading_flips(values) if self.binary else 0
        if flips == len(values):
            return self.lone_rate.scan(values, times, signals)
        if not flips:
            alarms = self.lone_rows.scan(values, times, signals)
            self.binary = False
            return alarms
        head, tail = (None, None) if times is None else (times[:flips], times[flips:])
        alarms = self.lone_rate.scan(values[:flips], head, signals[:flips])
        later = self.scan(values[flips:], tail, signals[flips:])
        return alarms + [alarm._replace(position=alarm.position + flips) for alarm in later]

    @staticmethod
    def _leading_flips(values: np.ndarray) -> int:
        if values.ndim > 1:
            return 0
        other = np.flatnonzero((values != 0) & (values != 1) & np.isfinite(values))
        return int(other[0]) if len(other) else len(values)
