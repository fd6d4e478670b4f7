"""Distances on the columns that matter most, and the vote of the nearest points."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.models.blend.inputs import NOTES
from driftline.models.blend.member import Index, Member, Steps, cast_vote
from driftline.models.blend.memory import Memory, scaled

AXES = 24
POWER = 0.7  # of a column's importance, by which its axis is stretched
LANES = 64
NEAREST = 8
SHARPNESS = 8.0  # how fast a point's say falls as it lies further off than the nearest
AGES = 2_048  # no space has more points
FAR, DOUBLING = 0x7F000000, 1 << 23  # the bits of a huge float32, and those that double one


class Space(NamedTuple):
    points: np.ndarray  # [AXES, size] float32, a power of two; point n is at n % size
    inputs: np.ndarray  # [AXES]
    weights: np.ndarray  # [AXES] float32; negative for a column of categories


class Search(NamedTuple):
    """Room for one query."""

    distances: np.ndarray  # [size] float32
    lanes: np.ndarray  # [LANES] int32
    tally: np.ndarray  # [outputs]


class SpatialMember(Member):
    """A member that keeps points, and votes by the nearest."""

    size: int
    arrays: Space

    def reset(self) -> None:
        points = np.zeros((AXES, self.size), np.float32)
        self.arrays = Space(points, np.zeros(AXES, np.int64), np.zeros(AXES, np.float32))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        distances, lanes = np.zeros(self.size, np.float32), np.zeros(LANES, np.int32)
        self.search = Search(distances, lanes, np.zeros(layout.outputs))

    def lay_out(self, memory: Memory, x: np.ndarray, count: int) -> None:
        """Choose the axes anew, and place the last of `count` rows, which `x` holds as a ring."""
        chosen = NOTES + np.argsort(-memory.importance[NOTES:], kind="stable")[:AXES]
        signs = np.where(memory.roles.categorical[chosen], -1, 1)
        self.arrays.inputs[: len(chosen)] = chosen
        self.arrays.weights[: len(chosen)] = signs * memory.importance[chosen] ** POWER
        _place_all(self.arrays, memory.scales, x, count)

    def check(self) -> None:
        require_within(self.arrays.inputs, 0, NOTES + self.layout.width, "an axis")


@kernel(inner=True)
def _position(space: Space, scales: np.ndarray, axis: int, x: np.ndarray, i: int) -> np.float32:
    j, weight = space.inputs[axis], space.weights[axis]
    return np.float32(
        weight * (scaled(x[i, j], scales, j) if weight > 0 else 2 * max(x[i, j], -1.0))
    )


@kernel(inner=True)
def place(space: Space, scales: np.ndarray, x: np.ndarray, i: int, n: int) -> None:
    """Make row `i` point `n`."""
    for axis in range(AXES):
        if space.weights[axis]:
            space.points[axis, n & (space.points.shape[1] - 1)] = _position(
                space, scales, axis, x, i
            )


@kernel(lean=True)
def _place_all(space: Space, scales: np.ndarray, x: np.ndarray, count: int) -> None:
    for n in range(max(count - space.points.shape[1], 0), count):
        place(space, scales, x, n & (len(x) - 1), n)


@kernel(inner=True)
def measure(
    space: Space, scales: np.ndarray, x: np.ndarray, i: int, squared: bool, distances: np.ndarray
) -> None:
    """From row `i` to every point: the sum of the gaps along the axes, or of their squares."""
    points, _, weights = space
    for n in range(len(distances)):
        distances[n] = 0
    for axis in range(AXES):
        if not weights[axis]:
            break
        spot = _position(space, scales, axis, x, i)
        most = np.float32(-1.4 * weights[axis] if weights[axis] < 0 else 16)  # codes differ or not
        for n in range(len(distances)):
            gap = abs(points[axis, n] - spot)
            gap = gap if gap < most else most
            distances[n] += gap * gap if squared else gap


@kernel(inner=True)
def fill_lanes(search: Search, count: int, ageing: int) -> None:
    """Deal the points out in turn and keep each lane's nearest: close ones seldom share a lane.

    A distance's bits sort as it does, and adding to them multiplies it. With the point's age in the
    lowest bits, one number holds all that a vote needs, and the search is vectorised.
    """
    distances, lanes, _ = search
    held, wrap = np.int32(min(count, len(distances))), len(distances) - 1
    for lane in range(len(lanes)):
        lanes[lane] = FAR
    for block in range(len(distances) // len(lanes)):
        start = block * len(lanes)
        for lane in range(len(lanes)):
            age = np.int32((count - 1 - start - lane) & wrap)
            bits = np.float32(distances[Index(start) + Index(lane)]).view(np.int32)
            key = np.int32((bits + age * ageing) & -AGES | age)
            lanes[lane] = min(lanes[lane], key if age < held else np.int32(FAR))


@kernel(inner=True)
def next_nearest(lanes: np.ndarray, taken: np.int32) -> np.int32:
    key = np.int32(FAR)
    for lane in range(len(lanes)):
        key = min(key, lanes[lane] if lanes[lane] > taken else np.int32(FAR))
    return key


@kernel(inner=True)
def vote(search: Search, y: np.ndarray, count: int, steps: Steps, i: int, row: int) -> None:
    """By the nearest in the lanes. `y` holds the labels of the `count` points as a ring."""
    tally = search.tally
    for k in range(len(tally)):
        tally[k] = 0
    total, least, key = 1e-12, 0.0, np.int32(-1)
    for rank in range(min(NEAREST, count)):
        key = next_nearest(search.lanes, key)
        label = y[(count - 1 - (key & (AGES - 1))) & (len(y) - 1)]
        distance = float(np.int32(key & -AGES).view(np.float32))
        least = least if rank else distance
        weight = math.exp(-SHARPNESS * (distance - least) / (distance + 1e-9))
        total += weight
        if steps.classify:
            tally[int(label)] += weight
        else:
            tally[0] += weight * label
    if steps.classify:
        cast_vote(steps.memo, steps.slots[i], row, tally, 0.1)
    else:
        steps.memo[steps.slots[i], row, 0] = tally[0] / total
