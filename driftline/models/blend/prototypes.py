"""Means of rows that lie close and share a class: a long memory, with the noise averaged out."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require_within
from driftline.models.blend.inputs import MISSING, NOTES
from driftline.models.blend.member import Steps, widened
from driftline.models.blend.memory import Memory
from driftline.models.blend.space import (
    Search,
    Space,
    SpatialMember,
    fill_lanes,
    measure,
    next_nearest,
    place,
    vote,
)

SIZE = 512
MOST_MASS = 30.0  # rows that a prototype averages, so that it can follow a moving class
WRONGED = 0.6  # what is left of its mass when it is nearest to a row of another class
SHELTER = 200.0  # labels for which each unit of mass keeps an idle prototype from being replaced


class Herd(NamedTuple):
    x: np.ndarray  # [SIZE, inputs] float32
    y: np.ndarray
    mass: np.ndarray
    expiry: np.ndarray  # the lowest is replaced first


class Prototypes(SpatialMember):
    """For classes: votes once, by the nearest means."""

    name = "prototypes"
    start_weights = (0.1,)
    saved = ("arrays", "herd")
    size = SIZE

    def reset(self) -> None:
        super().reset()
        self.herd = Herd(np.zeros((SIZE, 0), np.float32), *np.zeros((3, SIZE)))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        self.herd = self.herd._replace(
            x=widened(self.herd.x, (SIZE, NOTES + layout.width), MISSING)
        )

    def refresh(self, memory: Memory) -> None:
        self.lay_out(memory, self.herd.x, min(memory.count, SIZE))

    def run(self, steps: Steps, memory: Memory) -> None:
        view = (memory.scales, memory.roles.categorical)
        _run(self.arrays, self.search, self.herd, view, steps, self.first)

    def check(self) -> None:
        super().check()
        require_within(self.herd.y, 0, self.layout.classes, "a prototype's class")


@kernel(lean=True)
def _run(
    space: Space,
    search: Search,
    herd: Herd,
    view: tuple[np.ndarray, np.ndarray],
    steps: Steps,
    first: int,
) -> None:
    (scales, categorical), x = view, steps.x
    for i in range(len(x)):
        label, known = steps.labels[i], steps.known[i]
        count = min(known, SIZE)
        # A label that comes right after its own prediction finds the search done.
        if not (i and steps.slots[i] == steps.slots[i - 1] and np.isnan(steps.labels[i - 1])):
            measure(space, scales, x, i, True, search.distances)
            fill_lanes(search, count, 0)
        if np.isnan(label):
            vote(search, herd.y, count, steps, i, first)
            continue
        at = (count - 1 - int(next_nearest(search.lanes, np.int32(-1)))) & (SIZE - 1)
        at = known if known < SIZE else _claim(herd, at, label)
        herd.y[at], herd.mass[at] = label, min(herd.mass[at] + 1, MOST_MASS)
        herd.expiry[at] = known + SHELTER * herd.mass[at]
        for j in range(NOTES, x.shape[1]):
            mean, value = herd.x[at, j], x[i, j]
            is_averaged = not categorical[j] and min(mean, value) > MISSING and herd.mass[at] > 1
            herd.x[at, j] = mean + (value - mean) / herd.mass[at] if is_averaged else value
        place(space, scales, herd.x, at, at)


@kernel(inner=True)
def _claim(herd: Herd, nearest: int, label: float) -> int:
    """The prototype that takes in a row: the nearest, unless it holds out for another class."""
    if herd.y[nearest] == label:
        return nearest
    herd.mass[nearest] *= WRONGED
    if herd.mass[nearest] < 0.5:
        return nearest
    idlest = 0
    for at in range(SIZE):
        idlest = at if herd.expiry[at] < herd.expiry[idlest] else idlest
    herd.mass[idlest] = 0
    return idlest
