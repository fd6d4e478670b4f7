"""ShapeDD: finds the peak that an abrupt change leaves in a sliding MMD, and tests only there.

Hinder, Brinkrolf, Vaquet and Hammer, "A shape-based method for concept drift detection and signal
denoising", 2021.
"""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from driftline.detectors.multivariate.kernel_tests import MOST_ROWS, KernelWindow
from driftline.detectors.windowing.windowed import TestResult, WindowShape


class ShapeDD(KernelWindow):
    """`l` rows on either side make the sliding MMD, and `test_width` rows the test at a peak."""

    name, watches, default_alpha = "shapedd", "features", 0.0005

    l: Annotated[int, Meta(ge=3, le=MOST_ROWS // 5)] = 50  # noqa: E741
    test_width: Annotated[int, Meta(ge=6, le=MOST_ROWS // 2)] = 150
    window_type: Literal["sliding"] = "sliding"
    monitoring_step: Annotated[int, Meta(ge=1, le=MOST_ROWS // 5)] | None = None

    @property
    def _margin(self) -> int:
        """The rows needed on either side of a candidate."""
        return max(2 * self.l, self.test_width // 2)

    def shape(self) -> WindowShape:
        # Each row passes once through the middle of a window, where it may be a candidate.
        step = self.monitoring_step or self.l
        return WindowShape(2 * self._margin + step, step, self._margin)

    def test(self, window: np.ndarray) -> TestResult:
        gram = self.gram(window)
        peaks = [t for t in self._peaks(gram) if self._margin <= t < len(window) - self._margin]
        results = [self._test_at(gram, t, self.level) for t in peaks]
        return min(results, key=lambda found: found.p_value, default=TestResult(False, np.nan, 1.0))

    def row_scores(self, rows: Any) -> np.ndarray:
        """For a chunk by itself: the p-value at each candidate for a change, and 1 elsewhere."""
        gram = self.gram(self.chunk(rows))
        scores = np.ones(len(gram))
        for t in self._peaks(gram):
            scores[t] = self._test_at(gram, t, 1.0).p_value
        return scores

    def score(self, rows: Any) -> float:
        return float(self.row_scores(rows).min())

    def _test_at(self, gram: np.ndarray, t: int, alpha: float) -> TestResult:
        reach = min(self.test_width // 2, t, len(gram) - t)
        return self.test_around(gram, t, reach, alpha)

    def _peaks(self, gram: np.ndarray) -> list[int]:
        size, side = len(gram), self.l
        areas = np.pad(gram.cumsum(axis=0).cumsum(axis=1), (1, 0))
        splits = np.arange(side, size - side + 1)
        corners = ((splits - side, 1), (splits, -2), (splits + side, 1))
        mmd = np.zeros(size)
        mmd[splits] = sum(u * v * areas[i, j] for i, u in corners for j, v in corners) / side**2
        sums = np.pad(mmd, side).cumsum()
        slope = sums[2 * side :] - 2 * sums[side:-side] + sums[: -2 * side]
        peaks = np.flatnonzero((slope[:-1] > 0) & (slope[1:] < 0))
        return peaks[peaks > 0].tolist()
