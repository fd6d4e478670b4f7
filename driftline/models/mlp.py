"""A multi-layer perceptron, fitted by scikit-learn."""

import math

import numpy as np

from driftline.core.settings import Count, NonNegative, Positive
from driftline.models.base import Training
from driftline.models.fitting import quietly, standardised
from driftline.models.layers import LayeredModel, class_layer

# Chosen by hand.
BATCH = 128
MIN_EPOCHS, MAX_EPOCHS = 5, 200


class MLP(LayeredModel):
    name = "mlp"
    library = "sklearn"

    hidden: tuple[Count, ...] = (64,)
    steps: Count = 1_500  # of Adam; the number of epochs follows from it
    learning_rate: Positive = 0.005
    l2: NonNegative = 0.01

    def fit_layers(self, dense: np.ndarray, training: Training) -> list[np.ndarray]:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        y, weights, classes = training.rows.y, training.weights, self.layout.classes
        epochs = int(np.clip(self.steps // math.ceil(len(y) / BATCH), MIN_EPOCHS, MAX_EPOCHS))
        fitted = (MLPClassifier if classes else MLPRegressor)(
            hidden_layer_sizes=self.hidden,
            alpha=self.l2,
            batch_size=min(BATCH, len(y)),
            learning_rate_init=self.learning_rate,
            max_iter=epochs,
            random_state=training.seed % 2**32,
        )
        scaled, mean, spread = standardised(y, weights)
        with quietly():
            fitted.fit(dense, y.astype(np.int64) if classes else scaled, sample_weight=weights)
        layers = [np.vstack(pair) for pair in zip(fitted.coefs_, fitted.intercepts_, strict=True)]
        if classes:
            layers[-1] = class_layer(layers[-1], fitted.classes_, classes)
        else:
            layers[-1] *= spread
            layers[-1][-1] += mean
        return layers
