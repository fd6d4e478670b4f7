"""Fitted linear and neural models, served as a plain network."""

from collections.abc import Sequence

import numpy as np

from driftline.core.network import LINEAR, SOFTMAX, Network, check_network, forward
from driftline.core.state import require
from driftline.models.base import Training
from driftline.models.batch import ABSENT
from driftline.models.encoding import DenseModel
from driftline.models.fitting import mean_answer


class LayeredModel(DenseModel):
    saved = resizable = ("training_rows", "encoding", "network")

    def fit_layers(self, dense: np.ndarray, training: Training) -> list[np.ndarray]:
        """Each layer's [inputs + 1, outputs], the intercepts last."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self.network = _network([np.zeros((1, 1))], LINEAR)

    def train(self, training: Training) -> None:
        dense, y, classes = self.encode_training(training), training.rows.y, self.layout.classes
        if self.encoding.width and y.min() < y.max():
            layers = self.fit_layers(dense, training)
        else:
            layers = [np.zeros((self.encoding.width + 1, self.layout.outputs))]
            mean = mean_answer(training, classes)
            layers[0][-1] = np.log(np.maximum(mean, np.exp(ABSENT))) if classes else mean
        self.network = _network(layers, SOFTMAX if classes else LINEAR)

    def answer(self, x: np.ndarray, answers: np.ndarray) -> None:
        answers[:, : self.network.widths[-1]] = forward(self.network, self.encoding.apply(x))

    def check(self) -> None:
        super().check()
        outputs = self.network.widths[-1:].sum()
        require(1 <= outputs <= self.layout.outputs, "the network has the wrong outputs")
        check_network(self.network, self.encoding.width, outputs)


def class_layer(weights: np.ndarray, present: np.ndarray, classes: int) -> np.ndarray:
    """Widen a last layer to every class. With one score for two classes, the first has zero."""
    matrix = np.zeros((len(weights), classes))
    matrix[:, present[len(present) - weights.shape[1] :]] = weights
    # Scores have no fixed level, so an absent class must follow one that is present.
    absent = np.setdiff1d(np.arange(classes), present)
    matrix[:, absent] = matrix[:, present[:1]]
    matrix[-1, absent] += ABSENT
    return matrix


def _network(layers: Sequence[np.ndarray], output: int) -> Network:
    widths = np.array([len(layers[0]) - 1, *(layer.shape[1] for layer in layers)], np.int64)
    return Network(widths, np.concatenate([layer.ravel() for layer in layers]), output)
