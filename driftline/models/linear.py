"""Ridge regression for numbers, logistic regression for classes."""

import numpy as np

from driftline.core.settings import Positive
from driftline.models.base import Training
from driftline.models.fitting import quietly
from driftline.models.layers import LayeredModel, Layers, class_layer, prior_layer


class Linear(LayeredModel):
    name = "linear"

    l2: Positive = 1.0

    def fit(self, training: Training) -> None:
        dense, y, weights = self.encode_training(training), training.rows.y, training.weights
        classes = self.layout.classes
        if not self.encoding.width or y.min() == y.max():
            layer = prior_layer(y, weights, classes, self.encoding.width)
        elif classes:
            layer = _logistic(dense, y.astype(np.int64), weights, self.l2, classes)
        else:
            layer = ridge(dense, y[:, None], weights, self.l2)
        self.layers = Layers.of([layer])


def ridge(dense: np.ndarray, targets: np.ndarray, weights: np.ndarray, l2: float) -> np.ndarray:
    """[columns + 1, targets] of weighted ridge coefficients; the last row is the free intercept."""
    mean, target_mean = weights @ dense / weights.sum(), weights @ targets / weights.sum()
    root = np.sqrt(weights)[:, None]
    centred = dense - mean
    centred *= root
    gram = centred.T @ centred
    # Beside huge, duplicated columns `l2` is lost in rounding, so add a share of the diagonal too.
    gram += np.diag(l2 + 1e-12 * gram.diagonal())
    slopes = np.linalg.solve(gram, centred.T @ ((targets - target_mean) * root))
    return np.vstack([slopes, target_mean - mean @ slopes])


def _logistic(
    dense: np.ndarray, codes: np.ndarray, weights: np.ndarray, l2: float, classes: int
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=1 / l2, max_iter=200)
    with quietly():
        fitted.fit(dense, codes, sample_weight=weights)
    return class_layer(np.vstack([fitted.coef_.T, fitted.intercept_]), fitted.classes_, classes)
