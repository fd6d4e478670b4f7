"""The maximum mean discrepancy between a window's halves, with a permutation test.

Gretton, Borgwardt, Rasch, Schölkopf and Smola, "A kernel method for the two-sample problem", 2006.
"""

import numpy as np

from driftline.detectors.multivariate.kernel_tests import (
    KernelWindow,
    KernelWindowSize,
    midpoint_contrast,
)
from driftline.detectors.windowed import Finding, Shape


class MMD(KernelWindow):
    name = "mmd"

    window_size: KernelWindowSize = 200

    def shape(self) -> Shape:
        return Shape(self.window_size, self.window_size // 4, self.window_size // 2)

    def test(self, window: np.ndarray) -> Finding:
        return self.quadratic_test(self.gram(window), midpoint_contrast, self.level)

    def chunk_score(self, rows: np.ndarray) -> float:
        return self.quadratic_test(self.gram(rows), midpoint_contrast, 1.0).p_value
