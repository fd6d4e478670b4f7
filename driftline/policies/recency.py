"""Policies that weigh a row by its age alone."""

import numpy as np

from driftline.core.rows import Rows
from driftline.core.settings import Positive
from driftline.policies.base import Moment, Occasion, Policy


class Rolling(Policy):
    """Every row of the window counts the same."""

    name = "rolling"


class SinceDrift(Policy):
    """Retrains only on drift, on the rows since it began."""

    name = "since_drift"

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        return Moment()

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        return (rows.number >= occasion.drift_start).astype(np.float64)


class Forgetting(Policy):
    def ages(self, rows: Rows) -> np.ndarray:
        """From 0 for the newest row to nearly 1 for the oldest of a full window."""
        length, timed = self.window_span
        if timed:
            return (rows.time.max() - rows.time) / length
        # By rank, so that rows which never got a label do not age the others.
        return np.argsort(np.argsort(-rows.number)) / length


class LinearForgetting(Forgetting):
    """Koychev, "Gradual forgetting for adaptation to concept drift", 2000."""

    name = "gf_lin"
    gamma: Positive = 1.0  # the weight lost over one window

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        return np.maximum(1 - self.gamma * self.ages(rows), 0)


class ExponentialForgetting(Forgetting):
    """Klinkenberg, "Learning drifting concepts: example selection vs. example weighting", 2004."""

    name = "gf_exp"
    gamma: Positive = 3.0  # a row one window old counts exp(-gamma)

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        return np.exp(-self.gamma * self.ages(rows))
