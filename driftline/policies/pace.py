"""The schedule and the recency weights of policy `auto` when no period is given."""

import numpy as np

from driftline.core.rows import Rows
from driftline.policies.base import Moment, Occasion, Policy


class Pace(Policy):
    """Refits whenever the labels have grown by 15%, and at least every 2,000."""

    period: int | str | None = None
    window: int | str = 12_000

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        if self.period is not None or not needs_fit:
            return super().next_fit(last, needs_fit)
        return Moment(last.labels + min(max(last.labels * 15 // 100, 50), 2_000))

    def earliest_drift_fit(self, last: Moment, needs_fit: bool) -> float:
        return last.labels + min(last.labels // 10, 1_000)

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        return 0.5 ** ((rows.number.max() - rows.number) / 4_000)
