"""A Kolmogorov-Smirnov test on each column, with Bonferroni's correction.

It cannot see a change in how columns relate to each other.
"""

import numpy as np

from driftline.core.settings import Probability
from driftline.detectors.multivariate.feature_window import FeatureWindow
from driftline.detectors.windowing.scaling import pooled
from driftline.detectors.windowing.two_sample import kolmogorov_smirnov
from driftline.detectors.windowing.windowed import TestResult, WindowSize, halves


class KS(FeatureWindow):
    name, watches = "ks", "features"

    window_size: WindowSize = 200
    alpha: Probability = 0.001

    def test(self, window: np.ndarray) -> TestResult:
        gap, least_p, columns = self._column_tests(window)
        p = min(least_p * max(columns, 1), 1.0)
        return TestResult(p < self.alpha, gap, p)

    def chunk_score(self, rows: np.ndarray) -> float:
        return self._column_tests(rows)[1]

    def _column_tests(self, window: np.ndarray) -> tuple[float, float, int]:
        """The widest gap, the least p-value and the number of columns tested."""
        columns = window[:, ~self.categorical & ~np.isnan(window).all(axis=0)].T
        if self.categorical.any():  # the order of codes means nothing, so each is tested apart
            codes = window[:, self.categorical]
            columns = np.vstack([columns, pooled(codes, np.ones(codes.shape[1], bool))[0].T])
        gaps, p = kolmogorov_smirnov(*halves(columns))
        return float(gaps.max(initial=0)), float(p.min(initial=1)), len(p)
