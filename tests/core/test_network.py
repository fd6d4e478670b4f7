from itertools import pairwise

import numpy as np
import pytest

from driftline.core.network import LINEAR, SIGMOID, SOFTMAX, Schedule, forward, new_network, train

WIDTHS = [4, 6, 3, 2]


def plain_forward(parameters, output, x):
    for layer, (inputs, outputs) in enumerate(pairwise(WIDTHS)):
        matrix, parameters = np.split(parameters, [(inputs + 1) * outputs])
        matrix = matrix.reshape(-1, outputs)
        x = (np.maximum(x, 0) if layer else x) @ matrix[:-1] + matrix[-1]
    if output == SOFTMAX:
        return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    return 1 / (1 + np.exp(-x)) if output == SIGMOID else x


@pytest.mark.parametrize("output", [LINEAR, SIGMOID, SOFTMAX])
def test_training_is_adam_on_the_numerical_gradient(output):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(20, 4)), rng.random(20)
    targets, network = np.eye(2)[rng.integers(2, size=20)], new_network(WIDTHS, output, rng)

    def loss(parameters):
        answers = plain_forward(parameters, output, x)
        cells = -targets * np.log(answers) if output == SOFTMAX else (answers - targets) ** 2 / 2
        return np.mean(cells.sum(axis=1) * weights)

    expected, first, second = network.parameters.copy(), 0, 0
    for step in range(1, 6):
        nudges = 1e-6 * np.eye(len(expected))
        slope = np.array([loss(expected + h) - loss(expected - h) for h in nudges]) / 2e-6
        first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
        rate = 0.01 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        expected -= rate * first / (np.sqrt(second) + 1e-8)
    train(network, x, targets, Schedule(5, 20, 0.01), rng, weights)
    assert network.parameters == pytest.approx(expected, abs=1e-5)
    assert forward(network, x) == pytest.approx(plain_forward(network.parameters, output, x))
    assert np.array_equal(forward(network, x), [forward(network, row[None])[0] for row in x])
