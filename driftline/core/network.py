"""A small dense network with ReLU hidden layers, trained by Adam.

A row's outputs depend on that row alone, to the last bit.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require

# The last layer. SOFTMAX is trained on cross-entropy, the others on squared error.
LINEAR, SIGMOID, SOFTMAX = range(3)
# Adam's usual settings: Kingma and Ba, 2015. The rates are 1 - beta, without its rounding error.
BETA1, BETA2, RATE1, RATE2, EPSILON = 0.9, 0.999, 0.1, 0.001, 1e-8


class Network(NamedTuple):
    widths: np.ndarray  # int64, from the input to the output
    parameters: np.ndarray  # per layer, [inputs + 1, outputs] flattened; the biases come last
    output: int = LINEAR


class Schedule(NamedTuple):
    epochs: int = 100
    batch_size: int = 32
    learning_rate: float = 0.001
    weight_decay: float = 0.0


def new_network(widths: list[int], output: int, rng: np.random.Generator) -> Network:
    """Glorot's uniform weights. Biases start a little above zero, so that few units start dead."""
    parts = [np.empty(0)]
    for inputs, outputs in pairwise(widths):
        limit = math.sqrt(6 / (inputs + outputs))
        parts += [rng.uniform(-limit, limit, inputs * outputs), np.full(outputs, 0.1)]
    return Network(np.array(widths, np.int64), np.concatenate(parts), output)


def check_network(network: Network, inputs: int, outputs: int) -> None:
    """Refuse a restored network that does not map `inputs` numbers to `outputs`."""
    widths = network.widths.tolist()
    require(len(widths) > 1 and min(widths) >= 0, "a network has no layers")
    require((widths[0], widths[-1]) == (inputs, outputs), "a network has the wrong width")
    size = sum((before + 1) * after for before, after in pairwise(widths))
    require(len(network.parameters) == size, "a network has the wrong size")


def forward(network: Network, x: np.ndarray) -> np.ndarray:
    """[rows, outputs] for rows without NaN."""
    return _forward(*network, np.ascontiguousarray(x, np.float64))


def train(
    network: Network,
    x: np.ndarray,
    targets: np.ndarray,
    schedule: Schedule,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> None:
    """Change the parameters in place. `targets` is [rows, outputs]; one-hot for SOFTMAX."""
    weights = np.ones(len(x)) if weights is None else weights
    examples = tuple(np.ascontiguousarray(part, np.float64) for part in (x, targets, weights))
    moments = np.zeros_like(network.parameters), np.zeros_like(network.parameters)
    steps = 0
    for _ in range(schedule.epochs):
        steps = _epoch(network, examples, rng.permutation(len(x)), schedule, moments, steps)


@kernel(lean=True)
def softmax(scores: np.ndarray) -> None:
    """Turn one row's scores into probabilities, in place."""
    top, total = scores[0], 0.0
    for k in range(1, len(scores)):
        top = max(top, scores[k])
    for k in range(len(scores)):
        scores[k] = math.exp(scores[k] - top)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


@kernel(inner=True)
def _activate(widths: np.ndarray, parameters: np.ndarray, output: int, units: np.ndarray) -> None:
    """Fill `units`, [layers, widest], from its first row."""
    at, last = np.uint64(0), len(widths) - 1
    for layer in range(1, last + 1):
        inputs, outputs = widths[layer - 1], np.uint64(widths[layer])
        for j in range(outputs):
            units[layer, j] = 0.0
        for i in range(inputs + 1):
            value = units[layer - 1, i] if i < inputs else 1.0
            if value != 0:
                for j in range(outputs):
                    units[layer, j] += value * parameters[at + j]
            at += outputs
        if layer < last:
            for j in range(outputs):
                units[layer, j] = max(units[layer, j], 0.0)
    if output == SIGMOID:
        for k in range(widths[last]):
            units[last, k] = 1 / (1 + math.exp(-units[last, k]))
    elif output == SOFTMAX:
        softmax(units[last, : widths[last]])


@kernel
def _forward(widths: np.ndarray, parameters: np.ndarray, output: int, x: np.ndarray) -> np.ndarray:
    units, answers = np.empty((len(widths), widths.max())), np.empty((len(x), widths[-1]))
    for row in range(len(x)):
        for i in range(widths[0]):
            units[0, i] = x[row, i]
        _activate(widths, parameters, output, units)
        for j in range(widths[-1]):
            answers[row, j] = units[-1, j]
    return answers


@kernel(inner=True)
def _propagate(network: Network, units: np.ndarray, gradient: np.ndarray) -> None:
    """Add a row's gradient. Each layer's units give way to their slopes, the last's on entry."""
    widths, parameters = network.widths, network.parameters
    end = len(parameters)
    for layer in range(len(widths) - 1, 0, -1):
        inputs, outputs = widths[layer - 1], np.uint64(widths[layer])
        end -= (inputs + 1) * widths[layer]
        for i in range(inputs + 1):
            value = units[layer - 1, i] if i < inputs else 1.0
            if value == 0:
                continue
            at = np.uint64(end + i * widths[layer])
            for j in range(outputs):
                gradient[at + j] += value * units[layer, j]
            if layer > 1 and i < inputs:
                slope = 0.0
                for j in range(outputs):
                    slope += parameters[at + j] * units[layer, j]
                units[layer - 1, i] = slope


@kernel(nogil=True)
def _epoch(
    network: Network,
    examples: tuple[np.ndarray, ...],
    order: np.ndarray,
    schedule: Schedule,
    moments: tuple[np.ndarray, np.ndarray],
    steps: int,
) -> int:
    widths, parameters, output = network
    (x, targets, weights), (means, squares) = examples, moments
    units, gradient = np.empty((len(widths), widths.max())), np.zeros(len(parameters))
    for start in range(0, len(order), schedule.batch_size):
        stop = min(start + schedule.batch_size, len(order))
        for row in order[start:stop]:
            for i in range(widths[0]):
                units[0, i] = x[row, i]
            _activate(widths, parameters, output, units)
            for j in range(widths[-1]):
                answer = units[-1, j]
                slope = (answer - targets[row, j]) * weights[row] / (stop - start)
                units[-1, j] = slope * answer * (1 - answer) if output == SIGMOID else slope
            _propagate(network, units, gradient)
        steps += 1
        rate = schedule.learning_rate * math.sqrt(1 - BETA2**steps) / (1 - BETA1**steps)
        for k in range(len(parameters)):
            # The tiny term keeps a dead unit's moments from decaying into slow subnormal numbers.
            slope = gradient[k] + schedule.weight_decay * parameters[k] + 1e-100
            means[k] = BETA1 * means[k] + RATE1 * slope
            squares[k] = BETA2 * squares[k] + RATE2 * slope * slope
            parameters[k] -= rate * means[k] / (math.sqrt(squares[k]) + EPSILON)
            gradient[k] = 0.0
    return steps
