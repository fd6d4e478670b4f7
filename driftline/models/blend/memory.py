"""The newest labelled rows, which the online members share, and the scale of each input."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.state import Stateful, require, require_within
from driftline.models.blend.inputs import MISSING, NOTES, roles_of, usable_inputs
from driftline.models.blend.member import Steps, widened

CAPACITY = 8_192  # label n is kept at place n & WRAP
WRAP = CAPACITY - 1
# A run's labels are all stored before the members start on it, so they must not look at or past a
# step's `known`, nor back further than REACH.
LONGEST_RUN = 512
REACH = CAPACITY - LONGEST_RUN
REFRESH_EVERY = 1_024
SAMPLE = 256  # rows from which the scales are taken
FAR_OFF = 1e4  # spreads
EVEN_SHARE = 0.2  # importance given to all columns alike, next to 1 by the booster's gains


class Recent(NamedTuple):
    x: np.ndarray  # [CAPACITY, inputs] float32
    y: np.ndarray
    time: np.ndarray
    number: np.ndarray  # the row's place in the stream


class Memory(Stateful):
    saved = ("recent", "count", "origin", "scales", "label_scale", "importance")

    def __init__(self) -> None:
        self.recent = Recent(np.zeros((CAPACITY, 0), np.float32), *np.zeros((3, CAPACITY)))
        self.count = 0
        self.origin = 0.0  # labels count from here, if they lie too far from zero for float32
        self.scales = np.zeros((0, 2), np.float32)  # per input: its centre, one over its spread
        self.label_scale = np.array([0.0, 1.0])  # centre and spread
        self.importance = np.zeros(0)  # per input; sums to one

    def grow(self, layout: Layout) -> None:
        inputs = NOTES + layout.width
        self.roles, self.classes = roles_of(layout), layout.classes
        self.recent = self.recent._replace(x=widened(self.recent.x, (CAPACITY, inputs), MISSING))
        self.scales = widened(self.scales, (inputs, 2))
        self.importance = widened(self.importance, (inputs,))

    @property
    def until_refresh(self) -> int:
        """Labels to go. Refreshes come at each power of two at first, then at a steady pace."""
        stride = min(1 << self.count.bit_length(), REFRESH_EVERY)
        return stride - self.count % stride

    def admit(self, rows: Rows, steps: Steps) -> None:
        """Store a run's labels, and fill in `steps.known`."""
        self.count = _admit(self.recent, self.count, rows.time, rows.number, steps)

    def store(self, steps: Steps) -> None:
        """Store the inputs that go with those labels."""
        _store(self.recent.x, steps.x, steps.labels, steps.known)

    def refresh(self, gains: np.ndarray) -> None:
        """Take new scales. `gains` is the loss that the booster's splits on each input removed."""
        held = min(self.count, REACH)
        # Multiples of the golden ratio fall in step with no cycle of the stream.
        ages = np.arange(held) if held <= SAMPLE else np.arange(SAMPLE) * 0.618034 % 1 * held
        places = (self.count - 1 - ages.astype(np.int64)) & WRAP
        x = self.recent.x[places]
        centre, spread = _centre_and_spread(np.where(x == MISSING, np.nan, x))
        self.scales = np.column_stack([centre, 1 / spread]).astype(np.float32)
        self.label_scale = np.concatenate(_centre_and_spread(self.recent.y[places, None]))
        if abs(self.label_scale[0]) > FAR_OFF * self.label_scale[1]:
            shift, self.label_scale[0] = float(self.label_scale[0]), 0
            self.origin += shift
            self.recent.y[:] -= shift
        even = usable_inputs(x) + 1e-2  # a column that is constant now may not stay so
        even[:NOTES] = 0
        share = _shares(np.sqrt(gains)) + EVEN_SHARE * _shares(even)
        self.importance = _shares(share)

    def check(self) -> None:
        require(0 <= self.count < 2**62, "the blend's count is out of range")
        require_within(self.importance, 0, 1.001, "an input's importance")
        if self.classes:
            require_within(self.recent.y, 0, self.classes, "a remembered class")


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)


def _centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a standard deviation that outliers do not move."""
    ordered = np.sort(x.T, axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    ranks = np.rint(last[:, None] * np.array([0, 0.05, 0.5, 0.95, 1])).astype(np.int64)
    least, low, centre, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, 1).T)
    spread = np.where(high > low, (high - low) / 3.3, (most - least) / 2)
    return centre, np.where(spread > 1e-30, spread, np.maximum(np.abs(centre), 1) / 2)


@kernel(inner=True)
def scaled(value: float, scales: np.ndarray, j: int) -> float:
    """Input `j` in standard deviations, squeezed to stay within eight. If missing, it is zero."""
    distance = (np.float64(value) - scales[j, 0]) * scales[j, 1] if value != MISSING else 0.0
    return distance / (1 + abs(distance) / 8)


@kernel(lean=True)
def _admit(recent: Recent, count: int, time: np.ndarray, number: np.ndarray, steps: Steps) -> int:
    for i in range(len(steps.slots)):
        steps.known[i] = count
        if not np.isnan(steps.labels[i]):
            place, slot = count & WRAP, steps.slots[i]
            recent.y[place] = steps.labels[i]
            recent.time[place], recent.number[place] = time[slot], number[slot]
            count += 1
    return count


@kernel(lean=True)
def _store(kept: np.ndarray, x: np.ndarray, labels: np.ndarray, known: np.ndarray) -> None:
    for i in range(len(labels)):
        if not np.isnan(labels[i]):
            place = known[i] & WRAP
            for j in range(x.shape[1]):
                kept[place, j] = x[i, j]
