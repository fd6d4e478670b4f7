"""What the members see of a row: the notes taken when it was served, then its columns."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.models.blend.member import Index

MISSING = np.float32(-1e35)  # below any value, so that trees can split on it

# The notes. The first ones come from the labels known at the time.
LAST, RUN, FAST, SLOW, AGE, STEP, DAY, WEEK, DAY_STEP, WEEK_STEP = range(10)
RATES = 10  # the recent mean label of the row's category, in each of the first RATED such columns
RATED = 14
MOVES = RATES + RATED  # how each of the first FOLLOWED numbers differs from the rows before it
FOLLOWED = 16
HORIZONS = (1.0, 1 / 6, 1 / 32)  # the pace of the running means that it is compared with
NOTES = MOVES + FOLLOWED * len(HORIZONS)


class Roles(NamedTuple):
    followed: np.ndarray  # columns
    rated: np.ndarray  # columns
    categorical: np.ndarray  # a mask of the inputs


def roles_of(layout: Layout) -> Roles:
    kinds = np.array(layout.kinds, np.int64)
    categorical = np.concatenate([np.zeros(NOTES, bool), layout.categorical])
    categorical[LAST] = layout.classes > 0
    return Roles(
        np.flatnonzero(kinds == NUMERIC)[:FOLLOWED].copy(),
        np.flatnonzero(kinds == CATEGORICAL)[:RATED].copy(),
        categorical,
    )


def usable_inputs(x: np.ndarray, roles: Roles) -> np.ndarray:
    """The inputs that vary, less the moves of columns in which a row says little of the next."""
    usable = x.min(axis=0) < x.max(axis=0)
    moves = x[:, MOVES : MOVES + len(roles.followed) * len(HORIZONS)]
    sizes = np.where(moves == MISSING, 0, np.abs(moves)).sum(axis=0, dtype=np.float64)
    from_last, *_, from_mean = sizes.reshape(-1, len(HORIZONS)).T
    usable[MOVES : MOVES + len(sizes)] &= np.repeat(from_last < 1.2 * from_mean, len(HORIZONS))
    return usable


@kernel
def gather(notes: np.ndarray, columns: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The inputs of the rows at `slots`."""
    x = np.empty((len(slots), NOTES + columns.shape[1]), np.float32)
    for i in range(len(slots)):
        slot = Index(slots[i])
        for j in range(Index(NOTES)):
            note = notes[slot, j]
            x[i, j] = note if note == note else MISSING
        for j in range(Index(columns.shape[1])):
            value = np.float32(columns[slot, j])
            x[i, Index(NOTES) + j] = value if value == value else MISSING
    return x
