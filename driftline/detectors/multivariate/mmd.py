"""The maximum mean discrepancy between a window's halves, with a permutation test.

Gretton, Borgwardt, Rasch, Schölkopf and Smola, "A kernel method for the two-sample problem", 2006.
"""

import numpy as np

from driftline.detectors.multivariate.kernel_tests import (
    KernelWindow,
    KernelWindowSize,
    midpoint_contrast,
)
from driftline.detectors.windowing.windowed import TestResult


class MMD(KernelWindow):
    name, watches = "mmd", "features"

    window_size: KernelWindowSize = 200

    def test_at_level(self, window: np.ndarray, alpha: float) -> TestResult:
        return self.quadratic_test(self.gram(window), midpoint_contrast, alpha)
