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

from driftline.core.jit import kernel
from driftline.core.settings import NonNegativeInt
from driftline.detectors.base import STABLE
from driftline.detectors.sequential import ROSE, Sequential, kernels_for, setting_slots

_KNOTS = 41  # the limit is tabulated at error rates whose square roots are evenly spaced
_STATES = 150
_TRIAL_RUNS, _LONGEST_TRIED = 1_000, 2_000

_AVERAGE, _WEIGHT, _LIMIT = range(3)
_LAMBDA, _MIN_INSTANCES, _TABLE = setting_slots(3)


@kernel(lean=True)
def _rule(memory: np.ndarray, error: float, count: float, rate: float) -> int:
    memory[_AVERAGE] += memory[_LAMBDA] * (error - memory[_AVERAGE])
    memory[_WEIGHT] += memory[_LAMBDA] * (1 - memory[_WEIGHT])  # 1 - (1 - lambda)^count
    place = math.sqrt(rate) * (_KNOTS - 1)
    knot = max(min(int(place), _KNOTS - 2), 0)
    low, high = memory[_TABLE + knot], memory[_TABLE + knot + 1]
    margin = (low + (place - knot) * (high - low)) * math.sqrt(
        memory[_WEIGHT] * (2 - memory[_WEIGHT])
    )
    memory[_LIMIT] = rate * memory[_WEIGHT] + margin
    return ROSE if count > memory[_MIN_INSTANCES] and memory[_AVERAGE] > memory[_LIMIT] else STABLE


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
    # The tiny leak keeps the system solvable where the limit is out of reach.
    lengths = np.linalg.solve((1 + 1e-12) * np.eye(_STATES) - moves, np.ones(_STATES))
    return float(np.interp(rate, edges[:-1], lengths))


def _margins(smoothing: float, run_length: float) -> tuple[float, ...]:
    """At each knot, how far above the error rate the limit lies."""
    margins = []
    for rate in np.linspace(0, 1, _KNOTS)[1:-1] ** 2:
        low, high = rate, 1.0
        for _ in range(12):
            middle = (low + high) / 2
            is_short = _run_length(rate, smoothing, middle) < run_length
            low, high = (middle, high) if is_short else (low, middle)
        margins.append(float(high - rate))
    return (margins[0], *margins, margins[-1])


class _Chart(Sequential):
    """The rule with given settings, for a trial run."""

    name = "ecdd"
    variables, kernels = 3, kernels_for(_rule)

    given: tuple[float, ...]

    def rule_settings(self) -> tuple[float, ...]:
        return self.given


@lru_cache(maxsize=32)
def _calibrated(smoothing: float, untested: int, run_length: float) -> tuple[float, ...]:
    """The chain takes the rate as known. Estimating it lengthens runs; a trial says how much."""
    wanted = max(run_length - untested, 10)
    margins = _margins(smoothing, wanted)
    if run_length <= _LONGEST_TRIED:
        chart = _Chart(given=(smoothing, untested, *margins))
        errors = np.random.default_rng(0).random(int(_TRIAL_RUNS * run_length)) < 0.2
        chart.update_many(errors)
        measured = len(errors) / max(len(chart.alarms), 1) - untested
        margins = _margins(smoothing, wanted * wanted / max(measured, wanted))
    return smoothing, untested, *margins


class ECDD(Sequential):
    """`average_run_length` is the mean number of values between false alarms."""

    name, watches, rates_only = "ecdd", "errors", True
    variables, kernels = 3, _Chart.kernels

    lambda_: Annotated[float, Meta(ge=0.01, le=0.5)] = 0.2
    min_run_instances: NonNegativeInt = 30
    average_run_length: Annotated[float, Meta(ge=50, le=1e7)] = 400.0

    def rule_settings(self) -> tuple[float, ...]:
        return _calibrated(self.lambda_, self.min_run_instances, self.average_run_length)

    def readings(self) -> dict[str, float]:
        average, limit = self.memory[[_AVERAGE, _LIMIT]]
        return {**super().readings(), "average": average, "limit": limit or np.nan}
