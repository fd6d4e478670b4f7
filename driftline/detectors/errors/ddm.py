"""DDM: drift when the error rate climbs a few deviations above its best level.

Gama, Medas, Castillo and Rodrigues, "Learning with drift detection", 2004.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel
from driftline.core.settings import Count, Positive
from driftline.detectors.base import STABLE, WARNING
from driftline.detectors.sequential import ROSE, Sequential, kernels_for, setting_slots

_BEST_RATE, _BEST_DEVIATION = range(2)
_MIN_INSTANCES, _WARNING_LEVEL, _DRIFT_LEVEL = setting_slots(3)


@kernel(lean=True)
def _rule(memory: np.ndarray, error: float, count: float, rate: float) -> int:
    # A best rate of zero has no deviation, and would turn the very first error into a drift.
    if count < memory[_MIN_INSTANCES] - 1 or rate == 0:
        return STABLE
    deviation = math.sqrt(rate * (1 - rate) / count)
    level = rate + deviation
    if memory[_BEST_RATE] == 0 or level <= memory[_BEST_RATE] + memory[_BEST_DEVIATION]:
        memory[_BEST_RATE], memory[_BEST_DEVIATION] = rate, deviation
    if level > memory[_BEST_RATE] + memory[_DRIFT_LEVEL] * memory[_BEST_DEVIATION]:
        return ROSE
    if level > memory[_BEST_RATE] + memory[_WARNING_LEVEL] * memory[_BEST_DEVIATION]:
        return WARNING
    return STABLE


class DDM(Sequential):
    name, watches, rates_only = "ddm", "errors", True
    variables, kernels = 2, kernels_for(_rule)

    min_instances: Count = 30
    warning_level: Positive = 2.0
    out_control_level: Positive = 3.0

    def rule_settings(self) -> tuple[float, ...]:
        if self.warning_level > self.out_control_level:
            raise SettingError("warning_level must not exceed out_control_level")
        return self.min_instances, self.warning_level, self.out_control_level

    def readings(self) -> dict[str, float]:
        limit = self.memory[_BEST_RATE] + self.out_control_level * self.memory[_BEST_DEVIATION]
        return {**super().readings(), "limit": limit or np.nan}
