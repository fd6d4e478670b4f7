"""HDDM_A: drift when the mean error passes its best earlier level by Hoeffding's bound.

Frías-Blanco and others, "Online and non-parametric drift detection methods based on Hoeffding's
bounds", 2015.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel
from driftline.core.settings import Probability
from driftline.detectors.base import STABLE, WARNING
from driftline.detectors.sequential import (
    QUIET_RESTART,
    ROSE,
    Sequential,
    kernels_for,
    setting_slots,
)

# Two cut points: where the rate was most surely low, and most surely high.
_LOW_COUNT, _LOW_RATE, _LOW_BOUND, _HIGH_COUNT, _HIGH_RATE, _HIGH_BOUND = range(6)
_CUT_LOG, _DRIFT_LOG, _WARNING_LOG, _TWO_SIDED = setting_slots(4)


@kernel(lean=True)
def _passes(change: float, before: float, count: float, logarithm: float) -> bool:
    """Whether a change of rate since the cut point reaches the bound; squared, to spare a root."""
    return change > 0 and change * change * 2 * before * count >= (count - before) * logarithm


@kernel(lean=True)
def _rule(memory: np.ndarray, error: float, count: float, rate: float) -> int:
    margin = math.sqrt(memory[_CUT_LOG] / (2 * count))
    if count == 1 or memory[_LOW_BOUND] >= rate + margin:
        memory[_LOW_COUNT], memory[_LOW_RATE], memory[_LOW_BOUND] = count, rate, rate + margin
    if count == 1 or memory[_HIGH_BOUND] <= rate - margin:
        memory[_HIGH_COUNT], memory[_HIGH_RATE], memory[_HIGH_BOUND] = count, rate, rate - margin
    rise, fall = rate - memory[_LOW_RATE], memory[_HIGH_RATE] - rate
    if _passes(rise, memory[_LOW_COUNT], count, memory[_DRIFT_LOG]):
        return ROSE
    if memory[_TWO_SIDED] and _passes(fall, memory[_HIGH_COUNT], count, memory[_DRIFT_LOG]):
        return QUIET_RESTART
    return WARNING if _passes(rise, memory[_LOW_COUNT], count, memory[_WARNING_LOG]) else STABLE


class HDDM(Sequential):
    """With `two_side_option`, a fall restarts it without an alarm."""

    name, watches, rates_only = "hddm", "errors", True
    variables, kernels = 6, kernels_for(_rule)

    drift_confidence: Probability = 0.001
    warning_confidence: Probability = 0.005
    two_side_option: bool = True

    def rule_settings(self) -> tuple[float, ...]:
        drift, warning = self.drift_confidence, self.warning_confidence
        if warning < drift:
            raise SettingError("warning_confidence must not be below drift_confidence")
        return -math.log(drift), math.log(2 / drift), math.log(2 / warning), self.two_side_option

    def readings(self) -> dict[str, float]:
        best = self.memory[_LOW_RATE] if self.memory[_LOW_COUNT] else np.nan
        return {**super().readings(), "best_mean": best}
