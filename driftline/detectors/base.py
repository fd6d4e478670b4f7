"""What every detector offers, and what a new one must supply."""

from collections import defaultdict
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from driftline.core.component import Component
from driftline.core.errors import DataError
from driftline.core.rows import Layout
from driftline.core.state import State, require
from driftline.detectors.arrays import read_rows, read_series

STABLE, WARNING, DRIFT = 0, 1, 2
Times = np.ndarray | None  # of each value, in seconds


class Alarm(NamedTuple):
    position: int  # in the call that raised it
    age: int = 0  # how many values earlier the change began, missing ones included; 0 if unknown
    rising: bool = True  # False if the level fell, which for errors is good news
    columns: tuple[int, ...] = ()  # the columns that changed, if known, the most changed first


class Detector(Component):
    """Returns 0 (stable), 1 (warning) or 2 (drift) per value, and restarts after a drift.

    The outputs do not depend on how the values are cut into calls. NaN and infinity are missing.
    """

    # errors: 1 wrong, 0 right. values: any one series. features: whole rows.
    watches: ClassVar[Literal["errors", "values", "features"]] = "values"
    binary_errors: ClassVar[bool] = True  # a regression error is given as 1 if large, else 0
    uses_labels: ClassVar[bool] = False  # is trained with each model; see `trained_on`

    def reset(self) -> None:
        self.drifted = False  # stays true until `reset`
        self.alarms: list[Alarm] = []  # of the last call
        self.layout = Layout()  # `layout.names[column]` names an alarm's column

    def update(self, value: Any) -> int:
        return int(self.update_many([value])[0])

    def update_many(self, values: Any, times: Times = None) -> np.ndarray:
        """`times`, in seconds, lets a detector tell a daily or weekly cycle from drift."""
        array, times = self._read_timed(values, times)
        signals = np.zeros(len(array), np.int8)
        self.alarms = self.scan(array, times, signals) if len(array) else []
        self.drifted = self.drifted or bool(self.alarms)
        return signals

    def diagnose(self, values: Any, times: Times = None) -> dict[str, np.ndarray]:
        """Like `update_many`, but returns columns: `signal`, and the readings after each value."""
        array, times = self._read_timed(values, times)
        self.refuse_bad(array)
        signals, alarms = np.zeros(len(array), np.int8), []
        table: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(array), np.nan))
        for row in range(len(array)):
            one = slice(row, row + 1)
            found = self.scan(array[one], None if times is None else times[one], signals[one])
            alarms += [alarm._replace(position=row) for alarm in found]
            for name, reading in self.readings().items():
                table[name][row] = reading
        self.alarms, self.drifted = alarms, self.drifted or bool(alarms)
        return {"signal": signals, **table}

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        """Fill in `signals`, and return an alarm for each drift among them."""
        raise NotImplementedError

    def watchers(self) -> tuple["Detector", ...]:
        """What the engine feeds, each with what it `watches`: this detector, or its parts."""
        return (self,)

    def observe(
        self, values: np.ndarray, times: Times, predicted: np.ndarray | None = None
    ) -> np.ndarray:
        """`update_many` for the engine's arrays. `predicted` has what each row was answered."""
        return self.update_many(values, times if self.watches == "features" else None)

    def restart(self) -> None:
        """Another model serves now, so forget the level of the errors."""
        self.reset()

    def labels_wanted(self) -> int:
        """For how many of the latest rows it asks for labels on a drift."""
        return 0

    def trained_on(self, x: np.ndarray, y: np.ndarray | None) -> Self | None:
        """Train on a model's rows, with class codes if there are classes. None if too few."""
        return None

    def readings(self) -> dict[str, float]:
        """What the last value's signal rested on; NaN where nothing was measured."""
        return {}

    def refuse_bad(self, values: np.ndarray) -> None:
        """Raise DataError for values that the detector cannot take."""

    def grow(self, layout: Layout) -> None:
        """Learn the columns' names and kinds: before the first row, and when more appear."""
        self.layout = Layout(layout.names, layout.kinds)

    def read(self, values: Any) -> np.ndarray:
        """A series, or for a many-feature detector rows, whose new named columns are noted."""
        if self.watches != "features":
            return read_series(values, self.name)
        rows, layout = read_rows(values, self.layout, self.name)
        if layout != self.layout:
            self.grow(layout)
            self.layout = layout
        return rows

    def as_matrix(self, values: np.ndarray) -> np.ndarray:
        """Rows as wide as the layout, which the first array sets. A series is one column."""
        rows = values[:, None] if values.ndim == 1 else values
        if not self.layout.width:
            self.grow(Layout.numeric(rows.shape[1]))
        if rows.shape[1] != (width := self.layout.width):
            raise DataError(f"{self.name} takes rows of {width} columns, not {rows.shape[1]}")
        return rows

    def _read_timed(self, values: Any, times: Any) -> tuple[np.ndarray, Times]:
        array = self.read(values)
        if times is not None and len(times := read_series(times, "times")) != len(array):
            raise DataError(f"{self.name} got {len(array):,} values but {len(times):,} times")
        return array, times

    def state(self) -> State:
        columns = {"names": list(self.layout.names), "kinds": list(map(int, self.layout.kinds))}
        return {**super().state(), "drifted": self.drifted, "columns": columns}

    def restore(self, state: State) -> None:
        require({"columns", "drifted"} <= state.keys(), f"{type(self).__name__} is incomplete")
        self.layout = Layout(tuple(state["columns"]["names"]), tuple(state["columns"]["kinds"]))
        require(len(self.layout.kinds) == self.layout.width, "a detector's columns are incomplete")
        super().restore(state)
        self.drifted = bool(state["drifted"])
