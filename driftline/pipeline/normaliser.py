"""The centre and scale of each column, for the models that need them."""

from collections import OrderedDict

import numpy as np

from driftline.core.state import State, Stateful


def fit_normaliser(method: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if method == "none":
        return np.zeros(x.shape[1]), np.ones(x.shape[1])
    if method == "minmax":
        centre = np.fmin.reduce(x)
        scale = np.fmax.reduce(x) - centre
    else:
        present = ~np.isnan(x)
        count = np.maximum(present.sum(axis=0), 1)
        centre = np.where(present, x, 0).sum(axis=0) / count
        scale = np.sqrt(np.where(present, np.square(x - centre), 0).sum(axis=0) / count)
    centre = np.nan_to_num(centre)
    # A constant column's spread is rounding error, which must not be magnified.
    return centre, np.where(scale > 1e-12 * np.abs(centre), scale, 1.0)


class NormaliserMemory(Stateful):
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

    def state(self) -> State:
        return {"x": self.matrix(max(map(len, self._rows), default=0) // 8)}

    def restore(self, state: State) -> None:
        self.add(state["x"].astype(np.float64))
