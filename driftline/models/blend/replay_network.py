"""A network with one hidden layer, which learns each label and replays a few earlier ones.

Its updates are single sparse steps between predictions, where `core.network` trains on batches.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.core.random import random_state, uniform
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.features.history import HISTORY_WIDTH, LOOKBACK, WRAP
from driftline.models.blend.buffer import ReplayBuffer, scaled
from driftline.models.blend.member import Index, Member, MemberSteps, write_classes

# Tuned on the streams of docs/benchmarks.md.
UNITS, INITIAL_SPREAD = 64, 0.3
EMBEDDINGS = 2_048  # rows of the first layer that all categories share
REPLAYS, REPLAY_SKEW = 3, 2  # the latter is how strongly they favour the newest labels
HIDDEN_RATE, OUTPUT_RATE = 0.05, 0.008
NUMBER_RATE = 0.25  # times those
MIN_ERROR, MAX_ERROR = 0.003, 0.5  # that a step follows; the latter in spreads of the labels
AVERAGE_EVERY = 16  # labels
DECAY, AVERAGING_RATE, EARLY_ROUNDS = 0.0016, 0.03, 3  # the rate starts at 1, and halves by then
INPUT_NORM = 3.0  # of a typical row
IMPORTANCE_POWER = 0.35  # of an input's importance, by which it is multiplied
MIN_IMPORTANCE = 0.01  # for a history feature to be used
CLASS_PRIOR = 1e-3

BIAS = EMBEDDINGS  # the row after them; then each input has one
HASH_STRIDE = 157  # any odd number sets the columns' codes apart among the embeddings
CURRENT, AVERAGE = range(2)


class NetworkWeights(NamedTuple):
    """Each layer twice: as it learns, and as a running average, which is steadier."""

    hidden: np.ndarray  # [2, BIAS + 1 + inputs, UNITS] float32; embeddings are not averaged
    output: np.ndarray  # [2, outputs, UNITS + 1] float32, the bias last
    inputs: np.ndarray  # [inputs] uint32: those in use, then zeros
    factors: np.ndarray  # [inputs] what each of them is multiplied by, then zeros
    random: np.ndarray


class BufferView(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    scales: np.ndarray
    categorical: np.ndarray
    centre: float  # of the labels
    spread: float


class NetworkWorkspace(NamedTuple):
    rows: np.ndarray  # of the first layer, that one row's inputs reach
    values: np.ndarray  # with which they do
    units: np.ndarray
    gradients: np.ndarray
    scores: np.ndarray


class ReplayNetwork(Member):
    """Predicts twice: as it stands, and with its weights averaged over time."""

    name = "network"
    start_weights = (0.15, 0.2)
    saved = ("weights",)

    def reset(self) -> None:
        hidden, output = np.zeros((2, BIAS, UNITS), np.float32), np.zeros((2, 0, 0), np.float32)
        inputs, factors = np.zeros(0, np.uint32), np.zeros(0)
        self.weights = NetworkWeights(hidden, output, inputs, factors, random_state(self.seed))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        hidden, output, inputs, factors, random = self.weights
        count, before = HISTORY_WIDTH + layout.width, hidden.shape[1]
        hidden = enlarged(hidden, (2, BIAS + 1 + count, UNITS))
        if before < hidden.shape[1]:
            rng = np.random.default_rng([self.seed, before])
            hidden[:, before:] = rng.normal(0, INITIAL_SPREAD, (hidden.shape[1] - before, UNITS))
        output = enlarged(output, (2, layout.outputs, UNITS + 1))
        inputs, factors = enlarged(inputs, (count,)), enlarged(factors, (count,))
        self.weights = NetworkWeights(hidden, output, inputs, factors, random)
        rows, values = np.zeros(count + 2, np.uint32), np.zeros(count + 2, np.float32)
        units, gradients = np.zeros(UNITS, np.float32), np.zeros(UNITS, np.float32)
        self._work = NetworkWorkspace(rows, values, units, gradients, np.zeros(layout.outputs))

    def refresh(self, buffer: ReplayBuffer) -> None:
        share = buffer.importance.copy()
        share[:HISTORY_WIDTH] *= share[:HISTORY_WIDTH] > MIN_IMPORTANCE
        used, shape = np.flatnonzero(share), share.shape
        share = share[used] ** IMPORTANCE_POWER
        self.weights.inputs[:] = enlarged(used, shape)
        factors = INPUT_NORM * share / math.sqrt((share**2).sum() or 1)
        self.weights.factors[:] = enlarged(factors, shape)

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        y, label_scale = buffer.history.arrays.labels, (buffer.label_centre, buffer.label_spread)
        view = BufferView(buffer.x, y, buffer.scales, buffer.categorical, *label_scale)
        _run(self.weights, self._work, view, steps, self.first)

    def check(self) -> None:
        require_within(self.weights.inputs, 0, len(self.weights.inputs), "an input of the network")


@kernel(lean=True)
def _run(
    weights: NetworkWeights,
    work: NetworkWorkspace,
    view: BufferView,
    steps: MemberSteps,
    first: int,
) -> None:
    scores = work.scores
    for i in range(len(steps.x)):
        known, asked, size = steps.known[i], np.isnan(steps.labels[i]), 0
        # A prediction takes a turn for each copy; a label one for itself and one for each replay.
        for turn in range(2 if asked else 1 + REPLAYS):
            span = min(known, LOOKBACK - 1) if turn and not asked else 0
            place = (
                known - (int(uniform(weights.random) ** REPLAY_SKEW * span) if span else 0)
            ) & WRAP
            if not (asked and turn):
                size = _encode(weights, work, view, steps.x[i] if asked else view.x[place])
            _forward(weights, work, size, turn if asked else CURRENT)
            if steps.classify:
                softmax(scores)
            if asked and steps.classify:
                write_classes(steps, i, first + turn, scores, CLASS_PRIOR)
            elif asked:
                number = view.centre + scores[0] * view.spread
                steps.predictions[steps.slots[i], first + turn, 0] = number
            else:
                if steps.classify:
                    scores[int(view.y[place])] -= 1
                else:
                    error = scores[0] - (view.y[place] - view.centre) / view.spread
                    scores[0] = NUMBER_RATE * min(max(error, -MAX_ERROR), MAX_ERROR)
                _backward(weights, work, size)
        if not asked and known % AVERAGE_EVERY == 0:
            rate = max(AVERAGING_RATE, EARLY_ROUNDS / (known / AVERAGE_EVERY + EARLY_ROUNDS))
            for layer, start in ((weights.hidden, BIAS), (weights.output, 0)):
                _decay_and_average(layer, start, np.float32(rate))


@kernel(inner=True)
def _encode(
    weights: NetworkWeights, work: NetworkWorkspace, view: BufferView, x: np.ndarray
) -> int:
    """List the rows of the first layer that the inputs `x` reach; zeros reach none."""
    rows, values = work.rows, work.values
    rows[0], values[0], size = BIAS, 1, 1
    for a in range(len(weights.inputs)):
        j, value = weights.inputs[a], weights.factors[a]
        if not value:
            break
        row = BIAS + 1 + j
        if view.categorical[j]:
            row = (int(max(x[j], -1.0)) + HASH_STRIDE * j) & (EMBEDDINGS - 1)
        else:
            value *= scaled(x[j], view.scales, j)
        rows[Index(size)], values[Index(size)] = row, value
        size += abs(value) > 1e-9
    return size


@kernel(inner=True)
def _forward(weights: NetworkWeights, work: NetworkWorkspace, size: int, copy: int) -> None:
    hidden, output = weights.hidden, weights.output
    rows, values, units, _, scores = work
    for u in range(len(units)):
        units[u] = 0
    for r in range(size):
        row, value = rows[r], values[r]
        source = Index(copy if row >= BIAS else CURRENT)
        for u in range(len(units)):
            units[u] += value * hidden[source, row, u]
    for u in range(len(units)):
        units[u] = units[u] if units[u] > 0 else np.float32(0)
    for k in range(len(scores)):
        even = odd = np.float32(0)  # two sums, so that neither addition waits for the other
        for u in range(UNITS // 2):
            even += units[2 * u] * output[Index(copy), k, 2 * u]
            odd += units[2 * u + 1] * output[Index(copy), k, 2 * u + 1]
        scores[k] = even + odd + output[Index(copy), k, UNITS]


@kernel(inner=True)
def _backward(weights: NetworkWeights, work: NetworkWorkspace, size: int) -> None:
    """One step down, for the errors in `work.scores`."""
    hidden, output = weights.hidden, weights.output
    rows, values, units, gradients, errors = work
    has_moved = False
    for u in range(len(units)):
        gradients[u] = 0
    for k in range(len(errors)):
        if abs(errors[k]) > MIN_ERROR:
            has_moved = True
            back, step = np.float32(errors[k] * HIDDEN_RATE), np.float32(errors[k] * OUTPUT_RATE)
            for u in range(len(units)):
                gradients[u] += back * output[CURRENT, k, u]
                output[CURRENT, k, u] -= step * units[u]
            output[CURRENT, k, UNITS] -= step
    for u in range(len(units)):
        gradients[u] = gradients[u] if units[u] > 0 else np.float32(0)
    for r in range(size if has_moved else 0):
        row, value = rows[r], values[r]
        for u in range(len(units)):
            hidden[CURRENT, row, u] -= value * gradients[u]


@kernel(inner=True)
def _decay_and_average(layer: np.ndarray, start: int, rate: np.float32) -> None:
    """Decay and average the weights. The tiny term keeps them from slow subnormal numbers."""
    for row in range(Index(start), Index(layer.shape[1])):
        for u in range(layer.shape[2]):
            weight = layer[CURRENT, row, u] * np.float32(1 - DECAY) + np.float32(1e-15)
            layer[CURRENT, row, u] = weight
            layer[AVERAGE, row, u] += rate * (weight - layer[AVERAGE, row, u])
