"""What the detectors that judge one value at a time share: bookkeeping, restart and onset.

All of a detector's state is one flat array, because each argument adds to the cost of a call:
its rule's variables, then its settings, the running totals and the latest values. The last three
are indexed from the end. A rule is `rule(memory, value, count, mean) -> verdict`, where the count
and mean include the value. Its variables are zero after a restart.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from driftline.core.errors import DataError
from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.core.state import require
from driftline.detectors.base import DRIFT, STABLE, WARNING, Alarm, Detector

# Verdicts besides STABLE and WARNING. QUIET_RESTART is reported as stable.
ROSE, FELL, QUIET_RESTART = DRIFT, 3, 4

_TRAIL = 4096  # the onset of a change is sought among this many values; a power of two
_SEEN, _COUNT, _SUM, _AGE, _KEEP = range(-_TRAIL - 5, -_TRAIL)
_SETTINGS = _SEEN - 6

Rule = Callable[[np.ndarray, float, float, float], int]


def setting_slots(count: int) -> range:
    """Where a rule finds what its detector's `rule_settings` returned."""
    return range(_SETTINGS, _SETTINGS + count)


@kernel
def _restart(memory: np.ndarray, verdict: int) -> None:
    """Note the age of the least-squares step in the verdict's direction, and start afresh."""
    seen, count, total = int(memory[_SEEN]), memory[_COUNT], memory[_SUM]
    sign = -1.0 if verdict == FELL else 1.0
    best = after = after_sum = memory[_AGE] = 0.0
    for age in range(min(seen, _TRAIL)):
        value = memory[((seen - 1 - age) & (_TRAIL - 1)) - _TRAIL]
        if math.isnan(value):
            continue
        after += 1
        after_sum += value
        if after >= count:
            break
        excess = sign * (after_sum - after * total / count)
        gain = excess * abs(excess) / (after * (count - after))
        if gain > best:
            best, memory[_AGE] = gain, age
    memory[_SEEN] = memory[_COUNT] = memory[_SUM] = 0.0
    if not memory[_KEEP]:
        for slot in range(len(memory) + _SETTINGS):
            memory[slot] = 0.0


@kernel(inline=True)
def judge(rule: Rule, memory: np.ndarray, value: float) -> int:
    place = (int(memory[_SEEN]) & (_TRAIL - 1)) - _TRAIL
    memory[_SEEN] += 1
    if not math.isfinite(value):
        memory[place] = np.nan
        return STABLE
    memory[place] = value = min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE)
    memory[_COUNT] += 1
    memory[_SUM] += value
    return rule(memory, value, memory[_COUNT], memory[_SUM] / memory[_COUNT])


@kernel(inline=True)
def advance(rule: Rule, memory: np.ndarray, values: np.ndarray, signals: np.ndarray) -> int:
    """Write verdicts until one calls for a restart. Returns how many values were taken."""
    for i in range(len(values)):
        signals[i] = verdict = judge(rule, memory, values[i])
        if verdict > WARNING:
            return i + 1
    return len(values)


class Sequential(Detector):
    """A subclass supplies its rule as two kernels: through `judge` and through `advance`."""

    saved = ("memory",)
    variables: ClassVar[int]
    kernels: ClassVar[tuple[Callable[..., int], Callable[..., int]]]
    rates_only: ClassVar[bool] = False  # the rule's formulas hold for values from 0 to 1

    def rule_settings(self) -> tuple[float, ...]:
        raise NotImplementedError

    def keeps_variables(self) -> bool:
        return False

    def reset(self) -> None:
        super().reset()
        self.memory = np.zeros(self.variables - _SETTINGS)
        self._write_settings()
        self._judge, self._advance = self.kernels

    def _write_settings(self) -> None:
        settings = self.rule_settings()
        self.memory[setting_slots(len(settings))] = settings
        self.memory[_KEEP] = self.keeps_variables()

    def update(self, value: Any) -> int:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return super().update(value)
        if self.rates_only and not 0.0 <= number <= 1.0:
            return super().update(value)
        verdict = self._judge(self.memory, number)
        if verdict > WARNING:
            self.alarms = self._conclude(verdict, 0)
            self.drifted = self.drifted or bool(self.alarms)
            return DRIFT if self.alarms else STABLE
        if self.alarms:
            self.alarms = []
        return verdict

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        if self.rates_only and (outside := values[(values < 0) | (values > 1)]).size:
            raise DataError(
                f"{self.name} takes errors from 0 (right) to 1 (wrong), not {outside[0]:g}"
            )
        alarms, done = [], 0
        while done < len(values):
            done += self._advance(self.memory, values[done:], signals[done:])
            if (verdict := int(signals[done - 1])) > WARNING:
                alarms += self._conclude(verdict, done - 1)
                signals[done - 1] = STABLE if verdict == QUIET_RESTART else DRIFT
        return alarms

    def _conclude(self, verdict: int, position: int) -> list[Alarm]:
        _restart(self.memory, verdict)
        if verdict == QUIET_RESTART:
            return []
        return [Alarm(position, int(self.memory[_AGE]), rising=verdict == ROSE)]

    def readings(self) -> dict[str, float]:
        count = self.memory[_COUNT]
        return {"count": count, "mean": self.memory[_SUM] / count if count else np.nan}

    def check(self) -> None:
        require(np.isfinite(self.memory[:-_TRAIL]).all(), f"{self.name} holds a non-finite number")
        self._write_settings()
