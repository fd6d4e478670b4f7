"""Ridge regression for numbers, logistic regression for classes."""

import numpy as np

from driftline.core.settings import Positive
from driftline.models.base import Training
from driftline.models.fitting import quietly
from driftline.models.layers import LayeredModel, class_layer


class Linear(LayeredModel):
    name = "linear"
    library = "sklearn"

    l2: Positive = 1.0

    def fit_layers(self, dense: np.ndarray, training: Training) -> list[np.ndarray]:
        y, weights, classes = training.rows.y, training.weights, self.layout.classes
        if classes:
            return [_logistic(dense, y.astype(np.int64), weights, self.l2, classes)]
        return [ridge(dense, y[:, None], weights, self.l2)]


def ridge(dense: np.ndarray, targets: np.ndarray, weights: np.ndarray, l2: float) -> np.ndarray:
    """[columns + 1, targets] of weighted ridge coefficients; the last row is the free intercept."""
    mean, target_mean = weights @ dense / weights.sum(), weights @ targets / weights.sum()
    root = np.sqrt(weights)[:, None]
    centred = dense - mean
    centred *= root
    wanted = (targets - target_mean) * root
    if dense.shape[1] <= len(dense):
        slopes = _solve(centred.T @ centred, centred.T @ wanted, l2)
    else:
        slopes = centred.T @ _solve(centred @ centred.T, wanted, l2)
    return np.vstack([slopes, target_mean - mean @ slopes])


def _solve(gram: np.ndarray, wanted: np.ndarray, l2: float) -> np.ndarray:
    # Beside huge, duplicated columns `l2` is lost in rounding, so add a share of the diagonal too.
    return np.linalg.solve(gram + np.diag(l2 + 1e-12 * gram.diagonal()), wanted)


def _logistic(
    dense: np.ndarray, codes: np.ndarray, weights: np.ndarray, l2: float, classes: int
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=1 / l2, max_iter=200)
    with quietly():
        fitted.fit(dense, codes, sample_weight=weights)
    return class_layer(np.vstack([fitted.coef_.T, fitted.intercept_]), fitted.classes_, classes)
