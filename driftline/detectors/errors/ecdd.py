"""ECDD: an exponentially weighted control chart on the errors.

Ross, Adams, Tasoulis and Hand, "Exponentially weighted moving average charts for detecting concept
drift", 2012. The published polynomials for the limit miss their run lengths, so the limit is
computed here from the chart's Markov chain (Brook and Evans, 1972).
"""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftline.core.settings import NonNegativeInt
from driftline.detectors.base import STABLE
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import ROSE, Rule, Sequential

# Chosen by hand. The tests hold the run lengths that they give to within 20%.
_KNOTS = 41  # the limit is tabulated at error rates whose square roots are evenly spaced
_STATES, _BISECTIONS = 150, 12
_TRIAL_RUNS, _TRIAL_RATE, _LONGEST_TRIED = 1_000, 0.2, 2_000

_VARIABLES = record_type("average", "weight", "limit")
_SETTINGS = record_type("lambda_", "min_run_instances", margins=(float, _KNOTS))


def _rule(state: Record, settings: Record, error: float, count: float, rate: float) -> int:
    state.average += settings.lambda_ * (error - state.average)
    state.weight += settings.lambda_ * (1 - state.weight)  # 1 - (1 - lambda)^count
    place = math.sqrt(rate) * (_KNOTS - 1)
    knot = max(min(int(place), _KNOTS - 2), 0)
    low, high = settings.margins[knot], settings.margins[knot + 1]
    margin = (low + (place - knot) * (high - low)) * math.sqrt(state.weight * (2 - state.weight))
    state.limit = rate * state.weight + margin
    return ROSE if count > settings.min_run_instances and state.average > state.limit else STABLE


def _run_length(rate: float, smoothing: float, limit: float) -> float:
    """The mean number of values until the average, from `rate`, exceeds `limit`."""
    floor = max(rate - 4 * (limit - rate), 0)
    edges = np.linspace(floor, limit, _STATES + 1)
    span = (1 - smoothing) * (edges[1] - floor)  # of a state's image after one value
    cuts = np.append(-np.inf, edges[1:])
    moves = np.zeros((_STATES, _STATES))
    for error, chance in ((0, 1 - rate), (1, rate)):
        image = (1 - smoothing) * edges[:-1, None] + smoothing * error
        moves += chance * np.diff(np.clip((cuts - image) / span, 0, 1), axis=1)
    # The tiny surplus keeps the system solvable where the limit is out of reach.
    lengths = np.linalg.solve((1 + 1e-12) * np.eye(_STATES) - moves, np.ones(_STATES))
    return float(np.interp(rate, edges[:-1], lengths))


def _margins(smoothing: float, run_length: float) -> tuple[float, ...]:
    """At each knot, how far above the error rate the limit lies."""
    margins = []
    for rate in np.linspace(0, 1, _KNOTS)[1:-1] ** 2:
        low, high = rate, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = _run_length(rate, smoothing, middle) < run_length
            low, high = (middle, high) if is_short else (low, middle)
        margins.append(float(high - rate))
    return (margins[0], *margins, margins[-1])


class _Chart(Sequential):
    """The rule with given margins, for a trial run."""

    name, watches = "ecdd", "errors"
    rule = Rule(_rule, _VARIABLES, _SETTINGS, rates_only=True)

    lambda_: float
    min_run_instances: int
    margins: tuple[float, ...]


@lru_cache(maxsize=32)
def _calibrated(smoothing: float, untested: int, run_length: float) -> tuple[float, ...]:
    """The chain takes the rate as known. Estimating it lengthens runs; a trial says how much."""
    wanted = max(run_length - untested, 10)
    margins = _margins(smoothing, wanted)
    if run_length <= _LONGEST_TRIED:
        chart = _Chart(lambda_=smoothing, min_run_instances=untested, margins=margins)
        errors = np.random.default_rng(0).random(int(_TRIAL_RUNS * run_length)) < _TRIAL_RATE
        chart.update_many(errors)
        measured = len(errors) / max(len(chart.alarms), 1) - untested
        margins = _margins(smoothing, wanted * wanted / max(measured, wanted))
    return margins


class ECDD(Sequential):
    """`average_run_length` is the mean number of values between false alarms."""

    name, watches = "ecdd", "errors"
    rule = _Chart.rule

    lambda_: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.2
    min_run_instances: NonNegativeInt = 30
    average_run_length: Annotated[float, Meta(ge=50, le=1e7)] = 400.0

    def reset(self) -> None:
        self.margins = _calibrated(self.lambda_, self.min_run_instances, self.average_run_length)
        super().reset()

    def readings(self) -> dict[str, float]:
        average, limit = (self.part("variables")[name] for name in ("average", "limit"))
        return {**super().readings(), "average": average, "limit": limit or np.nan}
