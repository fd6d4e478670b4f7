"""Fitted linear and neural models as plain arrays, and the kernel that serves them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require
from driftline.models.encoding import DenseModel, Encoding, encode_row
from driftline.models.scores import ABSENT, softmax


class Layers(NamedTuple):
    """Affine layers with a ReLU between each two."""

    sizes: np.ndarray  # of the input, then of each layer's output
    weights: np.ndarray  # each layer's [inputs + 1, outputs] in turn, the intercepts last

    @classmethod
    def of(cls, matrices: Sequence[np.ndarray]) -> "Layers":
        sizes = [len(matrices[0]) - 1, *(matrix.shape[1] for matrix in matrices)]
        return cls(np.array(sizes, np.int64), np.concatenate([m.ravel() for m in matrices]))


class LayeredModel(DenseModel):
    saved = resizable = ("encoding", "layers")

    def reset(self) -> None:
        super().reset()
        self.layers = Layers.of([np.zeros((1, 1))])

    def predict(self, x: np.ndarray) -> np.ndarray:
        answers = np.empty((len(x), self.layout.outputs))
        work = np.empty((2, self.layers.sizes.max()))
        _forward(self.encoding, self.layers, x, self.layout.classes > 0, work, answers)
        return answers

    def check(self) -> None:
        super().check()
        sizes = self.layers.sizes.tolist()
        require(len(sizes) > 1 and sizes[0] == self.encoding.width, "the first layer is amiss")
        require(min(sizes[1:]) > 0 and sizes[-1] <= self.layout.outputs, "a layer is amiss")
        needed = sum((sizes[i] + 1) * sizes[i + 1] for i in range(len(sizes) - 1))
        require(len(self.layers.weights) == needed, "the layers have the wrong shape")


def class_layer(weights: np.ndarray, present: np.ndarray, classes: int) -> np.ndarray:
    """Widen a last layer to every class. With one score for two classes, the first has zero."""
    matrix = np.zeros((len(weights), classes))
    matrix[-1] = ABSENT
    matrix[:, present] = 0
    matrix[:, present[len(present) - weights.shape[1] :]] = weights
    return matrix


def prior_layer(y: np.ndarray, weights: np.ndarray, classes: int, width: int) -> np.ndarray:
    """A layer that ignores its inputs, and answers with the classes' shares or the mean."""
    matrix = np.zeros((width + 1, max(classes, 1)))
    if classes:
        shares = np.bincount(y.astype(np.int64), weights, classes) / weights.sum()
        matrix[-1] = np.log(np.maximum(shares, np.exp(ABSENT)))
    else:
        matrix[-1] = np.average(y, weights=weights)
    return matrix


@kernel
def _forward(
    encoding: Encoding,
    layers: Layers,
    x: np.ndarray,
    classify: bool,
    work: np.ndarray,
    answers: np.ndarray,
) -> None:
    sizes, weights = layers
    for i in range(len(x)):
        inputs, outputs = work[0], work[1]
        encode_row(encoding, x[i], inputs)
        at = 0
        for layer in range(1, len(sizes)):
            count, size = sizes[layer - 1], sizes[layer]
            for k in range(size):
                outputs[k] = weights[at + count * size + k]
            for j in range(count):
                value = inputs[j] if layer == 1 else max(inputs[j], 0.0)
                if value != 0:
                    start = np.uint64(at + j * size)
                    for unit in range(np.uint64(size)):  # unsigned, so that it is vectorised
                        outputs[unit] += value * weights[start + unit]
            at += (count + 1) * size
            inputs, outputs = outputs, inputs
        for k in range(answers.shape[1]):
            answers[i, k] = inputs[k] if k < sizes[-1] else ABSENT
        if classify:
            softmax(answers[i])
