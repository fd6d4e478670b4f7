"""When a fit is due: after the warm-up, after a drift, on the policy's period, or on request."""

import math
import sys
from collections.abc import Callable

from driftline.core.options import Options
from driftline.core.state import Stateful
from driftline.policies import Moment, Policy

# Chosen by hand.
_TRIES_PER_DRIFT = 5
_LONGEST_WAIT = 2_000  # labels between tries while there is no model to fall back on


class Schedule(Stateful):
    """The warm-up and a drift are alike: both wait for enough labels from `drift_start` on."""

    name = "schedule"
    saved = (
        "last",
        "drift_start",
        "noticed",
        "awaited",
        "look_at",
        "fresh_labels",
        "tries",
        "request",
    )

    def __init__(self, options: Options, needs_fit: bool) -> None:
        self._options, self._needs_fit = options, needs_fit
        warmup = options.warmup_size
        self._first = min(max(warmup // 10, 8), warmup) if options.active_warmup else warmup
        self.last = Moment(0.0, math.inf)  # of the last fit
        self.drift_start = 0
        self.noticed: int | None = None  # the start of a drift that has not been acted on
        self.awaited: str | None = "warm-up" if needs_fit else None  # the fit waited for
        self.look_at = float(self._first)  # the count of labels at which it may be due
        self.fresh_labels = 0  # since `drift_start`, at the last request
        self.tries = 0
        self.request: str | None = None  # why the fit under way was asked for
        self.attempt = 0

    def start(self, time: float) -> None:
        self.last = Moment(0.0, time)

    def count_from(self, attempt: int) -> None:
        self.attempt = attempt

    def restarted(self, options: Options, now: Moment, has_fit: bool) -> "Schedule":
        """A schedule that goes on from `now`, and knows only where the last drift began."""
        fresh = Schedule(options, self._needs_fit)
        fresh.attempt, fresh.drift_start = self.attempt, self.drift_start if has_fit else 0
        if now.labels:
            fresh.last = now
        if has_fit:
            fresh.awaited = "schedule" if options.incremental_memory else None
            fresh.look_at = now.labels + options.warmup_size
        return fresh

    def ask_again(self) -> None:
        """The result of a fit under way will be ignored, and another is wanted in its place."""
        self.attempt += self.request is not None

    def withdraw(self) -> None:
        self.request = None

    def ignore_drift(self) -> None:
        self.noticed = None

    def notice_drift(self, since: int) -> None:
        if self.noticed is None:
            self.noticed = since

    def open_drift(self, now: Moment, policy: Policy) -> bool:
        """Act on a noticed drift, if there is one."""
        if self.noticed is None or self.request is not None:
            return False
        # If every alarm moved the start, a noisy detector would never let the labels add up.
        if self.awaited in (None, "schedule") or (self.awaited == "drift" and self.tries):
            self.drift_start = max(self.drift_start, self.noticed)
            self.awaited, self.tries = "drift", 0
            self.look_at = max(now.labels, policy.earliest_drift_fit(self.last, self._needs_fit))
        self.noticed = None
        return self.awaited == "drift"

    def due(self, policy: Policy) -> Moment:
        if self.awaited == "warm-up":
            return Moment(self.look_at)
        periodic = policy.next_fit(self.last, self._needs_fit)
        labels = min(periodic.labels, self.look_at) if self.awaited else periodic.labels
        # While no labelled row has had a time, a period of time is due with the first that has.
        time = -sys.float_info.max if math.isnan(periodic.time) else periodic.time
        return Moment(float(labels), float(time))

    def consider(self, now: Moment, policy: Policy, count_fresh: Callable[[], int]) -> None:
        if self.awaited and now.labels >= self.look_at:
            self.fresh_labels = count_fresh()
            if self.fresh_labels >= self._first:
                return self.ask(self.awaited, now)
            self.look_at = now.labels + self._first - self.fresh_labels
        due = self.due(policy)
        if now.labels >= due.labels or now.time >= due.time:
            self.ask("schedule", now)

    def ask(self, reason: str, now: Moment, attempt: int | None = None) -> None:
        self.request, self.last = reason, now
        self.attempt = self.attempt + 1 if attempt is None else attempt

    def finish(self, swapped: bool, needs_model: bool) -> None:
        """Plan what follows the fit that was asked for."""
        reason, self.request = self.request, None
        if reason != self.awaited and not (swapped and self.awaited == "warm-up"):
            return
        warmup, fresh = self._options.warmup_size, self.fresh_labels
        self.tries += 1
        if self._options.active_warmup and fresh < warmup:
            wait = min(self._first, warmup - fresh)
        elif not swapped and (needs_model or self.tries < _TRIES_PER_DRIFT):
            # A first model is wanted soon; after a drift, each try has twice the rows.
            wait = min(max(fresh // 4 if reason == "warm-up" else fresh, 8), _LONGEST_WAIT)
        else:
            wait = warmup
            self.awaited = "schedule" if self._options.incremental_memory else None
        self.look_at = self.last.labels + wait
