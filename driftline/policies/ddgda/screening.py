"""Scores weightings with the proxy alone, so that no fit is spent on a hopeless one."""

from collections.abc import Callable, Iterable

import numpy as np

from driftline.core.rows import Rows
from driftline.policies.base import Occasion
from driftline.policies.ddgda.forecaster import Forecaster, GeneratorSettings
from driftline.policies.ddgda.proxy import Proxy, squared_loss
from driftline.policies.ddgda.similarity import LAG_MEMORIES
from driftline.policies.periods import Periods
from driftline.policies.trials import group_means, residuals

# Chosen by hand.
TESTS = 4  # periods
SAMPLE = 3_000  # rows
PROMISING = 0.85  # of the error to beat
LAG_WEIGHT = 6.0  # what the generator learns for the slowest lag similarity where concepts recur


class ProxyScreening:
    def __init__(self, rows: Rows, periods: Periods, occasion: Occasion) -> None:
        self._occasion = occasion
        sample = np.random.default_rng(occasion.seed).random(rows.size) < SAMPLE / rows.size
        self._rows = rows.take(sample)
        self._periods = periods._replace(places=periods.places[sample], delay=periods.ahead - 1)
        self._forecaster = Forecaster(GeneratorSettings(history=0))
        self._forecaster.coefficients[len(LAG_MEMORIES) - 1] = LAG_WEIGHT

    def forecast(self, periods: Periods) -> np.ndarray:
        """Weights that follow any cycle, without training the generator."""
        return self._forecaster.weights(periods)

    def best(self, weightings: Callable[[Rows, Periods], Iterable[np.ndarray]]) -> int:
        """The weighting that promises most; 0, the baseline's place, unless one promises much.

        It must beat the baseline, and also the answers that were really served: a model with
        short memories of its own needs none of the help that the proxy does.
        """
        rows, periods, summaries = self._rows, self._periods, self._forecaster.summaries
        recent = np.unique(periods.of_row[periods.of_row <= periods.last])
        if len(recent) < 2 * TESTS + periods.ahead:
            return 0
        self._forecaster.observe(rows, periods, self._occasion)
        moments = summaries.moments(periods.last)
        errors, served = [], []
        for test in recent[-TESTS:]:
            known, tested, then = periods._replace(last=int(test)).replay()
            weights = summaries.by_period(then, np.array([*weightings(rows.take(known), then)]))
            places = np.full(len(weights), test - summaries.first)
            errors.append(Proxy(moments).losses(weights, squared_loss(moments, places)))
            served.append(self._served_error(rows.take(tested)))
        mean = np.mean(errors, axis=0)
        return int(mean.argmin()) if mean.min() < PROMISING * min(mean[0], np.mean(served)) else 0

    def _served_error(self, rows: Rows) -> float:
        """In the proxy's terms: the root mean square over its targets."""
        summaries, classes = self._forecaster.summaries, self._occasion.layout.classes
        misses = residuals(np.nan_to_num(rows.answer), rows.y, classes)
        if classes:
            misses = misses[:, summaries.terms.classes.astype(np.int64)]
        elif summaries.is_panel:
            misses = misses[:, 0] - group_means(misses[:, 0], rows.time)
        return float(np.sqrt((misses**2).sum() / rows.size))
