"""Page-Hinkley: drift when the summed departures from the running mean pass a threshold.

Page, "Continuous inspection schemes", 1954.
"""

from typing import Literal

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Count, Fraction, NonNegative, Positive
from driftline.detectors.base import STABLE
from driftline.detectors.sequential import FELL, ROSE, Sequential, kernels_for, setting_slots

_UP, _LEAST_UP, _DOWN, _LEAST_DOWN = range(4)
_MIN_INSTANCES, _DELTA, _THRESHOLD, _ALPHA, _SEES_RISE, _SEES_FALL = setting_slots(6)


@kernel(lean=True)
def _rule(memory: np.ndarray, value: float, count: float, mean: float) -> int:
    memory[_UP] = memory[_ALPHA] * memory[_UP] + (value - mean - memory[_DELTA])
    memory[_DOWN] = memory[_ALPHA] * memory[_DOWN] + (mean - value - memory[_DELTA])
    memory[_LEAST_UP] = min(memory[_LEAST_UP], memory[_UP])
    memory[_LEAST_DOWN] = min(memory[_LEAST_DOWN], memory[_DOWN])
    if count < memory[_MIN_INSTANCES] - 1:
        return STABLE
    if memory[_SEES_RISE] and memory[_UP] - memory[_LEAST_UP] > memory[_THRESHOLD]:
        return ROSE
    if memory[_SEES_FALL] and memory[_DOWN] - memory[_LEAST_DOWN] > memory[_THRESHOLD]:
        return FELL
    return STABLE


class PageHinkley(Sequential):
    name = "page_hinkley"
    variables, kernels = 4, kernels_for(_rule)

    min_instances: Count = 30
    delta: NonNegative = 0.005
    threshold: Positive = 50.0
    alpha: Fraction = 0.9999
    direction: Literal["increase", "decrease", "both"] = "increase"

    def rule_settings(self) -> tuple[float, ...]:
        rise, fall = self.direction != "decrease", self.direction != "increase"
        return self.min_instances, self.delta, self.threshold, self.alpha, rise, fall

    def readings(self) -> dict[str, float]:
        return {
            **super().readings(),
            "rise": self.memory[_UP] - self.memory[_LEAST_UP],
            "fall": self.memory[_DOWN] - self.memory[_LEAST_DOWN],
        }
