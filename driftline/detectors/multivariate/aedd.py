"""AEDD: drift when an autoencoder's errors differ between a window's halves.

Kaminskyi, Li and Müller, "Reconstruction-based unsupervised drift detection over multivariate
streaming data", 2022, with the criteria of the R package heimdall.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from driftline.core.network import Network, Schedule, forward
from driftline.core.settings import Count, NonNegativeInt, Positive, Probability
from driftline.detectors.multivariate.autoencoder import default_layers, fit_autoencoder
from driftline.detectors.multivariate.fitted import FittedWindow
from driftline.detectors.multivariate.kldist import distances
from driftline.detectors.windowing.two_sample import kolmogorov_smirnov, levene, rank_sum
from driftline.detectors.windowing.windowed import TestResult, WindowShape, WindowSize, halves

Criterion = Literal[
    "mann_whitney",
    "kolmogorov_smirnov",
    "levene",
    "psi",
    "parametric_threshold",
    "nonparametric_threshold",
    "diff_threshold",
]
_PSI_THRESHOLD = 0.08  # tuned: twice what stable errors reach in the default window
_TESTS = {"mann_whitney": rank_sum, "kolmogorov_smirnov": kolmogorov_smirnov}


class AEDD(FittedWindow):
    name, watches, scaling = "aedd", "features", "minmax"

    encoding_size: Annotated[int, Meta(ge=1, le=1_000)] | None = None  # a third of the width
    batch_size: Count = 32
    num_epochs: Count = 1_000
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.001
    error_function: Literal["mae", "rmse"] = "mae"
    window_size: WindowSize = 100
    criteria: Criterion = "mann_whitney"
    alpha: Probability = 0.001
    threshold: Positive | None = None  # for psi 0.08; for diff_threshold the errors' deviation
    seed: NonNegativeInt = 0

    def shape(self) -> WindowShape:
        half = self.window_size // 2
        return WindowShape(half + self.window_size, half, half, training=half)

    def fit(self, x: np.ndarray) -> Network:
        layers = [self.encoding_size or default_layers(x.shape[1])[0]]
        schedule = Schedule(self.num_epochs, self.batch_size, self.learning_rate)
        return fit_autoencoder(x, layers, schedule, self.seed)

    def compare(self, model: Network, x: np.ndarray) -> TestResult:
        residuals = x - forward(model, x)
        if self.criteria == "levene":
            statistics, p = levene(*halves(residuals.T))
            corrected = min(p.min() * len(p), 1)
            return TestResult(corrected < self.alpha, statistics.max(), corrected)
        if self.error_function == "mae":
            return self.test_errors(np.abs(residuals).mean(axis=1))
        return self.test_errors(np.sqrt((residuals**2).mean(axis=1)))

    def test_errors(self, errors: np.ndarray) -> TestResult:
        """Apply a criterion other than Levene's to the window's errors."""
        if test := _TESTS.get(self.criteria):
            statistics, p = test(*halves(errors[None]))
            return TestResult(p[0] < self.alpha, statistics[0], p[0])
        reference, recent = halves(errors, axis=0)
        match self.criteria:
            case "psi":
                breaks = max(2, self.window_size // 5)
                level = distances(errors.reshape(1, -1, 1), np.zeros(1, bool), breaks)[0][0]
                limit = self.threshold or _PSI_THRESHOLD
            case "parametric_threshold":
                level, limit = recent.mean(), reference.mean() + 3 * reference.std(ddof=1)
            case "nonparametric_threshold":
                level, limit = np.median(recent), np.quantile(reference, 0.99)
            case _:
                level, limit = np.median(recent - reference), self.threshold or reference.std()
        # Strictly, because unchanging rows meet each of these limits exactly.
        return TestResult(level > limit + 1e-12, level)
