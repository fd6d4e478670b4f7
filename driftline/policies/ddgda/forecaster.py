"""Learns from past periods which ones resemble the next, and weighs them for it."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from driftline.core.rows import Rows
from driftline.core.settings import Configured, Count, NonNegativeInt
from driftline.core.state import Stateful, require
from driftline.policies.base import Occasion
from driftline.policies.ddgda import generator
from driftline.policies.ddgda.generator import Link, LinkName, Tasks
from driftline.policies.ddgda.proxy import Loss, Moments, Proxy, ic_loss, squared_loss
from driftline.policies.ddgda.similarity import SUMMARIES, features, similarity
from driftline.policies.ddgda.summaries import PeriodSummaries
from driftline.policies.periods import Periods

# Chosen by hand, with the three public series of docs/policies.md in view.
LEAST_PERIODS = 2  # for a task to weigh
MAX_TASKS, TASK_HALF_LIFE = 64, 32
ENDED_WEIGHT = 0.05  # how much a task counts once its pattern has ended
FIRST_STEPS = 60
CLEAR_MISS = 1.1  # times the loss under equal weights

LINEAR_MODELS = ("linear", "condor")


class GeneratorSettings(Configured):
    loss: Literal["squared", "ic"] = "squared"
    link: LinkName = "tanh"
    clip: Annotated[float, Meta(gt=1, le=1e6)] = 30.0
    history: Annotated[int, Meta(ge=0, le=200)] = 30  # recent periods that each one is compared to
    memory: Annotated[int, Meta(ge=8, le=1_000)] = 400  # periods summarised
    proxy: Literal["auto", "linear", "bent"] = "auto"
    proxy_steps: NonNegativeInt = 0  # of gradient descent; 0 solves the proxy in closed form
    steps: Count = 8  # that the generator takes for each new period


class Forecaster(Stateful):
    saved = ("summaries", "coefficients", "learned_through", "pattern_since")

    def __init__(self, settings: GeneratorSettings) -> None:
        self.settings = settings
        self.link = Link(settings.link, settings.clip)
        self.summaries = PeriodSummaries(settings.memory)
        self.coefficients = np.zeros(SUMMARIES + settings.history)
        self.learned_through = -np.inf  # the newest period that has tested a task
        self.pattern_since = -np.inf  # the period in which forecasts last stopped working

    def observe(self, rows: Rows, periods: Periods, occasion: Occasion) -> None:
        # A nonlinear proxy would overlook what a linear model gains from the right season.
        proxy = self.settings.proxy
        nonlinear = proxy == "bent" or (proxy == "auto" and occasion.model not in LINEAR_MODELS)
        self.summaries.update(rows, periods, occasion.layout, nonlinear)

    def learn(self, rows: Rows, periods: Periods) -> None:
        """Refit the generator on the periods so far, going on from where it stood."""
        if periods.last == self.learned_through:
            return
        moments = self.summaries.moments(periods.last)
        tests = self._testable(moments.sizes, periods)
        if self.settings.loss == "ic" and self.summaries.is_panel:
            tests, loss = self._ranking_loss(rows, periods, moments, tests)
        else:
            loss = squared_loss(moments, tests)
        if not len(tests):
            return
        tasks = self._tasks(similarity(moments), moments.sizes, tests - periods.ahead, periods)
        proxy = Proxy(moments, self.settings.proxy_steps)
        new = np.count_nonzero(tests + self.summaries.first > self.learned_through)
        steps = max(min(int(new) * self.settings.steps, FIRST_STEPS), self.settings.steps)
        importance = 0.5 ** ((tests[-1] - tests) / TASK_HALF_LIFE)
        importance[tests + self.summaries.first < self.pattern_since] *= ENDED_WEIGHT
        gradients_at = partial(generator.task_gradients, self.link, tasks, proxy, loss)
        self.coefficients = generator.train(self.coefficients, gradients_at, importance, steps)
        self.learned_through = float(periods.last)

    def weights(self, periods: Periods) -> np.ndarray:
        """A weight per row, from the periods up to `periods.last` alone."""
        moments = self.summaries.moments(periods.last)
        if np.count_nonzero(moments.sizes[-max(periods.span, 1) :]) < LEAST_PERIODS:
            return np.ones(len(periods.places))
        similarities, end, parts = similarity(moments), np.array([len(moments.sizes) - 1]), []
        for ahead, share in periods.shares.items():
            task = self._tasks(similarities, moments.sizes, end, periods._replace(delay=ahead - 1))
            weights = self.link(task.features[0] @ self.coefficients)[0]
            parts.append(share * weights / weights[task.usable[0]].sum())
        by_age = np.sum(parts, axis=0)
        known = by_age[task.usable[0]]
        # The unfinished period counts like the best match, and those beyond memory like the worst.
        by_age = np.concatenate([[known.max()], by_age, [known.min()]])
        return by_age[np.clip(periods.last - periods.of_row + 1, 0, len(by_age) - 1)]

    def misses(self, rows: Rows, periods: Periods, weights: np.ndarray) -> bool:
        """Whether, on the unfinished period so far, the proxy does better with equal weights."""
        summaries, moments = self.summaries, self.summaries.moments(periods.last)
        both = summaries.by_period(periods, np.array([weights, np.ones(rows.size)]))
        current = np.flatnonzero(periods.of_row > periods.last)
        if not both.any() or len(current) < 2 * summaries.terms.inputs:
            return False
        gram = sum(table.T @ table for table, _ in summaries.tables(rows, current))
        test = Moments.in_basis(np.array([gram]), np.array([len(current)]), moments.basis)
        weighted, equal = Proxy(moments).losses(both, squared_loss(test, np.zeros(2, int)))
        return bool(weighted > CLEAR_MISS * equal)

    def check(self) -> None:
        require(np.isfinite(self.coefficients).all(), "the weight generator is not finite")

    def _testable(self, count: np.ndarray, periods: Periods) -> np.ndarray:
        """The places of the latest periods that have rows, and enough before them to weigh."""
        filled = np.flatnonzero(count)
        ends = filled - periods.ahead
        start, stop = np.searchsorted(filled, [ends - periods.span, ends], "right")
        return filled[stop - start >= LEAST_PERIODS][-MAX_TASKS:]

    def _ranking_loss(
        self, rows: Rows, periods: Periods, moments: Moments, tests: np.ndarray
    ) -> tuple[np.ndarray, Loss]:
        """Correlations need rows, so only the periods still in the window can be tests."""
        summaries = self.summaries
        members = {p: found for p, found in summaries.members(periods) if p in tests}
        tables = [list(summaries.tables(rows, found)) for found in members.values()]
        return np.array(list(members), np.int64), ic_loss(moments.basis, tables)

    def _tasks(
        self, similarities: np.ndarray, count: np.ndarray, ends: np.ndarray, periods: Periods
    ) -> Tasks:
        span, history = min(periods.span, len(count)), self.settings.history
        table = features(similarities, ends, span, periods.ahead, history, periods.seconds)
        return Tasks(table, ends, count)
