"""What the other members said of the rows just before, whose labels may be yet to come."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, cast_vote, widened
from driftline.models.blend.memory import Memory, Scales, scaled
from driftline.models.scores import softmax

T = dict(sharp=3.0, floor=0.1)
ROWS = 16
AXES = 24


class Trace(NamedTuple):
    points: np.ndarray  # [AXES, ROWS]
    opinions: np.ndarray  # [ROWS, classes]
    shares: np.ndarray
    state: np.ndarray
    inputs: np.ndarray
    weights: np.ndarray


class Echo(Member):
    votes = 3

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        self.arrays = Trace(
            np.zeros((AXES, ROWS), np.float32),
            np.zeros((ROWS, 0)),
            np.zeros(0),
            np.zeros(2),
            np.zeros(AXES, np.int64),
            np.zeros(AXES),
        )

    def grow(self, layout: Layout) -> None:
        a = self.arrays
        self.arrays = a._replace(
            opinions=widened(a.opinions, (ROWS, layout.classes)),
            shares=widened(a.shares, (layout.classes,)),
        )

    def refresh(self, memory: Memory) -> None:
        chosen = NOTES + np.argsort(-memory.importance[NOTES:], kind="stable")[:AXES]
        self.arrays.inputs[: len(chosen)] = chosen
        self.arrays.weights[: len(chosen)] = memory.importance[chosen]

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(self.arrays, memory.scales, steps, self.first, T["sharp"], T["floor"])


@kernel
def _run(
    trace: Trace, scales: Scales, steps: Steps, first: int, sharp: float, floor: float
) -> None:
    points, opinions, shares, state, inputs, weights = trace
    memo, classes = steps.memo, len(shares)
    spot, distances = np.empty(AXES, np.float32), np.empty(ROWS, np.float32)
    tally, opinion = np.empty(classes), np.empty(classes)
    for i in range(len(steps.x)):
        if not np.isnan(steps.labels[i]):
            continue
        slot = steps.slots[i]
        for r in range(ROWS):
            distances[r] = 0
        for a in range(AXES):
            j = inputs[a]
            spot[a] = weights[a] * scaled(steps.x[i, j], scales.centre[j], scales.gain[j])
            for r in range(Index(ROWS)):
                distances[r] += abs(points[a, r] - spot[a])
        for k in range(classes):
            tally[k] = 0
            opinion[k] = (memo[slot, 1, k] + memo[slot, 2, k] + memo[slot, 7, k]) / 3
        softmax(opinion)
        mean = 0.0
        for r in range(ROWS):
            mean += distances[r] / ROWS
            weight = math.exp(-sharp * distances[r] / (state[1] + 1e-9))
            for k in range(classes):
                tally[k] += weight * opinions[r, k]
        cast_vote(memo, slot, first, tally, floor)
        at = int(state[0]) % ROWS
        cast_vote(memo, slot, first + 1, opinions[(at - 1) % ROWS], 0.05)
        cast_vote(memo, slot, first + 2, shares, 0.006)
        if steps.lasting:
            state[0] += 1
            state[1] += (mean - state[1]) / min(state[0], 200)
            for a in range(AXES):
                points[a, at] = spot[a]
            for k in range(classes):
                opinions[at, k] = opinion[k]
                shares[k] += 0.03 * (opinion[k] - shares[k])
