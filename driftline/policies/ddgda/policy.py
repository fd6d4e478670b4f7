"""The policy: the generator's weights, used as far as they have earned it."""

from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.rows import Rows
from driftline.core.spans import Span
from driftline.policies.base import Occasion, Policy
from driftline.policies.ddgda.calm import calm_factor
from driftline.policies.ddgda.forecaster import LEAST_PERIODS, Forecaster, GeneratorSettings
from driftline.policies.evidence import Evidence
from driftline.policies.periods import Periods
from driftline.policies.trials import Trial

BEGUN = 32  # rows of the unfinished period that are enough to check a model on


class Candidate(NamedTuple):
    aim: str  # how periods are weighed
    calm: bool = False  # whether rows are also weighed within them


class DDGDA(Policy, GeneratorSettings):
    name = "ddgda"
    saved: ClassVar[tuple[str, ...]] = ("forecaster", "evidence", "tried_through")
    candidates: ClassVar[tuple[Candidate, ...]] = (
        Candidate("forecast"),
        Candidate("forecast", calm=True),
        Candidate("equal", calm=True),
    )

    earn: bool = True  # shrink the weights towards equal ones unless they have beaten those
    calm: bool = True  # also try playing down the rows whose served answer was far off

    def reset(self) -> None:
        super().reset()
        self.block = self._block()
        self.forecaster = Forecaster(self)
        self.evidence = Evidence(len(self.candidates))
        self.tried_through = -np.inf  # the newest period on which candidates were tried
        self._check_by: np.ndarray | None = None  # from `weigh` to `hold_out`

    @property
    def choice(self) -> tuple[Candidate, float]:
        """The weighting in use, and its share of the weights, from 0 to 1."""
        winner, trust = self.evidence.best() if self.earn else (0, 1.0)
        return self.candidates[winner], trust

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        periods = Periods.cut(rows, self.block, occasion)
        incumbent = self._incumbent(rows, occasion)
        self._check_by = None
        if periods.span < 1:
            return incumbent
        self.forecaster.observe(rows, periods, occasion)
        if self.earn and periods.last != self.tried_through:
            self._try_candidates(rows, periods, occasion)  # before the generator sees their test
        self.forecaster.learn(rows, periods)

        candidate, trust = self.choice
        aim = self._aim(candidate.aim, rows, periods, occasion) if trust else incumbent
        is_aimed = bool(trust and candidate.aim == "forecast" and aim.min() < aim.max())
        if is_aimed and self.forecaster.misses(rows, periods, aim):
            aim, is_aimed = incumbent, False
        weights = (1 - trust) * incumbent / incumbent.mean() + trust * aim / aim.mean()
        has_begun = np.count_nonzero(periods.of_row > periods.last) >= BEGUN
        if is_aimed and not (occasion.reason == "drift" and has_begun):
            self._check_by = weights
        if trust and candidate.calm:
            return weights * (1 - trust + trust * calm_factor(rows, periods.of_row))
        return weights

    def hold_out(self, rows: Rows, weights: np.ndarray, count: int) -> np.ndarray:
        """A model aimed at the coming period is checked on rows like it, not on the newest."""
        if self._check_by is None:
            return super().hold_out(rows, weights, count)
        marks = (np.arange(count) + 0.5) / count * self._check_by.sum()
        return np.unique(np.searchsorted(np.cumsum(self._check_by), marks))

    def _block(self) -> Span:
        """The length of the periods that are weighed."""
        if self.period_span is None:
            raise SettingError("a period is required")
        return self.period_span

    def _incumbent(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        """The weights that a candidate must beat."""
        return np.ones(rows.size)

    def _aim(self, name: str, rows: Rows, periods: Periods, occasion: Occasion) -> np.ndarray:
        return self.forecaster.weights(periods) if name == "forecast" else np.ones(rows.size)

    def _contenders(self, occasion: Occasion) -> list[int]:
        may_calm = self.calm and not occasion.layout.classes
        return [i for i in self.evidence.worth_trying() if may_calm or not self.candidates[i].calm]

    def _try_candidates(self, rows: Rows, periods: Periods, occasion: Occasion) -> None:
        """Replay the latest fit that can be scored, with the user's model and each weighting."""
        self.tried_through = float(periods.last)
        known, served, then = periods.replay()
        test = rows.take(served)
        if len(np.unique(then.of_row)) < LEAST_PERIODS or test.size < 2:
            return
        past, contenders = rows.take(known), self._contenders(occasion)
        trial = Trial(past, test, occasion, self.forecaster.memory.is_panel)
        base = trial.losses(self._incumbent(past, occasion)) if contenders else None
        self.evidence.advance()
        if base is None:
            return
        names = {self.candidates[contender].aim for contender in contenders}
        aims = {name: self._aim(name, past, then, occasion) for name in names}
        for contender in contenders:
            name, is_calm = self.candidates[contender]
            loss = trial.losses(aims[name] * (calm_factor(past, then.of_row) if is_calm else 1))
            if loss is not None and self.evidence.add(contender, base, loss) and name == "forecast":
                self.forecaster.pattern_since = float(periods.last)
