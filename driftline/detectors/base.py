"""What every detector offers, and what a new one must supply."""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from driftline.core.component import Component
from driftline.core.errors import DataError
from driftline.core.rows import Layout
from driftline.core.state import State

STABLE, WARNING, DRIFT = 0, 1, 2


class Alarm(NamedTuple):
    position: int  # in the call that raised it
    age: int = 0  # how many values earlier the change began; 0 if unknown
    rising: bool = True  # False if the level fell, which for errors is good news
    columns: tuple[int, ...] = ()  # the columns to blame, if known, the most changed first


class Detector(Component):
    """Returns 0 (stable), 1 (warning) or 2 (drift) per value, and restarts after a drift.

    The outputs do not depend on how the values are cut into calls. NaN is missing.
    """

    # errors: 1 wrong, 0 right. values: any one series. features: whole rows.
    watches: ClassVar[Literal["errors", "values", "features"]] = "values"

    def reset(self) -> None:
        self.drifted = False  # stays true until `reset`
        self.alarms: list[Alarm] = []  # of the last call

    def update(self, value: Any) -> int:
        return int(self.update_many([value])[0])

    def update_many(self, values: Any, times: np.ndarray | None = None) -> np.ndarray:
        """`times`, in seconds, lets a detector tell a daily or weekly cycle from drift."""
        try:
            array = np.ascontiguousarray(values, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"{self.name} takes numbers: {error}") from None
        signals = np.zeros(len(array), np.int8)
        self.alarms = self.scan(array, times, signals)
        self.drifted = self.drifted or bool(self.alarms)
        return signals

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        """Fill in `signals`, and return an alarm for each drift among them."""
        raise NotImplementedError

    def grow(self, layout: Layout) -> None:
        """Learn the columns' names and kinds: before the first row, and when more appear."""

    def state(self) -> State:
        return {**super().state(), "drifted": self.drifted}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.drifted = bool(state["drifted"])
