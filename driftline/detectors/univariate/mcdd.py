"""MCDD: Welch's test between halves that look normal, else a rank-sum test. It sees location only.

Giusti and others, 2021, as in the R package heimdall.
"""

import numpy as np

from driftline.core.settings import Probability
from driftline.detectors.windowing.two_sample import rank_sum, shapiro_wilk, welch
from driftline.detectors.windowing.windowed import TestResult, Windowed, WindowSize, halves

_MOST_FOR_SHAPIRO = 5_000


class MCDD(Windowed):
    name, watches = "mcdd", "values"
    tests_every_row = True

    window_size: WindowSize = 300
    alpha: Probability = 1e-4
    normality_alpha: Probability = 0.05

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        reference, recent = halves(windows[:, :, 0])
        normal = self._looks_normal(reference) & self._looks_normal(recent)
        statistic, p = np.empty((2, len(windows)))
        for test, which in ((welch, normal), (rank_sum, ~normal)):
            if which.any():
                statistic[which], p[which] = test(reference[which], recent[which])
        return TestResult(p < self.alpha, statistic, p)

    def _looks_normal(self, samples: np.ndarray) -> np.ndarray:
        if samples.shape[1] > _MOST_FOR_SHAPIRO:
            return np.zeros(len(samples), bool)
        lowest, highest = samples.min(axis=1, keepdims=True), samples.max(axis=1, keepdims=True)
        has_three_levels = ((samples > lowest) & (samples < highest)).any(axis=1)
        return has_three_levels & (shapiro_wilk(samples)[1] > self.normality_alpha)
