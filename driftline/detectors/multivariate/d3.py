"""D3: drift when a classifier can tell a window's new rows from its old ones.

Gozuacik, Buyukcakir, Bonab and Can, "Unsupervised concept drift detection with a discriminative
classifier", 2019.
"""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from driftline.core.errors import SettingError, unknown
from driftline.core.settings import NonNegativeInt, Probability
from driftline.detectors.multivariate.feature_window import FeatureWindow
from driftline.detectors.windowing.scaling import pooled
from driftline.detectors.windowing.windowed import TestResult, WindowShape, WindowSize

CLASSIFIERS = ("logistic", "random_forest", "extra_trees", "knn")
_LEAST_NEW = 4  # two for each fold
_NEWTON_STEPS, _NEWTON_TOLERANCE = 25, 1e-3  # chosen by hand


class D3(FeatureWindow):
    """`w` old rows against `w * rho` new ones; drift when the out-of-fold ROC-AUC passes `tau`."""

    name, watches = "d3", "features"
    library = "sklearn"

    w: WindowSize = 150
    rho: Annotated[float, Meta(gt=0, le=1)] = 0.5
    tau: Probability = 0.7
    classifier: Any = "logistic"  # one of CLASSIFIERS, or a scikit-learn classifier
    seed: NonNegativeInt = 0

    def shape(self) -> WindowShape:
        new = round(self.w * self.rho)
        if new < _LEAST_NEW:
            raise SettingError(f"w * rho, the number of new rows, must be at least {_LEAST_NEW}")
        if self.classifier not in CLASSIFIERS and not hasattr(self.classifier, "get_params"):
            raise unknown("classifier", self.classifier, CLASSIFIERS)
        # A change amid a long step would be split between two tests, and show in neither.
        return WindowShape(self.w + new, min(new, max(new // 3, 10)), self.w)

    def test(self, window: np.ndarray) -> TestResult:
        auc = self._auc(window, self.w)
        return TestResult(auc > self.tau, auc)

    def chunk_score(self, rows: np.ndarray) -> float:
        return 1 - self._auc(rows, len(rows) // 2)

    def _auc(self, rows: np.ndarray, old: int) -> float:
        x, is_new = pooled(rows, self.categorical)[0], np.arange(len(rows)) >= old
        if not x.shape[1]:
            return 0.5
        rng = np.random.default_rng(self.seed)
        folds = np.append(rng.permutation(old), rng.permutation(len(rows) - old)) % 2 == 0
        scores = np.empty(len(rows))
        for held in (folds, ~folds):
            scores[held] = self._scores(x[~held], is_new[~held], x[held])
        ordered = np.sort(scores[:old])
        wins = ordered.searchsorted(scores[old:]) + ordered.searchsorted(scores[old:], "right")
        return float(wins.mean() / (2 * old))

    def _scores(self, x: np.ndarray, is_new: np.ndarray, held: np.ndarray) -> np.ndarray:
        if self.classifier == "logistic":
            return _logistic_scores(x, is_new, held)
        model = self._estimator(len(x)).fit(x, is_new.astype(np.int64))
        if hasattr(model, "predict_proba"):
            return model.predict_proba(held)[:, 1]
        return getattr(model, "decision_function", model.predict)(held)

    def _estimator(self, rows: int) -> Any:
        from sklearn import base, ensemble, neighbors

        match self.classifier:
            case "random_forest":
                return ensemble.RandomForestClassifier(20, max_depth=5, random_state=self.seed)
            case "extra_trees":
                return ensemble.ExtraTreesClassifier(20, max_depth=5, random_state=self.seed)
            case "knn":
                return neighbors.KNeighborsClassifier(min(5, rows))
        model = base.clone(self.classifier)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, self.seed))


def _logistic_scores(x: np.ndarray, y: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Log-odds from scikit-learn's default logistic regression, by Newton's method: far faster."""
    if x.shape[1] > len(x):  # the weights lie in the span of the rows
        basis = np.linalg.qr(x.T).Q
        x, held = x @ basis, held @ basis
    x = np.column_stack([x, np.ones(len(x))])
    ridge = np.append(np.ones(x.shape[1] - 1), 1e-9)
    weights = np.zeros(x.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = 0.5 + 0.5 * np.tanh(x @ weights / 2)
        curvature = (x.T * (p * (1 - p))) @ x + np.diag(ridge)
        step = np.linalg.solve(curvature, x.T @ (p - y) + ridge * weights)
        weights -= step
        if np.abs(step).max() < _NEWTON_TOLERANCE:
            break
    return held @ weights[:-1] + weights[-1]
