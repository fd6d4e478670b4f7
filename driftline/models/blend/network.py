"""A network with one hidden layer, which learns each label and replays a few earlier ones."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import random_state, uniform
from driftline.core.rows import Layout
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, widened
from driftline.models.blend.memory import REACH, WRAP, Memory, Recent, Scales, scaled
from driftline.models.scores import softmax

T = dict(replays=5, rate=0.02, out=0.02, skew=2.0, decay=1e-4, avg=0.03, power=0.5, init=1.0)
UNITS = 64
EMBEDDINGS = 2_048  # rows of weights that all categories share, by hashing


class Knobs(NamedTuple):
    replays: int
    rate: float
    out: float
    skew: float
    decay: float
    avg: float


class Weights(NamedTuple):
    hidden: (
        np.ndarray
    )  # [2, EMBEDDINGS + 1 + inputs, UNITS] float32; the row after the embeddings is the bias
    output: np.ndarray  # [2, outputs, UNITS + 1]
    inputs: np.ndarray
    emphasis: np.ndarray
    random: np.ndarray


class Network(Member):
    resizable = ("arrays",)
    votes = 2

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        self.arrays = Weights(
            np.zeros((2, EMBEDDINGS + 1, UNITS), np.float32),
            np.zeros((2, 0, UNITS + 1), np.float32),
            np.zeros(0, np.uint32),
            np.zeros(0, np.float32),
            random_state(seed),
        )

    def grow(self, layout: Layout) -> None:
        hidden, output = self.arrays.hidden, self.arrays.output
        rows = EMBEDDINGS + 1 + NOTES + layout.width
        if hidden.shape[1] < rows:
            drawn = np.random.default_rng(self.seed).normal(0, 0.3 * T["init"], (rows, UNITS))
            drawn[:EMBEDDINGS] = 0
            new = drawn[hidden.shape[1] - (hidden.shape[1] == EMBEDDINGS + 1) :].astype(np.float32)
            hidden = np.concatenate([hidden[:, : rows - len(new)], np.stack([new, new])], 1)
        self.arrays = self.arrays._replace(
            hidden=hidden, output=widened(output, (2, layout.outputs, UNITS + 1))
        )

    def refresh(self, memory: Memory) -> None:
        share = memory.importance
        inputs = np.flatnonzero((share > 0.01) | (np.arange(len(share)) >= NOTES)).astype(np.uint32)
        emphasis = share[inputs] ** T["power"]
        emphasis *= 3 / math.sqrt((emphasis**2).sum() + 1e-30)
        self.arrays = self.arrays._replace(inputs=inputs, emphasis=emphasis.astype(np.float32))

    def run(self, steps: Steps, memory: Memory) -> None:
        k = Knobs(T["replays"], T["rate"], T["out"], T["skew"], T["decay"], T["avg"])
        _run(
            self.arrays,
            memory.recent,
            memory.scales,
            memory.roles.categorical,
            steps,
            self.first,
            k,
        )


@kernel
def _run(
    weights: Weights,
    recent: Recent,
    scales: Scales,
    categorical: np.ndarray,
    steps: Steps,
    first: int,
    knobs: Knobs,
) -> None:
    hidden, output, inputs, emphasis, random = weights
    centre, gain, label_scale = scales
    memo, outputs = steps.memo, output.shape[1]
    rows, values = np.empty(len(inputs) + 2, np.uint32), np.empty(len(inputs) + 2, np.float32)
    units, slopes = np.empty(UNITS, np.float32), np.empty(UNITS, np.float32)
    scores = np.empty(outputs)
    x, kept, y = steps.x, recent.x, recent.y
    for i in range(len(x)):
        known = steps.known[i]
        if np.isnan(steps.labels[i]):
            size = _encode(x, i, inputs, emphasis, centre, gain, categorical, rows, values)
            for vote in range(2):
                _forward(hidden, output, vote, rows, values, size, units, scores)
                if steps.classify:
                    softmax(scores)
                for k in range(outputs):
                    number = label_scale[0] + scores[k] * label_scale[1]
                    memo[steps.slots[i], first + vote, k] = (
                        math.log(scores[k] + 1e-4) if steps.classify else number
                    )
            continue
        for replay in range(knobs.replays + 1):
            age = int(uniform(random) ** knobs.skew * min(known, REACH - 1)) if replay else 0
            place = (known - age) & WRAP
            size = _encode(kept, place, inputs, emphasis, centre, gain, categorical, rows, values)
            _forward(hidden, output, 0, rows, values, size, units, scores)
            if steps.classify:
                softmax(scores)
                scores[int(y[place])] -= 1
            else:
                error = scores[0] - (y[place] - label_scale[0]) / label_scale[1]
                scores[0] = min(max(error, -0.3), 0.3)
            _backward(hidden, output, rows, values, size, units, slopes, scores, knobs)
        if known % 16 == 0:
            pace = np.float32(max(knobs.avg, 3 / (known / 16 + 3)))
            keep = np.float32(1 - 16 * knobs.decay)
            for r in range(len(inputs) + 1):
                row = Index(EMBEDDINGS + (inputs[r - 1] + 1 if r else 0))
                for u in range(Index(UNITS)):
                    hidden[0, row, u] = hidden[0, row, u] * keep + np.float32(1e-20)
                    hidden[1, row, u] += pace * (hidden[0, row, u] - hidden[1, row, u])
            for k in range(Index(outputs)):
                for u in range(Index(UNITS + 1)):
                    output[0, k, u] = output[0, k, u] * keep + np.float32(1e-20)
                    output[1, k, u] += pace * (output[0, k, u] - output[1, k, u])


@kernel(inline=True)
def _encode(x, i, inputs, emphasis, centre, gain, categorical, rows, values):
    """List the rows of the first layer that the inputs reach, and their values."""
    rows[0], values[0] = EMBEDDINGS, 1
    size = Index(1)
    for a in range(Index(len(inputs))):
        j = inputs[a]
        value = x[Index(i), j]
        if categorical[j]:
            rows[size] = (int(max(value, -1)) + 157 * j) & (EMBEDDINGS - 1)
            values[size] = emphasis[a]
        else:
            rows[size] = EMBEDDINGS + 1 + j
            values[size] = scaled(value, centre[j], gain[j]) * emphasis[a]
        size += Index(values[size] != 0)
    return size


@kernel(inline=True)
def _forward(hidden, output, copy, rows, values, size, units, scores):
    for u in range(Index(UNITS)):
        units[u] = 0
    for r in range(size):
        row, value = rows[r], values[r]
        which = Index(copy if row >= EMBEDDINGS else 0)
        for u in range(Index(UNITS)):
            units[u] += value * hidden[which, row, u]
    for u in range(Index(UNITS)):
        units[u] = units[u] if units[u] > 0 else np.float32(0)
    which = Index(copy)
    for k in range(Index(len(scores))):
        a = b = c = d = np.float32(0)
        for u in range(0, UNITS, 4):
            a += units[u] * output[which, k, u]
            b += units[u + 1] * output[which, k, u + 1]
            c += units[u + 2] * output[which, k, u + 2]
            d += units[u + 3] * output[which, k, u + 3]
        scores[k] = a + b + c + d + output[which, k, UNITS]


@kernel(inline=True)
def _backward(hidden, output, rows, values, size, units, slopes, errors, knobs):
    for u in range(Index(UNITS)):
        slopes[u] = 0
    moved = False
    for k in range(Index(len(errors))):
        if abs(errors[k]) < 0.003:
            continue
        moved = True
        error, step = np.float32(errors[k]), np.float32(errors[k] * knobs.out)
        for u in range(Index(UNITS)):
            slopes[u] += error * output[0, k, u]
            output[0, k, u] -= step * units[u]
        output[0, k, UNITS] -= step
    if moved:
        rate = np.float32(knobs.rate)
        for u in range(Index(UNITS)):
            slopes[u] = slopes[u] * rate if units[u] > 0 else np.float32(0)
        for r in range(size):
            row, value = rows[r], values[r]
            for u in range(Index(UNITS)):
                hidden[0, row, u] -= value * slopes[u]
