"""What the members see of a row: the notes taken when it was served, then its columns."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout

MISSING = -(2.0**116)  # below any value, so that trees can split on it

# The first notes are on the labels known at the time: the last one, how often in a row it came,
# two running means, the last change, and the rows served since. See `context` for the seasons.
LAST, RUN, FAST, SLOW, STEP, AGE, DAY, WEEK, DAY_STEP, WEEK_STEP = range(10)
RATES = 10  # how far the labels of the row's category lie from the rest, in RATED such columns
RATED = 14
MOVES = RATES + RATED  # how each of the first FOLLOWED numbers differs from the rows before it
FOLLOWED = 16
PACES = (1.0, 1 / 6, 1 / 32)  # of the running means that a number is compared with
NOTES = MOVES + FOLLOWED * len(PACES)


class Roles(NamedTuple):
    followed: np.ndarray  # columns
    rated: np.ndarray  # columns
    categorical: np.ndarray  # a mask of the inputs


def roles_of(layout: Layout) -> Roles:
    kinds = np.array(layout.kinds, np.int64)
    categorical = np.concatenate([np.zeros(NOTES, bool), layout.categorical])
    categorical[LAST] = layout.classes > 0
    followed, rated = np.flatnonzero(kinds == NUMERIC), np.flatnonzero(kinds == CATEGORICAL)
    return Roles(followed[:FOLLOWED].copy(), rated[:RATED].copy(), categorical)


def usable_inputs(x: np.ndarray) -> np.ndarray:
    """The inputs that vary, less the moves of columns in which a row says little of the next."""
    usable = x.min(axis=0) < x.max(axis=0)
    moves = x[:, MOVES:NOTES]
    sizes = np.where(moves == MISSING, 0, np.abs(moves)).sum(axis=0, dtype=np.float64)
    from_last, *_, from_mean = sizes.reshape(FOLLOWED, len(PACES)).T
    # Between independent rows the ratio is about the square root of two.
    usable[MOVES:NOTES] &= np.repeat(from_last < 1.2 * from_mean, len(PACES))
    return usable


@kernel(lean=True)
def gather(notes: np.ndarray, columns: np.ndarray, slots: np.ndarray, x: np.ndarray) -> None:
    """Fill `x` with the inputs of the rows at `slots`."""
    for i in range(len(slots)):
        slot = slots[i]
        for j in range(NOTES):
            x[i, j] = MISSING if np.isnan(notes[slot, j]) else notes[slot, j]
        for j in range(columns.shape[1]):
            x[i, NOTES + j] = MISSING if np.isnan(columns[slot, j]) else columns[slot, j]
