"""The two extremes that any detector should beat."""

import numpy as np

from driftline.detectors.base import DRIFT, Alarm, Detector, Times


class Inactive(Detector):
    """Never fires."""

    name, watches = "inactive", "values"

    def watchers(self) -> tuple[Detector, ...]:
        return ()

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        return []


class Passive(Detector):
    """Always fires."""

    name, watches = "passive", "values"

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        signals[:] = DRIFT
        return [Alarm(position) for position in range(len(values))]
