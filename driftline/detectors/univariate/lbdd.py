"""LBDD: Levene's test between a window's halves. It sees changes of spread only.

Giusti and others, 2021, as in the R package heimdall.
"""

import numpy as np

from driftline.core.settings import Probability
from driftline.detectors.windowing.two_sample import levene
from driftline.detectors.windowing.windowed import TestResult, Windowed, WindowSize, halves


class LBDD(Windowed):
    name, watches = "lbdd", "values"
    tests_every_row = True

    window_size: WindowSize = 300
    alpha: Probability = 0.001

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        statistic, p = levene(*halves(windows[:, :, 0]))
        return TestResult(p < self.alpha, statistic, p)
