"""EDDM: drift when errors come closer together than they once did.

Baena-García and others, "Early drift detection method", 2006.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel
from driftline.core.settings import Count, Fraction, NonNegativeInt
from driftline.core.state import require
from driftline.detectors.base import STABLE, WARNING
from driftline.detectors.sequential import ROSE, Sequential, kernels_for, setting_slots

_ERRORS, _LAST_ERROR, _SQUARED_GAPS, _WIDEST, _RATIO, _VERDICT = range(6)
_MIN_INSTANCES, _MIN_ERRORS, _WARNING_LEVEL, _DRIFT_LEVEL = setting_slots(4)


@kernel(lean=True)
def _rule(memory: np.ndarray, error: float, count: float, rate: float) -> int:
    if error < 0.5:
        return int(memory[_VERDICT])  # a warning lasts until the next error
    memory[_ERRORS] += 1
    memory[_SQUARED_GAPS] += (count - memory[_LAST_ERROR]) ** 2
    memory[_LAST_ERROR] = count
    if count < memory[_MIN_INSTANCES] - 1:
        return STABLE
    gap = count / memory[_ERRORS]
    spacing = gap + 2 * math.sqrt(max(memory[_SQUARED_GAPS] / memory[_ERRORS] - gap * gap, 0.0))
    memory[_WIDEST] = max(memory[_WIDEST], spacing)
    memory[_RATIO] = spacing / memory[_WIDEST]
    if memory[_ERRORS] <= memory[_MIN_ERRORS]:
        return STABLE
    memory[_VERDICT] = WARNING if memory[_RATIO] < memory[_WARNING_LEVEL] else STABLE
    return ROSE if memory[_RATIO] < memory[_DRIFT_LEVEL] else int(memory[_VERDICT])


class EDDM(Sequential):
    name, watches, rates_only = "eddm", "errors", True
    variables, kernels = 6, kernels_for(_rule)

    min_instances: Count = 30
    min_num_errors: NonNegativeInt = 30
    warning_level: Fraction = 0.95
    out_control_level: Fraction = 0.9

    def rule_settings(self) -> tuple[float, ...]:
        if self.warning_level < self.out_control_level:
            raise SettingError("warning_level must not be below out_control_level")
        return self.min_instances, self.min_num_errors, self.warning_level, self.out_control_level

    def readings(self) -> dict[str, float]:
        return {**super().readings(), "spacing_ratio": self.memory[_RATIO] or np.nan}

    def check(self) -> None:
        super().check()
        require(self.memory[_VERDICT] in (STABLE, WARNING), "eddm holds an unknown verdict")
