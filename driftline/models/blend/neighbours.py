"""Nearest neighbours among the newest labels, on the columns that matter most."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require_within
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, cast_vote
from driftline.models.blend.memory import WRAP, Memory, scaled

WINDOW = 2_048  # labels; a power of two
AXES = 24
LANES = 64  # the first vote is among so many of the newest rows
NEAREST = 8
SHARPNESS = 8.0  # how fast a neighbour's say falls as it lies further off than the nearest
FAR = 0x7F000000  # the bits of a huge float32


class Space(NamedTuple):
    points: np.ndarray  # [AXES, WINDOW] float32; label n is at n % WINDOW
    inputs: np.ndarray  # [AXES]
    weights: np.ndarray  # [AXES] float32; negative for a column of categories


class Neighbours(Member):
    """Votes twice: by the newest rows, and by the whole window."""

    name = "neighbours"
    start_weights = (0.05, 0.1)

    def reset(self) -> None:
        points = np.zeros((AXES, WINDOW), np.float32)
        self.arrays = Space(points, np.zeros(AXES, np.int64), np.zeros(AXES, np.float32))

    def refresh(self, memory: Memory) -> None:
        chosen = memory.leading_columns(AXES)
        signs = np.where(memory.roles.categorical[chosen], -1, 1)
        self.arrays.inputs[: len(chosen)] = chosen
        self.arrays.weights[: len(chosen)] = signs * memory.importance[chosen]
        _refill(self.arrays, memory.scales, memory.recent.x, memory.count)

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(self.arrays, memory.scales, memory.recent.y, steps, self.first)

    def check(self) -> None:
        require_within(self.arrays.inputs, 0, NOTES + self.layout.width, "a neighbour's axis")


@kernel(lean=True)
def _position(space: Space, scales: np.ndarray, axis: int, x: np.ndarray, i: int) -> np.float32:
    j, weight = space.inputs[axis], space.weights[axis]
    return np.float32(weight * (scaled(x[i, j], scales, j) if weight > 0 else max(x[i, j], -1.0)))


@kernel(lean=True)
def _refill(space: Space, scales: np.ndarray, x: np.ndarray, count: int) -> None:
    for n in range(max(count - WINDOW, 0), count):
        for axis in range(AXES):
            if space.weights[axis]:
                space.points[axis, n & (WINDOW - 1)] = _position(space, scales, axis, x, n & WRAP)


@kernel
def _run(
    space: Space,
    scales: np.ndarray,
    y: np.ndarray,
    steps: Steps,
    first: int,
) -> None:
    points, _, weights = space
    distances, keys = np.empty(points.shape[1], np.float32), np.empty(points.shape[1], np.int32)
    lanes, tally = np.empty(LANES, np.int32), np.empty(steps.memo.shape[2])
    for i in range(len(steps.x)):
        known, asked = steps.known[i], np.isnan(steps.labels[i])
        for n in range(len(distances) if asked else 0):
            distances[n] = 0
        for axis in range(AXES):
            if not weights[axis]:
                break
            spot = _position(space, scales, axis, steps.x, i)
            most = np.float32(-weights[axis] if weights[axis] < 0 else 16)  # codes differ or not
            for n in range(len(distances) if asked else 0):
                gap = abs(points[axis, n] - spot)
                distances[n] += gap if gap < most else most
            if not asked:
                points[axis, known & (WINDOW - 1)] = spot
        if not asked:
            continue
        # A distance's bits sort as it does. With the age in the lowest ones, one number has both.
        for n in range(len(keys)):
            bits = np.float32(distances[n]).view(np.int32)
            keys[n] = bits & -WINDOW | (known - 1 - n) & (WINDOW - 1) if n < known else FAR
        for vote in range(2):
            _fill_lanes(keys, known, vote > 0, lanes)
            _vote(lanes, y, tally, steps, i, first + vote)


@kernel(lean=True)
def _fill_lanes(keys: np.ndarray, known: int, whole: bool, lanes: np.ndarray) -> None:
    """The newest rows, or each lane's nearest: two close neighbours seldom share a lane."""
    for lane in range(len(lanes)):
        lanes[lane] = FAR if whole else keys[(known - 1 - lane) & (WINDOW - 1)]
    for block in range(len(keys) // len(lanes) if whole else 0):
        start = Index(block * len(lanes))
        for lane in range(len(lanes)):
            lanes[lane] = min(lanes[lane], keys[start + Index(lane)])


@kernel(lean=True)
def _vote(
    lanes: np.ndarray,
    y: np.ndarray,
    tally: np.ndarray,
    steps: Steps,
    i: int,
    row: int,
) -> None:
    for k in range(len(tally)):
        tally[k] = 0
    total, least, taken = 1e-12, 0.0, np.int32(-1)
    for rank in range(min(NEAREST, steps.known[i])):
        key = np.int32(FAR)
        for lane in range(len(lanes)):
            key = min(key, lanes[lane] if lanes[lane] > taken else np.int32(FAR))
        taken, n = key, steps.known[i] - 1 - (key & (WINDOW - 1))
        distance = np.int32(key & -WINDOW).view(np.float32)
        least = least if rank else distance
        weight = math.exp(-SHARPNESS * (distance - least) / (distance + 1e-9))
        total += weight
        if steps.classify:
            tally[int(y[n & WRAP])] += weight
        else:
            tally[0] += weight * y[n & WRAP]
    if steps.classify:
        cast_vote(steps.memo, steps.slots[i], row, tally, 0.1)
    else:
        steps.memo[steps.slots[i], row, 0] = tally[0] / total
