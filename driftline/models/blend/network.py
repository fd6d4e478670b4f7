"""A network with one hidden layer, which learns each label and replays a few earlier ones.

Its updates are single sparse steps between predictions, where `core.network` trains on batches.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import random_state, uniform
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, cast_vote, widened
from driftline.models.blend.memory import REACH, WRAP, Memory, Recent, scaled
from driftline.models.scores import softmax

UNITS = 64
EMBEDDINGS = 2_048  # rows of the first layer that all categories share, by hashing
BIAS = EMBEDDINGS  # the row after them; then each input has one
REPLAYS = 3
SKEW = 2  # how strongly replays favour the newest labels
HIDDEN_RATE, OUTPUT_RATE = 0.05, 0.008
NUMBER_RATE = 0.25  # times those
LARGEST_ERROR = 0.5  # of a number, in spreads of the labels, that a step follows
UPKEEP = 16  # labels between rounds of decay and averaging
DECAY, AVERAGING = 0.0016, 0.03  # in one such round
LENGTH = 3.0  # of a typical row of inputs
POWER = 0.35  # of an input's importance, by which it is emphasised
LEARNER, AVERAGE = range(2)


class Weights(NamedTuple):
    """Each layer twice: as it learns, and as a running average, which is calmer."""

    hidden: np.ndarray  # [2, BIAS + 1 + inputs, UNITS] float32; embeddings are not averaged
    output: np.ndarray  # [2, outputs, UNITS + 1] float32, the bias last
    inputs: np.ndarray  # [inputs] uint32: those in use, then zeros
    emphasis: np.ndarray  # [inputs] what each of them is multiplied by, then zeros
    random: np.ndarray


class View(NamedTuple):
    """How the memory sees the inputs and the labels."""

    scales: np.ndarray
    categorical: np.ndarray
    centre: float
    spread: float


class Pass(NamedTuple):
    """Room for one row."""

    rows: np.ndarray  # of the first layer, that the row's inputs reach
    values: np.ndarray  # with which they do
    units: np.ndarray
    slopes: np.ndarray
    scores: np.ndarray


class Network(Member):
    """Votes twice: as it stands, and with its weights averaged over time."""

    name = "network"
    start_weights = (0.15, 0.2)

    def reset(self) -> None:
        hidden, output = np.zeros((2, BIAS, UNITS), np.float32), np.zeros((2, 0, 0), np.float32)
        inputs, emphasis = np.zeros(0, np.uint32), np.zeros(0)
        self.arrays = Weights(hidden, output, inputs, emphasis, random_state(self.seed))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        hidden, output, inputs, emphasis, random = self.arrays
        count, before = NOTES + layout.width, hidden.shape[1]
        hidden = widened(hidden, (2, BIAS + 1 + count, UNITS))
        if before < hidden.shape[1]:
            rng = np.random.default_rng([self.seed, before])
            hidden[:, before:] = rng.normal(0, 0.3, (hidden.shape[1] - before, UNITS))
        output = widened(output, (2, layout.outputs, UNITS + 1))
        inputs, emphasis = widened(inputs, (count,)), widened(emphasis, (count,))
        self.arrays = Weights(hidden, output, inputs, emphasis, random)
        rows, values = np.zeros(count + 2, np.uint32), np.zeros(count + 2, np.float32)
        units, slopes = np.zeros(UNITS, np.float32), np.zeros(UNITS, np.float32)
        self._pass = Pass(rows, values, units, slopes, np.zeros(layout.outputs))

    def refresh(self, memory: Memory) -> None:
        share = memory.importance.copy()
        share[:NOTES] *= share[:NOTES] > 0.01
        used, shape = np.flatnonzero(share), share.shape
        share = share[used] ** POWER
        self.arrays.inputs[:] = widened(used, shape)
        self.arrays.emphasis[:] = widened(LENGTH * share / math.sqrt((share**2).sum() or 1), shape)

    def run(self, steps: Steps, memory: Memory) -> None:
        centre, spread = memory.label_scale.tolist()
        view = View(memory.scales, memory.roles.categorical, centre, spread)
        _run(self.arrays, self._pass, memory.recent, view, steps, self.first)

    def check(self) -> None:
        require_within(self.arrays.inputs, 0, len(self.arrays.inputs), "an input of the network")


@kernel(lean=True)
def _run(
    weights: Weights, work: Pass, recent: Recent, view: View, steps: Steps, first: int
) -> None:
    scores = work.scores
    for i in range(len(steps.x)):
        known, asked, size = steps.known[i], np.isnan(steps.labels[i]), 0
        # A prediction takes a turn for each vote; a label one for itself and one for each replay.
        for turn in range(2 if asked else 1 + REPLAYS):
            reach = min(known, REACH - 1) if turn and not asked else 0
            place = (known - (int(uniform(weights.random) ** SKEW * reach) if reach else 0)) & WRAP
            if not (asked and turn):
                x, row = (steps.x, i) if asked else (recent.x, place)
                size = _encode(weights, work, view, x, row)
            _forward(weights, work, size, turn if asked else LEARNER)
            if steps.classify:
                softmax(scores)
            if asked and steps.classify:
                cast_vote(steps.memo, steps.slots[i], first + turn, scores, 1e-3)
            elif asked:
                steps.memo[steps.slots[i], first + turn, 0] = view.centre + scores[0] * view.spread
            else:
                if steps.classify:
                    scores[int(recent.y[place])] -= 1
                else:
                    error = scores[0] - (recent.y[place] - view.centre) / view.spread
                    scores[0] = NUMBER_RATE * min(max(error, -LARGEST_ERROR), LARGEST_ERROR)
                _backward(weights, work, size)
        if not asked and known % UPKEEP == 0:
            pace = max(AVERAGING, 3 / (known / UPKEEP + 3))
            for layer, start in ((weights.hidden, BIAS), (weights.output, 0)):
                _keep_up(layer, start, np.float32(pace))


@kernel(inner=True)
def _encode(weights: Weights, work: Pass, view: View, x: np.ndarray, i: int) -> int:
    """List the rows of the first layer that row `i` reaches; zeros reach none."""
    rows, values = work.rows, work.values
    rows[0], values[0], size = BIAS, 1, 1
    for a in range(len(weights.inputs)):
        j, value = weights.inputs[a], weights.emphasis[a]
        if not value:
            break
        row = BIAS + 1 + j
        if view.categorical[j]:
            row = (int(max(x[i, j], -1.0)) + 157 * j) & (EMBEDDINGS - 1)
        else:
            value *= scaled(x[i, j], view.scales, j)
        rows[Index(size)], values[Index(size)] = row, value
        size += abs(value) > 1e-9
    return size


@kernel(inner=True)
def _forward(weights: Weights, work: Pass, size: int, copy: int) -> None:
    hidden, output = weights.hidden, weights.output
    rows, values, units, _, scores = work
    for u in range(len(units)):
        units[u] = 0
    for r in range(size):
        row, value = rows[r], values[r]
        source = Index(copy if row >= BIAS else LEARNER)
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
def _backward(weights: Weights, work: Pass, size: int) -> None:
    """One step down, for the errors in `work.scores`."""
    hidden, output = weights.hidden, weights.output
    rows, values, units, slopes, errors = work
    has_moved = False
    for u in range(len(units)):
        slopes[u] = 0
    for k in range(len(errors)):
        if abs(errors[k]) > 0.003:
            has_moved = True
            back, step = np.float32(errors[k] * HIDDEN_RATE), np.float32(errors[k] * OUTPUT_RATE)
            for u in range(len(units)):
                slopes[u] += back * output[LEARNER, k, u]
                output[LEARNER, k, u] -= step * units[u]
            output[LEARNER, k, UNITS] -= step
    for u in range(len(units)):
        slopes[u] = slopes[u] if units[u] > 0 else np.float32(0)
    for r in range(size if has_moved else 0):
        row, value = rows[r], values[r]
        for u in range(len(units)):
            hidden[LEARNER, row, u] -= value * slopes[u]


@kernel(inner=True)
def _keep_up(layer: np.ndarray, start: int, pace: np.float32) -> None:
    """Decay and average the weights. The tiny term keeps them from slow subnormal numbers."""
    for row in range(Index(start), Index(layer.shape[1])):
        for u in range(layer.shape[2]):
            weight = layer[LEARNER, row, u] * np.float32(1 - DECAY) + np.float32(1e-15)
            layer[LEARNER, row, u] = weight
            layer[AVERAGE, row, u] += pace * (weight - layer[AVERAGE, row, u])
