"""The stream cut into periods, as seen from one fit."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.policies.base import Occasion

DELAY_STEPS = 8  # a delay is rounded to this part of a period; chosen by hand


class Periods(NamedTuple):
    places: np.ndarray  # of each row, in periods
    last: int  # the newest period whose labels are in
    delay: float  # from the end of `last` to where the new model begins to serve, in periods
    seconds: float  # the length of a period; 0 if they are counted in rows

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
        # A fit between two scheduled ones serves the rest of their span.
        late = newest % 1 if occasion.reason == "schedule" else 0
        delay = round(DELAY_STEPS * (np.fmax(now - newest, 0) + late)) / DELAY_STEPS
        return cls(places, math.floor(newest) - 1, delay, period.amount if period.timed else 0.0)

    @property
    def of_row(self) -> np.ndarray:
        return np.floor(self.places).astype(np.int64)

    @property
    def span(self) -> int:
        """How many periods the rows reach back, from `last`."""
        return self.last - math.floor(self.places.min()) + 1

    @property
    def shares(self) -> dict[int, float]:
        """For the periods that the new model will serve: how far after `last`, and what share."""
        whole, part = divmod(self.delay, 1)
        return {int(whole) + step: share for step, share in ((1, 1 - part), (2, part)) if share}

    @property
    def ahead(self) -> int:
        """How far after `last` is the period that the new model will serve most."""
        return 1 + round(self.delay)

    def replay(self) -> tuple[np.ndarray, np.ndarray, "Periods"]:
        """The latest fit that can be scored: masks of the rows it knew and served, and its view."""
        end = self.last - max(self.shares)
        known, start = self.places < end + 1, end + 1 + self.delay
        served = (self.places >= start) & (self.places < start + 1)
        return known, served, self._replace(places=self.places[known], last=end)
