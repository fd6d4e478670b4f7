"""The default policy: chooses among equal, forgetting, since-drift and DDG-DA weights."""

from collections.abc import Iterator

import numpy as np

from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.core.state import require_within
from driftline.policies.adaptive_schedule import AdaptiveSchedule
from driftline.policies.base import Moment, Occasion
from driftline.policies.ddgda.policy import DDGDA, Candidate
from driftline.policies.ddgda.screening import ProxyScreening
from driftline.policies.periods import Periods
from driftline.policies.trial_scores import NO_TRUST_Z, TrialScores

# Chosen by hand.
BLOCK = 500  # rows that count as a period when none is given
FIRST_REVIEW, REVIEW_GROWTH, LONGEST_WAIT = 10_000, 3, 200_000  # rows
FORGETTING = 6.0  # the oldest row of the window counts exp(-6)
LEAST_SINCE_DRIFT = 100  # rows

NONE = -1  # in place of a challenger


class AutoPolicy(DDGDA, AdaptiveSchedule):
    """Given a period and a model other than the default, every candidate is tried each period.

    Otherwise fits must stay cheap, so `AdaptiveSchedule` weighs the rows. Now and then the proxy
    reviews the candidates, and one that promises much is tried with the model while it wins.
    """

    name = "auto"
    trusts_adaptive_models = True
    saved = (*AdaptiveSchedule.saved, *DDGDA.saved, "challenger", "review_at", "known_drift")  # type: ignore[assignment]
    candidates = (
        *DDGDA.candidates,
        Candidate("equal"),
        Candidate("forgetting"),
        Candidate("since_drift"),
    )

    period: int | str | None = AdaptiveSchedule.period
    window: int | str = AdaptiveSchedule.window

    def reset(self) -> None:
        super().reset()
        self.challenger = NONE
        self.review_at = FIRST_REVIEW
        self.known_drift = 0  # where the last drift began, as known when the last period did

    @property
    def is_adaptive(self) -> bool:
        return self.period is None

    @property
    def is_unbounded(self) -> bool:
        return self.window == AdaptiveSchedule.window

    def next_fit(self, last: Moment, needs_fit: bool) -> Moment:
        weighting = self.challenger != NONE and self.candidates[self.challenger].weighting
        if weighting == "forecast" and self.period is None:  # a forecast holds for one block
            return Moment((last.labels // BLOCK + 1) * BLOCK)
        return super().next_fit(last, needs_fit)

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        saves_fits = self._saves_fits(occasion)
        if saves_fits:
            self._review(rows, occasion)
        if saves_fits and self.challenger == NONE:
            self._check_weights, self.known_drift = None, occasion.drift_start
            return self._baseline(rows, occasion)
        return super().weigh(rows, occasion)

    def check(self) -> None:
        super().check()
        require_within(self.challenger, NONE, len(self.candidates), "the policy's challenger")

    def _saves_fits(self, occasion: Occasion) -> bool:
        return self.period is None or occasion.model == "auto"

    def _review(self, rows: Rows, occasion: Occasion) -> None:
        """Dismiss a challenger that has not won, or look for one if that is due."""
        if self.challenger != NONE:
            if not self.scores.is_losing(self.challenger, bar=NO_TRUST_Z):
                return
            self.challenger, self.scores = NONE, TrialScores(len(self.candidates))
        elif occasion.next_row >= self.review_at and occasion.reason == "schedule":
            self.challenger = self._most_promising(rows, occasion)
        else:
            return
        self.review_at = min(occasion.next_row * REVIEW_GROWTH, occasion.next_row + LONGEST_WAIT)

    def _most_promising(self, rows: Rows, occasion: Occasion) -> int:
        screening = ProxyScreening(rows, Periods.cut(rows, self.block, occasion), occasion)
        plain = [one for one in self.candidates if not one.robust]

        def weightings(past: Rows, then: Periods) -> Iterator[np.ndarray]:
            yield self._baseline(past, occasion)
            for name, _ in plain:
                if name == "forecast":
                    yield screening.forecast(then)
                else:
                    yield self._weights(name, past, then, occasion)

        best = screening.best(weightings)
        return self.candidates.index(plain[best - 1]) if best else NONE

    def _block(self) -> Span:
        return self.period_span or Span(BLOCK, timed=False)

    def _baseline(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        if self._saves_fits(occasion):
            return AdaptiveSchedule.weigh(self, rows, occasion)
        return np.ones(rows.size)

    def _weights(self, name: str, rows: Rows, periods: Periods, occasion: Occasion) -> np.ndarray:
        if name == "forgetting":
            return np.exp(-FORGETTING * (periods.last - periods.of_row) / periods.span)
        if name == "since_drift":
            is_since = rows.number >= occasion.drift_start
            return is_since * 1.0 if is_since.sum() >= LEAST_SINCE_DRIFT else np.ones(rows.size)
        return super()._weights(name, rows, periods, occasion)

    def _try_candidates(self, rows: Rows, periods: Periods, occasion: Occasion) -> None:
        # A drift found during the period under test was not known when it began.
        super()._try_candidates(rows, periods, occasion._replace(drift_start=self.known_drift))
        self.known_drift = occasion.drift_start

    def _to_try(self, occasion: Occasion) -> list[int]:
        if self._saves_fits(occasion):
            return [] if self.challenger == NONE else [self.challenger]
        no_change = [Candidate("equal")] + [Candidate("since_drift")] * (not occasion.drift_start)
        return [i for i in super()._to_try(occasion) if self.candidates[i] not in no_change]
