"""The two extremes that any detector should beat."""

import numpy as np

from driftline.detectors.base import DRIFT, Alarm, Detector


class Inactive(Detector):
    """Never fires."""

    name = "inactive"

    def watchers(self) -> tuple[Detector, ...]:
        return ()

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        return []


class Passive(Detector):
    """Always fires."""

    name = "passive"

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        signals[:] = DRIFT
        return [Alarm(position) for position in range(len(values))]
