"""Page-Hinkley: drift when the summed departures from the running mean pass a threshold.

Page, "Continuous inspection schemes", 1954.
"""

from typing import Literal

from driftline.core.settings import Count, Fraction, NonNegative, Positive
from driftline.detectors.base import STABLE
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import FELL, ROSE, Rule, Sequential

_VARIABLES = record_type("up", "least_up", "down", "least_down")
_SETTINGS = record_type("min_instances", "delta", "threshold", "alpha", "rises", "falls")


def _rule(state: Record, settings: Record, value: float, count: float, mean: float) -> int:
    state.up = settings.alpha * state.up + (value - mean - settings.delta)
    state.down = settings.alpha * state.down + (mean - value - settings.delta)
    state.least_up = min(state.least_up, state.up)
    state.least_down = min(state.least_down, state.down)
    if count < settings.min_instances - 1:
        return STABLE
    if settings.rises and state.up - state.least_up > settings.threshold:
        return ROSE
    if settings.falls and state.down - state.least_down > settings.threshold:
        return FELL
    return STABLE


class PageHinkley(Sequential):
    name, watches = "page_hinkley", "values"
    rule = Rule(_rule, _VARIABLES, _SETTINGS)

    min_instances: Count = 30
    delta: NonNegative = 0.005
    threshold: Positive = 50.0
    alpha: Fraction = 0.9999
    direction: Literal["increase", "decrease", "both"] = "increase"

    def reset(self) -> None:
        self.rises, self.falls = self.direction != "decrease", self.direction != "increase"
        super().reset()

    def readings(self) -> dict[str, float]:
        state = self.part("variables")
        rise, fall = state["up"] - state["least_up"], state["down"] - state["least_down"]
        return {**super().readings(), "rise": rise, "fall": fall}
