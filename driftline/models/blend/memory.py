"""The newest labelled rows, which the online members share, and the scale of each input."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.state import Stateful, require, require_within
from driftline.models.blend.inputs import MISSING, NOTES, Roles, roles_of, usable_inputs
from driftline.models.blend.member import Index, Steps, widened

CAPACITY = 8_192  # label n is kept at place n & WRAP
WRAP = CAPACITY - 1
# A run's labels are all stored before the members start on it, so they may not look back further
# than REACH, nor past a step's `known`.
LONGEST_RUN = 512
REACH = CAPACITY - LONGEST_RUN
REFRESH_EVERY = 1_024
SAMPLE = 384  # rows from which the scales are taken


class Recent(NamedTuple):
    x: np.ndarray  # [CAPACITY, inputs] float32
    y: np.ndarray
    time: np.ndarray
    number: np.ndarray  # the row's place in the stream


class Scales(NamedTuple):
    centre: np.ndarray  # [inputs] float32
    gain: np.ndarray  # [inputs] float32: one over the spread
    label: np.ndarray  # the labels' centre and spread


class Memory(Stateful):
    saved = ("recent", "scales", "count", "usable", "importance")

    def __init__(self) -> None:
        self.count = 0
        self.recent = Recent(np.zeros((CAPACITY, 0), np.float32), *np.zeros((3, CAPACITY)))
        self.scales = Scales(np.zeros(0, np.float32), np.zeros(0, np.float32), np.array([0.0, 1]))
        self.usable = np.zeros(0, bool)
        self.importance = np.zeros(0)  # sums to one over the usable inputs
        self.roles: Roles = roles_of(Layout())

    def grow(self, layout: Layout) -> None:
        shape = (NOTES + layout.width,)
        self.roles, self.classes = roles_of(layout), layout.classes
        self.recent = self.recent._replace(x=widened(self.recent.x, (CAPACITY, *shape), MISSING))
        centre, gain, label = self.scales
        self.scales = Scales(widened(centre, shape), widened(gain, shape), label)
        self.usable, self.importance = widened(self.usable, shape), widened(self.importance, shape)

    @property
    def until_refresh(self) -> int:
        """Labels to go. Refreshes come at each power of two at first, then at a steady pace."""
        stride = min(1 << self.count.bit_length(), REFRESH_EVERY)
        return stride - self.count % stride

    def admit(self, rows: Rows, slots: np.ndarray, labels: np.ndarray, known: np.ndarray) -> None:
        """Store a run's labels, and note in `known` how many came before each step."""
        self.count = _admit(self.recent, self.count, rows.time, rows.number, slots, labels, known)

    def store(self, steps: Steps) -> None:
        _store(self.recent.x, steps)

    def refresh(self, gains: np.ndarray) -> None:
        """Take new scales. `gains` is the loss that the booster's splits on each input removed."""
        held = min(self.count, REACH)
        ages = np.linspace(0, held - 1, min(held, SAMPLE)).astype(np.int64)
        places = (self.count - 1 - ages) & WRAP
        x = self.recent.x[places]
        centre, spread = _centre_and_spread(np.where(x == MISSING, np.nan, x))
        label = np.concatenate(_centre_and_spread(self.recent.y[places, None]))
        self.scales = Scales(centre.astype(np.float32), (1 / spread).astype(np.float32), label)
        varied = usable_inputs(x, self.roles)
        self.usable = varied.copy()
        self.usable[NOTES:] = True  # a column that is constant now may not stay so
        share = np.sqrt(gains / gains.sum()) if gains.any() else gains
        share = share + 0.2 * varied * (np.arange(len(share)) >= NOTES) * max(share.sum(), 1) / max(
            varied[NOTES:].sum(), 1
        )
        share = (share + 1e-4) * self.usable
        self.importance = share / share.sum() if share.any() else share

    def check(self) -> None:
        require(0 <= self.count < 2**62, "the blend's count of labels is out of range")
        require_within(self.importance, 0, 1.001, "an input's importance")
        if self.classes:
            require_within(self.recent.y, 0, self.classes, "a remembered class")


def _centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a standard deviation that outliers do not move."""
    ordered = np.sort(x.T, axis=1)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=1) - 1, 0)
    ranks = np.rint(last[:, None] * np.array([0, 0.05, 0.5, 0.95, 1])).astype(np.int64)
    least, low, centre, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, 1).T)
    spread = np.where(high > low, (high - low) / 3.3, (most - least) / 2).astype(np.float64)
    return centre, np.where(spread > 1e-30, spread, np.maximum(np.abs(centre), 1) / 2)


@kernel(inline=True)
def scaled(value: float, centre: float, gain: float) -> float:
    """In standard deviations, squeezed so that it stays within eight. A missing value is zero."""
    distance = (np.float64(value) - centre) * gain if value != MISSING else 0.0
    return distance / (1 + abs(distance) / 8)


@kernel
def _admit(
    recent: Recent,
    count: int,
    time: np.ndarray,
    number: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
    known: np.ndarray,
) -> int:
    for i in range(len(slots)):
        known[i] = count
        if not np.isnan(labels[i]):
            place = count & WRAP
            recent.y[place] = labels[i]
            recent.time[place], recent.number[place] = time[slots[i]], number[slots[i]]
            count += 1
    return count


@kernel
def _store(kept: np.ndarray, steps: Steps) -> None:
    x, labels, known = steps.x, steps.labels, steps.known
    for i in range(len(labels)):
        if not np.isnan(labels[i]):
            place = Index(known[i] & WRAP)
            for j in range(Index(x.shape[1])):
                kept[place, j] = x[i, j]
