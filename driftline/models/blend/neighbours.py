"""Nearest neighbours among the newest labels, on the columns that matter most."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.features.history import HISTORY_WIDTH
from driftline.models.blend.buffer import MAX_SCALED, ReplayBuffer, scaled
from driftline.models.blend.member import Index, Member, MemberSteps, write_classes

# Tuned on the streams of docs/benchmarks.md.
MAX_POINTS, AXES, LANES, NEAREST = 2_048, 24, 64, 8
HALF_LIVES = (100, 1_500, 30_000)  # per prediction: the age in labels that doubles a distance
IMPORTANCE_POWER = 0.7  # of a column's importance, by which its axis is stretched
CATEGORY_GAP = 1.4  # between two categories, in standard deviations of a number
SHARPNESS = 8.0  # how fast a point's weight falls as it lies further off than the nearest
CLASS_PRIOR = 0.1  # next to 1 for the nearest point

FAR, DOUBLING = 0x7F000000, 1 << 23  # the bits of a huge float32, and those that double one


class Points(NamedTuple):
    coordinates: np.ndarray  # [AXES, size] float32, a power of two; point n is at n % size
    inputs: np.ndarray  # [AXES]
    weights: np.ndarray  # [AXES] float32; negative for a column of categories


class SearchWorkspace(NamedTuple):
    distances: np.ndarray  # [size] float32
    lanes: np.ndarray  # [LANES] int32
    votes: np.ndarray  # [outputs]


class Neighbours(Member):
    """Predicts three times, with less and less favour for the newest rows."""

    name = "neighbours"
    start_weights: ClassVar[tuple[float, ...]] = (0.04, 0.08, 0.08)
    saved: ClassVar[tuple[str, ...]] = ("points",)
    size = MAX_POINTS

    def reset(self) -> None:
        coordinates = np.zeros((AXES, self.size), np.float32)
        self.points = Points(coordinates, np.zeros(AXES, np.int64), np.zeros(AXES, np.float32))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        distances, lanes = np.zeros(self.size, np.float32), np.zeros(LANES, np.int32)
        self.search = SearchWorkspace(distances, lanes, np.zeros(layout.outputs))

    def refresh(self, buffer: ReplayBuffer) -> None:
        self.place_all(buffer, buffer.x, buffer.history.count)

    def place_all(self, buffer: ReplayBuffer, x: np.ndarray, count: int) -> None:
        """Choose the axes anew, and place the last of `count` rows, which `x` holds as a ring."""
        chosen = (
            np.argsort(-buffer.importance[HISTORY_WIDTH:], kind="stable")[:AXES] + HISTORY_WIDTH
        )
        signs = np.where(buffer.categorical[chosen], -1, 1)
        self.points.inputs[: len(chosen)] = chosen
        self.points.weights[: len(chosen)] = signs * buffer.importance[chosen] ** IMPORTANCE_POWER
        _place_all(self.points, buffer.scales, x, count)

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        y = buffer.history.arrays.labels
        _run(self.points, self.search, buffer.scales, y, steps, self.first)

    def check(self) -> None:
        require_within(self.points.inputs, 0, HISTORY_WIDTH + self.layout.width, "an axis")


@kernel(lean=True)
def _run(
    points: Points,
    search: SearchWorkspace,
    scales: np.ndarray,
    y: np.ndarray,
    steps: MemberSteps,
    first: int,
) -> None:
    for i in range(len(steps.x)):
        if not np.isnan(steps.labels[i]):
            place(points, scales, steps.x[i], steps.known[i])
            continue
        measure(points, scales, steps.x[i], False, search.distances)
        for turn in range(len(HALF_LIVES)):
            fill_lanes(search, steps.known[i], DOUBLING // HALF_LIVES[turn])
            vote(search, y, steps.known[i], steps, i, first + turn)


@kernel(inner=True)
def _coordinate(points: Points, scales: np.ndarray, axis: int, row: np.ndarray) -> np.float32:
    """Codes of categories are set two apart, which is more than CATEGORY_GAP."""
    j, weight = points.inputs[axis], points.weights[axis]
    return np.float32(weight * (scaled(row[j], scales, j) if weight > 0 else 2 * max(row[j], -1.0)))


@kernel(inner=True)
def place(points: Points, scales: np.ndarray, row: np.ndarray, n: int) -> None:
    """Make the row point `n`."""
    at = n & (points.coordinates.shape[1] - 1)
    for axis in range(AXES):
        if points.weights[axis]:
            points.coordinates[axis, at] = _coordinate(points, scales, axis, row)


@kernel(lean=True)
def _place_all(points: Points, scales: np.ndarray, x: np.ndarray, count: int) -> None:
    for n in range(max(count - points.coordinates.shape[1], 0), count):
        place(points, scales, x[n & (len(x) - 1)], n)


@kernel(inner=True)
def measure(
    points: Points, scales: np.ndarray, row: np.ndarray, squared: bool, distances: np.ndarray
) -> None:
    """From the row to every point: the sum of the gaps along the axes, or of their squares."""
    coordinates, _, weights = points
    for n in range(len(distances)):
        distances[n] = 0
    for axis in range(AXES):
        if not weights[axis]:
            break
        own = _coordinate(points, scales, axis, row)
        most = np.float32(-CATEGORY_GAP * weights[axis] if weights[axis] < 0 else 2 * MAX_SCALED)
        for n in range(len(distances)):
            gap = abs(coordinates[axis, n] - own)
            gap = gap if gap < most else most
            distances[n] += gap * gap if squared else gap


@kernel(inner=True)
def fill_lanes(search: SearchWorkspace, count: int, ageing: int) -> None:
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
            key = np.int32((bits + age * ageing) & -MAX_POINTS | age)
            lanes[lane] = min(lanes[lane], key if age < held else np.int32(FAR))


@kernel(inner=True)
def next_nearest(lanes: np.ndarray, taken: np.int32) -> np.int32:
    key = np.int32(FAR)
    for lane in range(len(lanes)):
        key = min(key, lanes[lane] if lanes[lane] > taken else np.int32(FAR))
    return key


@kernel(inner=True)
def vote(
    search: SearchWorkspace, y: np.ndarray, count: int, steps: MemberSteps, i: int, at: int
) -> None:
    """Predict by the nearest in the lanes. `y` holds the labels of the `count` points as a ring."""
    votes = search.votes
    for k in range(len(votes)):
        votes[k] = 0
    total, least, key = 1e-12, 0.0, np.int32(-1)
    for rank in range(min(NEAREST, count)):
        key = next_nearest(search.lanes, key)
        label = y[(count - 1 - (key & (MAX_POINTS - 1))) & (len(y) - 1)]
        distance = float(np.int32(key & -MAX_POINTS).view(np.float32))
        least = least if rank else distance
        weight = math.exp(-SHARPNESS * (distance - least) / (distance + 1e-9))
        total += weight
        if steps.classify:
            votes[int(label)] += weight
        else:
            votes[0] += weight * label
    if steps.classify:
        write_classes(steps, i, at, votes, CLASS_PRIOR)
    else:
        steps.predictions[steps.slots[i], at, 0] = votes[0] / total
