"""The stream cut into periods, as seen from one fit."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.policies.base import Occasion


class Periods(NamedTuple):
    of_row: np.ndarray
    last: int  # the newest one whose labels are in
    ahead: int  # how many after `last` is the one that the new model will mostly serve
    seconds: float  # the length of one; 0 if they are counted in rows

    @classmethod
    def cut(cls, rows: Rows, period: Span, occasion: Occasion) -> "Periods":
        if period.timed:
            places, now = rows.time / period.amount, occasion.now / period.amount
            newest = np.fmax.reduce(places, initial=-np.inf)
            newest = newest if np.isfinite(newest) else 0.0
            places = np.where(np.isnan(places), newest, places)
        else:
            places, now = rows.number / period.amount, occasion.next_row / period.amount
            newest = (rows.number.max() + 1) / period.amount
        delay = np.fmax(now - newest, 0)
        # A fit between two scheduled ones serves only until the next.
        late = newest % 1 if occasion.reason == "schedule" else 0
        ahead = 1 + int(delay + late + 0.5)
        seconds = period.amount if period.timed else 0.0
        return cls(np.floor(places).astype(np.int64), int(np.floor(newest)) - 1, ahead, seconds)

    @property
    def span(self) -> int:
        """How many periods the rows reach back, from `last`."""
        return self.last - int(self.of_row.min()) + 1

    def earlier(self) -> tuple[np.ndarray, "Periods"]:
        """A mask of the rows that were known at the fit that served `last`, and their periods."""
        end = self.last - self.ahead
        known = self.of_row <= end
        return known, self._replace(of_row=self.of_row[known], last=end)
