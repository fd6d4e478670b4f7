"""LBDD: Levene's test between a window's halves. It sees changes of spread only.

Giusti and others, 2021, as in the R package heimdall.
"""

import numpy as np

from driftline.core.settings import Probability
from driftline.detectors.two_sample import levene
from driftline.detectors.windowed import Finding, SeriesWindow, Shape, WindowSize, halves


class LBDD(SeriesWindow):
    name = "lbdd"

    window_size: WindowSize = 300
    alpha: Probability = 0.001

    def shape(self) -> Shape:
        return Shape(self.window_size, 1, self.window_size // 2)

    def test_many(self, windows: np.ndarray, clocks: np.ndarray) -> Finding:
        statistic, p = levene(*halves(windows[:, :, 0]))
        return Finding(p < self.alpha, statistic, p)
