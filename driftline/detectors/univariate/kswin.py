"""KSWIN: a Kolmogorov-Smirnov test of the newest values against a sample of the older ones.

Raab, Heusinger and Schleif, "Reactive soft prototype computing for concept drift streams", 2020.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel
from driftline.core.random import below, random_state
from driftline.core.settings import Count, NonNegativeInt, Probability
from driftline.detectors.two_sample import kolmogorov_smirnov
from driftline.detectors.windowed import Finding, SeriesWindow, Shape, WindowSize


class KSWIN(SeriesWindow):
    name = "kswin"

    window_size: WindowSize = 300
    stat_size: Count = 100
    alpha: Probability = 1e-4
    exact: bool | None = None  # False takes Kolmogorov's limit for the p-value
    seed: NonNegativeInt | None = None

    def reset(self) -> None:
        super().reset()
        self._random = random_state(self.seed or 0)

    def shape(self) -> Shape:
        if 2 * self.stat_size > self.window_size:
            raise SettingError("stat_size must be at most half of window_size")
        return Shape(self.window_size, 1, self.window_size - self.stat_size)

    def test_many(self, windows: np.ndarray, clocks: np.ndarray) -> Finding:
        values, count = windows[:, :, 0], self.stat_size
        _sample_to_front(windows, count, self._random, clocks)
        gap, p = kolmogorov_smirnov(values[:, :count], values[:, -count:], self.exact is not False)
        return Finding((p < self.alpha) & (gap > math.sqrt(-math.log(self.alpha) / count)), gap, p)


@kernel
def _sample_to_front(windows: np.ndarray, count: int, seed: np.ndarray, clocks: np.ndarray) -> None:
    """Put first `count` values drawn without replacement from all but the last `count`."""
    older, state = windows.shape[1] - count, seed.copy()
    for test in range(len(windows)):
        state[0] = seed[0] + np.uint64(clocks[test])
        for i in range(count):
            j = i + below(state, older - i)
            windows[test, i, 0], windows[test, j, 0] = windows[test, j, 0], windows[test, i, 0]
