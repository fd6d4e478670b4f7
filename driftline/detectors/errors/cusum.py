"""CUSUM: drift when the errors in excess of their running mean add up to a threshold.

Muthukrishnan, van den Berg and Wu, "Sequential change detection on data streams", 2007.
"""

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Count, NonNegative, Positive
from driftline.detectors.base import STABLE
from driftline.detectors.sequential import ROSE, Sequential, kernels_for, setting_slots

_EXCESS = 0
_THRESHOLD, _DELTA, _MIN_INSTANCES = setting_slots(3)


@kernel(lean=True)
def _rule(memory: np.ndarray, error: float, count: float, rate: float) -> int:
    memory[_EXCESS] = max(0.0, memory[_EXCESS] + (error - rate - memory[_DELTA]))
    is_drift = count >= memory[_MIN_INSTANCES] and memory[_EXCESS] > memory[_THRESHOLD]
    return ROSE if is_drift else STABLE


class Cusum(Sequential):
    name, watches = "cusum", "errors"
    variables, kernels = 1, kernels_for(_rule)

    lambda_: Positive = 50.0
    delta: NonNegative = 0.005
    min_instances: Count = 30

    def rule_settings(self) -> tuple[float, ...]:
        return self.lambda_, self.delta, self.min_instances

    def readings(self) -> dict[str, float]:
        return {**super().readings(), "excess": self.memory[_EXCESS]}
