"""How well alarms match known change points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class AlarmScore(NamedTuple):
    delays: list[int]  # rows from each detected change to its first alarm
    misses: int
    false_alarms: int

    @property
    def detections(self) -> int:
        return len(self.delays)

    @property
    def mean_delay(self) -> float:
        return float(np.mean(self.delays)) if self.delays else np.nan

    @property
    def f1(self) -> float:
        mistakes = self.misses + self.false_alarms
        return 2 * self.detections / (2 * self.detections + mistakes) if mistakes else 1.0


def score_alarms(
    alarms: Sequence[int] | np.ndarray, changes: Sequence[int], max_delay: int = 1_000
) -> AlarmScore:
    """An alarm detects the latest change, if it is the first to do so and comes in time.

    Every other alarm is false, repeats included. Both arguments hold row numbers.
    """
    rows, points = np.sort(alarms), np.unique(changes)
    delays: dict[int, int] = {}
    for row, latest in zip(rows, np.searchsorted(points, rows, side="right") - 1, strict=True):
        if latest >= 0 and row - points[latest] <= max_delay:
            delays.setdefault(latest, int(row - points[latest]))
    return AlarmScore(list(delays.values()), len(points) - len(delays), len(rows) - len(delays))


def periodic_alarms(rows: int, count: int) -> np.ndarray:
    """Evenly spaced alarms that never look at the data."""
    return ((np.arange(count) + 0.5) * rows / max(count, 1)).astype(np.int64)


def score_with_baseline(
    alarms: Sequence[int] | np.ndarray, changes: Sequence[int], rows: int, max_delay: int = 1_000
) -> dict[str, AlarmScore]:
    """The score beside that of as many blind alarms, which do well when changes are frequent."""
    return {
        "detector": score_alarms(alarms, changes, max_delay),
        "periodic": score_alarms(periodic_alarms(rows, len(alarms)), changes, max_delay),
    }
