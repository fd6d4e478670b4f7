"""DDM: drift when the error rate climbs a few deviations above its best level.

Gama, Medas, Castillo and Rodrigues, "Learning with drift detection", 2004.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.settings import Count, Positive
from driftline.detectors.base import STABLE, WARNING
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import ROSE, Rule, Sequential

_VARIABLES = record_type("best_rate", "best_deviation")
_SETTINGS = record_type("min_instances", "warning_level", "out_control_level")


def _rule(state: Record, settings: Record, error: float, count: float, rate: float) -> int:
    # A best rate of zero has no deviation, and would turn the very first error into a drift.
    if count < settings.min_instances - 1 or rate == 0:
        return STABLE
    deviation = math.sqrt(rate * (1 - rate) / count)
    level = rate + deviation
    if state.best_rate == 0 or level <= state.best_rate + state.best_deviation:
        state.best_rate, state.best_deviation = rate, deviation
    if level > state.best_rate + settings.out_control_level * state.best_deviation:
        return ROSE
    if level > state.best_rate + settings.warning_level * state.best_deviation:
        return WARNING
    return STABLE


class DDM(Sequential):
    name, watches = "ddm", "errors"
    rule = Rule(_rule, _VARIABLES, _SETTINGS, rates_only=True)

    min_instances: Count = 30
    warning_level: Positive = 2.0
    out_control_level: Positive = 3.0

    def reset(self) -> None:
        if self.warning_level > self.out_control_level:
            raise SettingError("warning_level must not exceed out_control_level")
        super().reset()

    def readings(self) -> dict[str, float]:
        state = self.part("variables")
        limit = state["best_rate"] + self.out_control_level * state["best_deviation"]
        return {**super().readings(), "limit": limit or np.nan}
