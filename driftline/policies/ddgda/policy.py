"""The policy: the generator's weights, used as far as trials support them."""

from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.policies.base import Occasion, Policy
from driftline.policies.ddgda.forecaster import LEAST_PERIODS, Forecaster, GeneratorSettings
from driftline.policies.periods import Periods
from driftline.policies.trial_scores import TrialScores
from driftline.policies.trials import Trial, robust_weights

MIN_CHECK_ROWS = 32  # of the unfinished period, to check a model on them; chosen by hand


class Candidate(NamedTuple):
    weighting: str  # how periods are weighed
    robust: bool = False  # whether rows also get `robust_weights` within them


class DDGDA(Policy, GeneratorSettings):
    name = "ddgda"
    saved: ClassVar[tuple[str, ...]] = ("forecaster", "scores", "tried_through")
    candidates: ClassVar[tuple[Candidate, ...]] = (
        Candidate("forecast"),
        Candidate("forecast", robust=True),
        Candidate("equal", robust=True),
    )

    earn: bool = True  # shrink the weights towards equal ones unless they have beaten those
    calm: bool = True  # also try playing down the rows whose served answer was far off

    def reset(self) -> None:
        super().reset()
        self.block = self._block()
        self.forecaster = Forecaster(self)
        self.scores = TrialScores(len(self.candidates))
        self.tried_through = -np.inf  # the newest period on which candidates were tried
        self._check_weights: np.ndarray | None = None  # from `weigh` to `hold_out`

    @property
    def choice(self) -> tuple[Candidate, float]:
        """The weighting in use, and its share of the weights, from 0 to 1."""
        winner, trust = self.scores.best() if self.earn else (0, 1.0)
        return self.candidates[winner], trust

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        periods = Periods.cut(rows, self.block, occasion)
        baseline = self._baseline(rows, occasion)
        self._check_weights = None
        if periods.span < 1:
            return baseline
        self.forecaster.observe(rows, periods, occasion)
        if self.earn and periods.last != self.tried_through:
            self._try_candidates(rows, periods, occasion)  # before the generator sees their test
        self.forecaster.learn(rows, periods)

        candidate, trust = self.choice
        chosen = self._weights(candidate.weighting, rows, periods, occasion) if trust else baseline
        is_forecast = trust > 0 and candidate.weighting == "forecast" and np.ptp(chosen) > 0
        if is_forecast and self.forecaster.misses(rows, periods, chosen):
            chosen, is_forecast = baseline, False
        weights = (1 - trust) * baseline / baseline.mean() + trust * chosen / chosen.mean()
        has_begun = np.count_nonzero(periods.of_row > periods.last) >= MIN_CHECK_ROWS
        if is_forecast and not (occasion.reason == "drift" and has_begun):
            self._check_weights = weights
        if trust and candidate.robust:
            return weights * (1 - trust + trust * robust_weights(rows, periods.of_row))
        return weights

    def hold_out(self, rows: Rows, weights: np.ndarray, count: int) -> np.ndarray:
        """A model aimed at the coming period is checked on rows like it, not on the newest."""
        if self._check_weights is None:
            return super().hold_out(rows, weights, count)
        marks = (np.arange(count) + 0.5) / count * self._check_weights.sum()
        return np.unique(np.searchsorted(np.cumsum(self._check_weights), marks))

    def _block(self) -> Span:
        """The length of the periods that are weighed."""
        if self.period_span is None:
            raise SettingError("a period is required")
        return self.period_span

    def _baseline(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        """The weights that a candidate must beat."""
        return np.ones(rows.size)

    def _weights(self, name: str, rows: Rows, periods: Periods, occasion: Occasion) -> np.ndarray:
        return self.forecaster.weights(periods) if name == "forecast" else np.ones(rows.size)

    def _to_try(self, occasion: Occasion) -> list[int]:
        may_try = self.calm and not occasion.layout.classes
        return [i for i in self.scores.worth_trying() if may_try or not self.candidates[i].robust]

    def _try_candidates(self, rows: Rows, periods: Periods, occasion: Occasion) -> None:
        """Replay the latest fit that can be scored, with the user's model and each weighting."""
        self.tried_through = float(periods.last)
        known, served, earlier = periods.replay()
        test = rows.take(served)
        if len(np.unique(earlier.of_row)) < LEAST_PERIODS or test.size < 2:
            return
        past, tried = rows.take(known), self._to_try(occasion)
        trial = Trial(past, test, occasion, self.forecaster.summaries.is_panel)
        base = trial.losses(self._baseline(past, occasion)) if tried else None
        self.scores.advance()
        if base is None:
            return
        names = {self.candidates[one].weighting for one in tried}
        weightings = {name: self._weights(name, past, earlier, occasion) for name in names}
        for one in tried:
            name, is_robust = self.candidates[one]
            factors = robust_weights(past, earlier.of_row) if is_robust else 1
            loss = trial.losses(weightings[name] * factors)
            if loss is not None and self.scores.add(one, base, loss) and name == "forecast":
                self.forecaster.pattern_since = float(periods.last)
