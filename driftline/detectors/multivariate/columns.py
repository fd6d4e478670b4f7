"""Which columns a detector of whole rows watches."""

import numpy as np

from driftline.core.errors import unknown
from driftline.core.rows import CATEGORICAL, CLOCK, Layout
from driftline.detectors.base import Alarm, Times
from driftline.detectors.windowing.buffered import Buffered


class Multivariate(Buffered):
    """Watches the `target_feat` columns, by name or number; by default all but the clock's.

    A column that has been missing throughout has no effect, so new ones may appear at any row.
    """

    target_feat: list[str | int] | str | int | None = None

    def reset(self) -> None:
        super().reset()
        self._chosen_for: Layout | None = None

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        alarms = super().scan(self.select(values), times, signals)
        return [alarm._replace(columns=self.source_columns(alarm.columns)) for alarm in alarms]

    def source_columns(self, watched: tuple[int, ...]) -> tuple[int, ...]:
        """Places among the watched columns, as places in the layout."""
        return tuple(int(self._chosen[column]) for column in watched)

    def select(self, values: np.ndarray) -> np.ndarray:
        """The watched columns of rows from `read`. Sets `categorical`, a mask over those."""
        rows = self.as_matrix(values)
        if self._chosen_for is not self.layout:
            self._chosen = chosen_columns(self.layout, self.target_feat)
            self.categorical = np.array(self.layout.kinds)[self._chosen] == CATEGORICAL
            self._chosen_for = self.layout
        return rows.take(self._chosen, axis=1)


def chosen_columns(layout: Layout, wanted: list[str | int] | str | int | None) -> np.ndarray:
    if wanted is None:  # the hour of day differs between any two short windows
        return np.flatnonzero(np.array(layout.kinds) != CLOCK)
    places = []
    for column in wanted if isinstance(wanted, list) else [wanted]:
        if column not in layout.names and column not in range(layout.width):
            raise unknown("column", column, layout.names)
        places.append(layout.names.index(column) if isinstance(column, str) else column)
    return np.array(places, np.int64)
