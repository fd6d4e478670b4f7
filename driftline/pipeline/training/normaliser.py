"""The centre and scale of each column, for the models that need them."""

from collections import OrderedDict

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require


def fit_normaliser(method: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if method == "none":
        return np.zeros(x.shape[1]), np.ones(x.shape[1])
    if method == "minmax":
        centre = np.fmin.reduce(x)
        scale = np.fmax.reduce(x) - centre
    else:
        count, centre, squares = moments = np.zeros((3, x.shape[1]))
        _add_moments(np.ascontiguousarray(x), moments)
        scale = np.sqrt(squares / np.maximum(count, 1))
    centre = np.nan_to_num(centre)
    # A constant column's spread is rounding error, which must not be magnified.
    return centre, np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)


@kernel(nogil=True, lean=True)
def _add_moments(x: np.ndarray, moments: np.ndarray) -> None:
    """Per column, over the cells that are present: the count, mean and squared deviations."""
    for row in range(len(x)):
        for column in range(x.shape[1]):
            is_present = not np.isnan(x[row, column])
            moments[0, column] += is_present
            moments[1, column] += x[row, column] if is_present else 0.0
    for column in range(x.shape[1]):
        moments[1, column] /= max(moments[0, column], 1.0)
    for row in range(len(x)):
        for column in range(x.shape[1]):
            deviation = x[row, column] - moments[1, column]
            moments[2, column] += 0.0 if np.isnan(deviation) else deviation * deviation


class NormaliserMemory:
    """The newest distinct rows served, labelled or not. It outlives drifts."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: OrderedDict[bytes, None] = OrderedDict()

    def add(self, x: np.ndarray) -> None:
        for row in x:
            # Without its trailing gaps, a row is the same before and after columns are added.
            key = row[: np.flatnonzero(~np.isnan(row)).max(initial=-1) + 1].tobytes()
            self._rows[key] = None
            self._rows.move_to_end(key)
            if len(self._rows) > self._size:
                self._rows.popitem(last=False)

    def matrix(self, width: int) -> np.ndarray:
        x = np.full((len(self._rows), width), np.nan)
        for row, key in zip(x, self._rows, strict=True):
            row[: len(key) // 8] = np.frombuffer(key)
        return x

    def __len__(self) -> int:
        return len(self._rows)

    def save(self) -> np.ndarray:
        return self.matrix(max(map(len, self._rows), default=0) // 8)

    def load(self, x: np.ndarray) -> None:
        require(x.dtype == np.float64 and x.ndim == 2, "the normaliser's rows have the wrong type")
        self.add(x)
