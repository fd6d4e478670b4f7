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
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import QUIET_RESTART, ROSE, Rule, Sequential

# Two cut points: where the rate was most surely low, and most surely high.
_CUT = record_type("count", "rate", "bound")
_VARIABLES = record_type(low=_CUT, high=_CUT)
_SETTINGS = record_type("cut_log", "drift_log", "warning_log", "two_side_option")


@kernel(inner=True)
def _passes(change: float, before: float, count: float, logarithm: float) -> bool:
    """Whether a change of rate since the cut point reaches the bound; squared, to spare a root."""
    return change > 0 and change * change * 2 * before * count >= (count - before) * logarithm


def _rule(state: Record, settings: Record, error: float, count: float, rate: float) -> int:
    low, high, margin = state.low, state.high, math.sqrt(settings.cut_log / (2 * count))
    if count == 1 or low.bound >= rate + margin:
        low.count, low.rate, low.bound = count, rate, rate + margin
    if count == 1 or high.bound <= rate - margin:
        high.count, high.rate, high.bound = count, rate, rate - margin
    rise, fall = rate - low.rate, high.rate - rate
    if _passes(rise, low.count, count, settings.drift_log):
        return ROSE
    if settings.two_side_option and _passes(fall, high.count, count, settings.drift_log):
        return QUIET_RESTART
    return WARNING if _passes(rise, low.count, count, settings.warning_log) else STABLE


class HDDM(Sequential):
    """With `two_side_option`, a fall restarts it without an alarm."""

    name, watches = "hddm", "errors"
    rule = Rule(_rule, _VARIABLES, _SETTINGS, rates_only=True)

    drift_confidence: Probability = 0.001
    warning_confidence: Probability = 0.005
    two_side_option: bool = True

    def reset(self) -> None:
        drift, warning = self.drift_confidence, self.warning_confidence
        if warning < drift:
            raise SettingError("warning_confidence must not be below drift_confidence")
        self.cut_log = -math.log(drift)
        self.drift_log, self.warning_log = math.log(2 / drift), math.log(2 / warning)
        super().reset()

    def readings(self) -> dict[str, float]:
        low = self.part("variables")["low"]
        return {**super().readings(), "best_mean": low["rate"] if low["count"] else np.nan}
