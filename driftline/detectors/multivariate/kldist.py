"""The symmetric Kullback-Leibler distance between the histograms of a window's halves.

It is the population stability index divided by the number of bins, as in the R package heimdall.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.core.jit import kernel
from driftline.core.settings import Positive
from driftline.detectors.multivariate.feature_window import FeatureWindow
from driftline.detectors.windowing.windowed import TestResult, WindowSize

_SMOOTHING = 0.005  # added to each frequency, as in heimdall


class KLDist(FeatureWindow):
    """Drift when the mean over columns reaches `threshold`, or one column `lone_factor` times it.

    By the mean alone, no change in one column of three or more could ever be enough.
    """

    name, watches = "kldist", "features"
    tests_every_row = True

    window_size: WindowSize = 100
    threshold: Positive = 0.12
    lone_factor: Annotated[float, Meta(ge=1)] | None = 1.5
    breaks: Annotated[int, Meta(ge=2, le=10_000)] = 20

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        mean, largest = distances(windows, self.categorical, self.breaks)
        is_lone = largest >= self.threshold * (self.lone_factor or np.inf)
        return TestResult((mean >= self.threshold) | is_lone, mean)

    def chunk_score(self, rows: np.ndarray) -> float:
        return -float(distances(rows[None], self.categorical, self.breaks)[0][0])


@kernel
def distances(windows: np.ndarray, categorical: np.ndarray, breaks: int) -> tuple:
    """Per window, the mean and the largest over the columns with values in both halves."""
    means, largest, counts = np.zeros(len(windows)), np.zeros(len(windows)), np.empty((2, breaks))
    older, newer = counts[0], counts[1]
    for test in range(len(windows)):
        total, columns = 0.0, 0
        for column in range(windows.shape[2]):
            _count(windows[test, :, column], categorical[column], counts)
            older_total, newer_total = older.sum(), newer.sum()
            if min(older_total, newer_total) == 0:
                continue
            distance = 0.0
            for place in range(breaks):
                p = older[place] / older_total + _SMOOTHING
                q = newer[place] / newer_total + _SMOOTHING
                if p != q:
                    distance += (p - q) * math.log(p / q)
            distance /= (1 + _SMOOTHING * breaks) * breaks
            total, columns = total + distance, columns + 1
            largest[test] = max(largest[test], distance)
        means[test] = total / max(columns, 1)
    return means, largest


@kernel(lean=True)
def _count(values: np.ndarray, is_categorical: bool, counts: np.ndarray) -> None:
    """Each half's count in equal, right-closed bins. Codes take bins in turn."""
    half, breaks = len(values) // 2, counts.shape[1]
    lowest, highest = np.inf, -np.inf
    for i in range(half):
        for value in (values[i], values[len(values) - half + i]):
            lowest = value if value < lowest else lowest
            highest = value if value > highest else highest
    width = max(highest - lowest, 1e-300)
    counts.fill(0)
    for side in range(2):
        for i in range(half):
            value = values[i + side * (len(values) - half)]
            if not math.isnan(value):
                level = math.ceil((value - lowest) * breaks / width) - 1
                place = int(value) % breaks if is_categorical else min(max(level, 0), breaks - 1)
                counts[side, place] += 1
