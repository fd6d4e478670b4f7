"""What the engine asks of a policy."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.component import Component
from driftline.core.errors import SettingError
from driftline.core.rows import Layout, Rows
from driftline.core.spans import Span, parse_span


class Moment(NamedTuple):
    """A point in the stream of labels. A fit is due once either part is reached."""

    labels: float = math.inf  # how many have arrived
    time: float = math.inf  # the newest time among their rows


def _no_trial(rows: Rows, weights: np.ndarray) -> Callable[[Rows], np.ndarray]:
    raise SettingError("this occasion has no model to try")


class Occasion(NamedTuple):
    """What a policy may know when it weighs rows for a fit."""

    reason: str  # warm-up, schedule, drift, request or histories
    layout: Layout
    drift_start: int  # number of the row at which the last drift began; 0 if none
    next_row: int  # number of the first row that the new model could serve
    now: float  # time of the newest row served, or NaN
    model: str  # its name
    seed: int
    # Fits a throwaway copy of the user's model on (rows, weights); the result answers other rows.
    trial: Callable[[Rows, np.ndarray], Callable[[Rows], np.ndarray]] = _no_trial


class Policy(Component):
    """Retrains every `period`, on the last `window`, and on drift."""

    # Whether drift causes no fit of a model that adapts by itself.
    trusts_adaptive_models: ClassVar[bool] = False

    period: int | str | None = 1_000
    window: int | str = 10_000

    def __post_init__(self) -> None:
        self.window_span = _positive_span(self.window, "window")
        self.period_span = None if self.period is None else _positive_span(self.period, "period")
        super().__post_init__()

    @property
    def is_adaptive(self) -> bool:
        """Whether the model may ask for fits of its own."""
        return False

    @property
    def is_unbounded(self) -> bool:
        """Whether a model with a long memory may train on rows from before the window."""
        return False

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        """When the fit after the one at `last` is due, drift aside. Changes nothing.

        `needs_fit` is false for a model that learns everything online.
        """
        if self.period_span is None:
            return Moment()
        length, timed = self.period_span
        due = ((last.time if timed else last.labels) // length + 1) * length
        return Moment(time=due) if timed else Moment(labels=due)

    def earliest_drift_fit(self, last: Moment, needs_fit: bool) -> float:
        """The count of labels before which a drift causes no fit. Changes nothing."""
        return 0.0

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        """A weight for each labelled row of the window; 0 leaves a row out.

        This runs on a copy of the policy, perhaps in another thread. It may be slow and may
        change the copy, which then replaces the original.
        """
        return np.ones(rows.size)

    def hold_out(self, rows: Rows, weights: np.ndarray, count: int) -> np.ndarray:
        """Indexes of the `count` rows on which the new model is checked instead of trained."""
        usable = np.flatnonzero(weights > 0)
        return usable[len(usable) - count :]

    def record(self, occasion: Occasion, loss: np.ndarray, rival_loss: np.ndarray) -> None:
        """Learn how the new model and the serving one did on each row of the check."""


def _positive_span(value: int | str, option: str) -> Span:
    span = parse_span(value, option)
    if span.amount <= 0:
        raise SettingError(f"{option} must be above zero")
    return span
