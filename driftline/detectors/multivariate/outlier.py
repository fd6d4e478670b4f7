"""Drift when newer rows look more like outliers than older ones, to a model of still older rows.

The loss-based family in Hinder, Vaquet and Hammer, "One or two things we know about concept
drift, Part A", 2024. It misses changes that stay within the region already seen.
"""

import warnings
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from driftline.core.settings import NonNegativeInt, Probability
from driftline.detectors.multivariate.fitted import FittedWindow
from driftline.detectors.windowing.two_sample import rank_sum
from driftline.detectors.windowing.windowed import TestResult, WindowShape, WindowSize, halves


class Outlier(FittedWindow):
    name, watches, scaling = "outlier", "features", "zscore"
    library = "sklearn"

    method: Literal["lof", "one_class_svm", "isolation_forest", "kde", "gmm", "bayesian_gmm"] = (
        "lof"
    )
    training_size: Annotated[int, Meta(ge=20, le=10_000)] = 100
    window_size: WindowSize = 200
    alpha: Probability = 0.0005
    seed: NonNegativeInt = 0

    def shape(self) -> WindowShape:
        size, training = self.window_size, self.training_size
        return WindowShape(training + size, size // 4, size // 2, training)

    def fit(self, x: np.ndarray) -> Any:
        from sklearn.exceptions import ConvergenceWarning

        with warnings.catch_warnings():  # repeated rows are usual in a stream
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "Duplicate values")
            return self._estimator().fit(x)

    def compare(self, model: Any, x: np.ndarray) -> TestResult:
        (z,), (two_sided,) = rank_sum(*halves(-model.score_samples(x)[None]))
        p = two_sided / 2 if z > 0 else 1 - two_sided / 2
        return TestResult(p < self.alpha, z, p)

    def row_scores(self, rows: Any) -> np.ndarray:
        """For a chunk by itself: how usual each row after the training rows is."""
        model, x = self.fitted(*np.split(self.chunk(rows), [self.training_size]))
        return model.score_samples(x)

    def _estimator(self) -> Any:
        from sklearn import ensemble, mixture, neighbors, svm
        from sklearn.model_selection import GridSearchCV

        match self.method:
            case "lof":
                return neighbors.LocalOutlierFactor(10, novelty=True)
            case "one_class_svm":
                return svm.OneClassSVM()
            case "isolation_forest":
                return ensemble.IsolationForest(random_state=self.seed)
            case "kde":
                bandwidths = {"bandwidth": np.geomspace(0.1, 5, 8)}
                return GridSearchCV(neighbors.KernelDensity(), bandwidths, cv=3)
            case "gmm":
                model = mixture.GaussianMixture(reg_covar=1e-3, random_state=self.seed)
                return GridSearchCV(model, {"n_components": range(1, 10)}, cv=3)
        return mixture.BayesianGaussianMixture(
            n_components=10, covariance_type="diag", reg_covar=1e-3, random_state=self.seed
        )
