"""EDDM: drift when errors come closer together than they once did.

Baena-García and others, "Early drift detection method", 2006.
"""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.settings import Count, Fraction, NonNegativeInt
from driftline.core.state import require
from driftline.detectors.base import STABLE, WARNING
from driftline.detectors.records import Record, record_type
from driftline.detectors.sequential import ROSE, Rule, Sequential

_VARIABLES = record_type("errors", "last_error", "squared_gaps", "widest", "ratio", "signal")
_SETTINGS = record_type("min_instances", "min_num_errors", "warning_level", "out_control_level")


def _rule(state: Record, settings: Record, error: float, count: float, rate: float) -> int:
    if error < 0.5:
        return int(state.signal)  # a warning lasts until the next error
    state.errors += 1
    state.squared_gaps += (count - state.last_error) ** 2
    state.last_error = count
    if count < settings.min_instances - 1:
        return STABLE
    gap = count / state.errors
    spacing = gap + 2 * math.sqrt(max(state.squared_gaps / state.errors - gap * gap, 0.0))
    state.widest = max(state.widest, spacing)
    state.ratio = spacing / state.widest
    if state.errors <= settings.min_num_errors:
        return STABLE
    state.signal = WARNING if state.ratio < settings.warning_level else STABLE
    return ROSE if state.ratio < settings.out_control_level else int(state.signal)


class EDDM(Sequential):
    name, watches = "eddm", "errors"
    rule = Rule(_rule, _VARIABLES, _SETTINGS, rates_only=True)

    min_instances: Count = 30
    min_num_errors: NonNegativeInt = 30
    warning_level: Fraction = 0.95
    out_control_level: Fraction = 0.9

    def reset(self) -> None:
        if self.warning_level < self.out_control_level:
            raise SettingError("warning_level must not be below out_control_level")
        super().reset()

    def readings(self) -> dict[str, float]:
        return {**super().readings(), "spacing_ratio": self.part("variables")["ratio"] or np.nan}

    def check(self) -> None:
        super().check()
        require(self.part("variables")["signal"] in (STABLE, WARNING), "eddm's signal is unknown")
