"""Nearest neighbours among the newest labels, on the columns that matter most."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, cast_vote
from driftline.models.blend.memory import WRAP, Memory, scaled

T = dict(window=1024, short=48, k=8, axes=24, sharp=8.0, floor=0.1, power=1.0)


class Knobs(NamedTuple):
    short: int
    k: int
    sharp: float
    floor: float


class Space(NamedTuple):
    points: np.ndarray  # [AXES, WINDOW] float32; label n is at n % WINDOW
    inputs: np.ndarray  # [AXES]
    axes: np.ndarray  # [AXES, 4] float32: centre, gain, weight, and the most that it may add


class Neighbours(Member):
    """Votes twice: by the whole window, and by its newest rows."""

    votes = 2

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        axes = T["axes"]
        self.arrays = Space(
            np.zeros((axes, T["window"]), np.float32),
            np.zeros(axes, np.int64),
            np.zeros((axes, 4), np.float32),
        )

    def refresh(self, memory: Memory) -> None:
        points, inputs, axes = self.arrays
        chosen = NOTES + np.argsort(-memory.importance[NOTES:], kind="stable")[: len(inputs)]
        weight = memory.importance[chosen] ** T["power"]
        coded = memory.roles.categorical[chosen]
        inputs[: len(chosen)] = chosen
        axes[: len(chosen)] = np.column_stack(
            [
                memory.scales.centre[chosen],
                np.where(coded, 0, memory.scales.gain[chosen]),
                weight,
                weight * np.where(coded, 1, 16),
            ]
        )
        _refill(self.arrays, memory.recent.x, memory.count)

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(
            self.arrays,
            memory.recent.y,
            steps,
            self.first,
            Knobs(T["short"], T["k"], T["sharp"], T["floor"]),
        )


@kernel(inline=True)
def _position(axes: np.ndarray, a: int, value: float) -> float:
    """Codes, which have no gain, lie so far apart that any two differ by the axis's most."""
    spot = scaled(value, axes[a, 0], axes[a, 1]) if axes[a, 1] else max(value, -1.0)
    return np.float32(spot * axes[a, 2])


@kernel
def _refill(space: Space, x: np.ndarray, count: int) -> None:
    points, inputs, axes = space
    window = points.shape[1]
    for n in range(max(count - window, 0), count):
        for a in range(len(inputs)):
            points[a, n & (window - 1)] = _position(axes, a, x[n & WRAP, inputs[a]])


@kernel
def _run(space: Space, y: np.ndarray, steps: Steps, first: int, knobs: Knobs) -> None:
    points, inputs, axes = space
    x, memo, window = steps.x, steps.memo, points.shape[1]
    distances = np.empty(window, np.float32)
    nearest, labels = np.empty(knobs.k, np.float32), np.empty(knobs.k)
    tally = np.empty(memo.shape[2])
    for i in range(len(x)):
        known, slot = steps.known[i], steps.slots[i]
        if not np.isnan(steps.labels[i]):
            for a in range(len(inputs)):
                points[a, known & (window - 1)] = _position(axes, a, x[i, inputs[a]])
            continue
        held = min(known, window)
        for n in range(Index(held)):
            distances[n] = 0
        for a in range(Index(len(inputs))):
            spot, most = _position(axes, a, x[i, inputs[a]]), axes[a, 3]
            for n in range(Index(held if most else 0)):
                gap = abs(points[a, n] - spot)
                distances[n] += gap if gap < most else most
        for r in range(knobs.k):
            nearest[r], labels[r] = np.inf, 0
        age = 0
        for vote in range(2):
            worst = nearest[knobs.k - 1]
            while age < min(held, window if vote else knobs.short):
                age += 1
                distance = distances[Index((known - age) & (window - 1))]
                if distance < worst:
                    r = knobs.k - 1
                    while r and nearest[r - 1] > distance:
                        nearest[r], labels[r] = nearest[r - 1], labels[r - 1]
                        r -= 1
                    nearest[r], labels[r] = distance, y[(known - age) & WRAP]
                    worst = nearest[knobs.k - 1]
            for k in range(len(tally)):
                tally[k] = 0
            total = 1e-12
            for r in range(min(knobs.k, held)):
                weight = math.exp(-knobs.sharp * (nearest[r] - nearest[0]) / (nearest[r] + 1e-9))
                total += weight
                if steps.classify:
                    tally[int(labels[r])] += weight
                else:
                    tally[0] += weight * labels[r]
            if steps.classify:
                cast_vote(memo, slot, first + vote, tally, knobs.floor)
            else:
                memo[slot, first + vote, 0] = tally[0] / total
