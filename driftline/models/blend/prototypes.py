"""Means of rows that lie close and share a class: a long memory, with the noise averaged out."""

from typing import NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.features.history import HISTORY_WIDTH
from driftline.models.blend import neighbours
from driftline.models.blend.buffer import MISSING, ReplayBuffer
from driftline.models.blend.member import MemberSteps, follows_its_prediction

# Tuned on the streams of docs/benchmarks.md.
SIZE = 512
MAX_MASS = 30.0  # rows that a prototype averages, so that it can follow a moving class
MISTAKE_DECAY = 0.6  # what is left of its mass when it is nearest to a row of another class
MIN_MASS = 0.5  # below which it then goes over to that class
LIFE_PER_MASS = 200.0  # labels for which each unit of mass keeps an idle one from being replaced


class PrototypeTable(NamedTuple):
    x: np.ndarray  # [SIZE, inputs] float32
    y: np.ndarray
    mass: np.ndarray
    expiry: np.ndarray  # the lowest is replaced first


class Prototypes(neighbours.Neighbours):
    """For classes: predicts once, by the nearest means."""

    name = "prototypes"
    start_weights = (0.1,)
    saved = ("points", "table")
    size = SIZE

    def reset(self) -> None:
        super().reset()
        self.table = PrototypeTable(np.zeros((SIZE, 0), np.float32), *np.zeros((3, SIZE)))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        x = enlarged(self.table.x, (SIZE, HISTORY_WIDTH + layout.width), MISSING)
        self.table = self.table._replace(x=x)

    def refresh(self, buffer: ReplayBuffer) -> None:
        self.place_all(buffer, self.table.x, min(buffer.history.count, SIZE))

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        inputs = buffer.scales, buffer.categorical
        _run(self.points, self.search, self.table, inputs, steps, self.first)

    def check(self) -> None:
        super().check()
        require_within(self.table.y, 0, self.layout.classes, "a prototype's class")


@kernel(lean=True)
def _run(
    points: neighbours.Points,
    search: neighbours.SearchWorkspace,
    table: PrototypeTable,
    inputs: tuple[np.ndarray, np.ndarray],
    steps: MemberSteps,
    first: int,
) -> None:
    (scales, categorical), (means, y, mass, expiry) = inputs, table
    for i in range(len(steps.x)):
        row, label, known = steps.x[i], steps.labels[i], steps.known[i]
        count = min(known, SIZE)
        if not follows_its_prediction(steps, i):
            neighbours.measure(points, scales, row, True, search.distances)
            neighbours.fill_lanes(search, count, 0)
        if np.isnan(label):
            neighbours.vote(search, y, count, steps, i, first)
            continue
        at = (count - 1 - int(neighbours.next_nearest(search.lanes, np.int32(-1)))) & (SIZE - 1)
        at = known if known < SIZE else _assign(table, at, label)
        y[at], mass[at] = label, min(mass[at] + 1, MAX_MASS)
        expiry[at] = known + LIFE_PER_MASS * mass[at]
        for j in range(HISTORY_WIDTH, len(row)):
            mean, value = means[at, j], row[j]
            is_averaged = not categorical[j] and min(mean, value) > MISSING and mass[at] > 1
            means[at, j] = mean + (value - mean) / mass[at] if is_averaged else value
        neighbours.place(points, scales, means[at], at)


@kernel(inner=True)
def _assign(table: PrototypeTable, nearest: int, label: float) -> int:
    """The prototype that takes in a row: the nearest, unless it stays with another class."""
    if table.y[nearest] == label:
        return nearest
    table.mass[nearest] *= MISTAKE_DECAY
    if table.mass[nearest] < MIN_MASS:
        return nearest
    oldest = 0
    for at in range(SIZE):
        oldest = at if table.expiry[at] < table.expiry[oldest] else oldest
    table.mass[oldest] = 0
    return oldest
