"""The members' inputs: a row's history features, then its columns. The newest are kept."""

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import Stateful, require_within
from driftline.features.history import (
    CAPACITY,
    DEVIATIONS,
    HISTORY_WIDTH,
    LAST_LABEL,
    LOOKBACK,
    MEAN_RATES,
    WRAP,
    History,
)

MISSING = -(2.0**116)  # below any value, so that trees can split on it
GOLDEN_RATIO = 0.618034  # its multiples fall in step with no cycle of the stream
NORMAL_RANGE = 3.3  # standard deviations from a normal's 5th percentile to its 95th: 2 * 1.645

# Tuned on the streams of docs/benchmarks.md.
REFRESH_EVERY = 1_024  # labels
SAMPLE = 256  # rows from which the scales are taken
MAX_OFFSET = 1e4  # spreads from the origin, beyond which the labels get a new one
MAX_SCALED = 8  # standard deviations
EVEN_SHARE = 0.2  # importance given to all columns alike, next to 1 by the booster's gains
CONSTANT_SHARE = 0.01  # of that, for a column that is constant now and may not stay so
MAX_DEVIATION_RATIO = 1.2  # from the last row over that from the mean; √2 for independent rows


class ReplayBuffer(Stateful):
    """The inputs that go with the history's labels, and each input's scale and importance."""

    saved = ("x", "scales", "label_centre", "label_spread", "importance")

    def __init__(self, history: History) -> None:
        self.history = history
        self.x = np.zeros((CAPACITY, 0), np.float32)
        self.scales = np.zeros(
            0, np.dtype([("centre", "f4"), ("inverse_spread", "f4")], align=True)
        )
        self.label_centre, self.label_spread = 0.0, 1.0
        self.importance = np.zeros(0)  # sums to one

    def grow(self, layout: Layout) -> None:
        self.categorical = categorical_inputs(layout)
        self.x = enlarged(self.x, (CAPACITY, len(self.categorical)), MISSING)
        self.scales = enlarged(self.scales, self.categorical.shape)
        self.importance = enlarged(self.importance, self.categorical.shape)

    @property
    def until_refresh(self) -> int:
        """Labels to go. Refreshes come at each power of two at first, then at even intervals."""
        interval = min(1 << self.history.count.bit_length(), REFRESH_EVERY)
        return interval - self.history.count % interval

    def refresh(self, gains: np.ndarray) -> None:
        """Take new scales. `gains` is the loss that the booster's splits on each input removed."""
        held = min(self.history.count, LOOKBACK)
        ages = np.arange(held) if held <= SAMPLE else np.arange(SAMPLE) * GOLDEN_RATIO % 1 * held
        places = (self.history.count - 1 - ages.astype(np.int64)) & WRAP
        x, y = self.x[places], self.history.arrays.labels[places, None]
        centre, spread = _centre_and_spread(np.where(x == MISSING, np.nan, x))
        self.scales["centre"], self.scales["inverse_spread"] = centre, 1 / spread
        self.label_centre, self.label_spread = (part.item() for part in _centre_and_spread(y))
        if abs(self.label_centre) > MAX_OFFSET * self.label_spread:
            self.history.move_origin(self.label_centre)
            self.label_centre = 0.0
        even = usable_inputs(x) + CONSTANT_SHARE
        even[:HISTORY_WIDTH] = 0
        self.importance = _shares(_shares(np.sqrt(gains)) + EVEN_SHARE * _shares(even))

    def check(self) -> None:
        require_within(self.importance, 0, 1.001, "an input's importance")


def categorical_inputs(layout: Layout) -> np.ndarray:
    mask = np.concatenate([np.zeros(HISTORY_WIDTH, bool), layout.categorical])
    mask[LAST_LABEL] = layout.classes > 0
    return mask


def usable_inputs(x: np.ndarray) -> np.ndarray:
    """The inputs that vary, less deviations of columns in which a row says little of the next."""
    usable = x.min(axis=0) < x.max(axis=0)
    deviations = x[:, DEVIATIONS:HISTORY_WIDTH]
    sizes = np.where(deviations == MISSING, 0, np.abs(deviations)).sum(axis=0, dtype=np.float64)
    from_last, *_, from_mean = sizes.reshape(-1, len(MEAN_RATES)).T
    is_smooth = from_last < MAX_DEVIATION_RATIO * from_mean
    usable[DEVIATIONS:HISTORY_WIDTH] &= np.repeat(is_smooth, len(MEAN_RATES))
    return usable


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)


def _centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and a standard deviation that outliers do not move."""
    ordered = np.sort(x.T, axis=1)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    ranks = np.rint(last[:, None] * np.array([0, 0.05, 0.5, 0.95, 1])).astype(np.int64)
    least, low, centre, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, 1).T)
    spread = np.where(high > low, (high - low) / NORMAL_RANGE, (most - least) / 2)
    return centre, np.where(spread > 1e-30, spread, np.maximum(np.abs(centre), 1) / 2)


@kernel(inner=True)
def scaled(value: float, scales: np.ndarray, j: int) -> float:
    """Input `j` in standard deviations, squeezed to stay within MAX_SCALED; zero if missing."""
    scale = scales[j]
    z = (np.float64(value) - scale.centre) * scale.inverse_spread if value != MISSING else 0.0
    return z / (1 + abs(z) / MAX_SCALED)


@kernel(lean=True)
def gather(features: np.ndarray, columns: np.ndarray, slots: np.ndarray, x: np.ndarray) -> None:
    """Fill `x` with the inputs of the rows at `slots`."""
    for i in range(len(slots)):
        slot = slots[i]
        for j in range(HISTORY_WIDTH):
            x[i, j] = MISSING if np.isnan(features[slot, j]) else features[slot, j]
        for j in range(columns.shape[1]):
            x[i, HISTORY_WIDTH + j] = MISSING if np.isnan(columns[slot, j]) else columns[slot, j]


@kernel(lean=True)
def keep_labelled(kept: np.ndarray, x: np.ndarray, labels: np.ndarray, known: np.ndarray) -> None:
    for i in range(len(labels)):
        if not np.isnan(labels[i]):
            for j in range(x.shape[1]):
                kept[known[i] & WRAP, j] = x[i, j]
