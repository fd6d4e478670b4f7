"""KSWIN: a Kolmogorov-Smirnov test of the newest values against a sample of the older ones.

Raab, Heusinger and Schleif, "Reactive soft prototype computing for concept drift streams", 2020.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel
from driftline.core.random import below, random_state
from driftline.core.settings import Count, NonNegativeInt, Probability
from driftline.detectors.windowing.two_sample import kolmogorov_smirnov
from driftline.detectors.windowing.windowed import TestResult, Windowed, WindowShape, WindowSize


class KSWIN(Windowed):
    name, watches = "kswin", "values"

    window_size: WindowSize = 300
    stat_size: Count = 100
    alpha: Probability = 1e-4
    exact: bool | None = None  # False takes Kolmogorov's limit for the p-value
    seed: NonNegativeInt | None = None

    def reset(self) -> None:
        super().reset()
        self._random = random_state(self.seed or 0)

    def shape(self) -> WindowShape:
        if 2 * self.stat_size > self.window_size:
            raise SettingError("stat_size must be at most half of window_size")
        return WindowShape(self.window_size, 1, self.window_size - self.stat_size)

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        values, count = windows[:, :, 0], self.stat_size
        _sample_to_front(windows, count, self._random, test_numbers)
        gap, p = kolmogorov_smirnov(values[:, :count], values[:, -count:], self.exact is not False)
        bound = math.sqrt(-math.log(self.alpha) / count)
        return TestResult((p < self.alpha) & (gap > bound), gap, p)


@kernel
def _sample_to_front(windows: np.ndarray, count: int, seed: np.ndarray, tests: np.ndarray) -> None:
    """Put first `count` values drawn without replacement from all but the last `count`."""
    older, state = windows.shape[1] - count, seed.copy()
    for test in range(len(windows)):
        state[0] = seed[0] + np.uint64(tests[test])
        for i in range(count):
            j = i + below(state, older - i)
            windows[test, i, 0], windows[test, j, 0] = windows[test, j, 0], windows[test, i, 0]
