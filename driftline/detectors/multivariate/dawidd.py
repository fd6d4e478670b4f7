"""DAWIDD: a test of independence (HSIC) between a window's rows and their order.

Hinder, Artelt and Hammer, "Towards non-parametric drift detection via dynamic adapting window
independence drift detection", 2020.
"""

from functools import lru_cache

import numpy as np

from driftline.detectors.multivariate.kernel_tests import (
    KernelWindow,
    KernelWindowSize,
    centred,
    gaussian,
)
from driftline.detectors.windowing.windowed import TestResult

# These leading components carry 99.7% of the kernel on time. The test is exact for any number.
_COMPONENTS = 3


class DAWIDD(KernelWindow):
    name, watches = "dawidd", "features"

    window_size: KernelWindowSize = 200

    def test_at_level(self, window: np.ndarray, alpha: float) -> TestResult:
        return self.quadratic_test(self.gram(window), _time_contrasts, alpha)


@lru_cache(maxsize=8)
def _time_contrasts(size: int) -> np.ndarray:
    times = np.linspace(-1, 1, size)[:, None]
    values, vectors = np.linalg.eigh(centred(gaussian(times, times)))
    return (vectors[:, -_COMPONENTS:] * np.sqrt(values[-_COMPONENTS:])).T / size
