"""CUSUM: drift when the errors in excess of their running mean add up to a threshold.

Muthukrishnan, van den Berg and Wu, "Sequential change detection on data streams", 2007.
"""

from driftline.core.settings import Count, NonNegative, Positive
from driftline.detectors.base import STABLE
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import ROSE, Rule, Sequential

_VARIABLES = record_type("excess")
_SETTINGS = record_type("lambda_", "delta", "min_instances")


def _rule(state: Record, settings: Record, error: float, count: float, rate: float) -> int:
    state.excess = max(0.0, state.excess + (error - rate - settings.delta))
    is_drift = count >= settings.min_instances and state.excess > settings.lambda_
    return ROSE if is_drift else STABLE


class Cusum(Sequential):
    name, watches = "cusum", "errors"
    rule = Rule(_rule, _VARIABLES, _SETTINGS)

    lambda_: Positive = 50.0
    delta: NonNegative = 0.005
    min_instances: Count = 30

    def readings(self) -> dict[str, float]:
        return {**super().readings(), "excess": self.part("variables")["excess"]}
