"""What the detectors that judge one value at a time share: bookkeeping, restart and onset.

All of a detector's state is one flat array, because each argument adds to the cost of a call:
its rule's variables, then its settings, the running totals and the latest values. The last three
are indexed from the end. A rule is `rule(memory, value, count, mean) -> verdict`, where the count
and mean include the value. Its variables are zero after a restart.
"""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from driftline.core.errors import DataError
from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.core.state import require
from driftline.detectors.base import DRIFT, STABLE, WARNING, Alarm, Detector

# Verdicts besides STABLE and WARNING. QUIET_RESTART is reported as stable.
ROSE, FELL, QUIET_RESTART, _REFUSED = DRIFT, 3, 4, 5
_SIGNALS = (STABLE, WARNING, DRIFT, DRIFT, STABLE)

_TRAIL = 4096  # the onset of a change is sought among this many values; a power of two
_SEEN, _COUNT, _SUM, _KEEP, _RATES_ONLY = range(-_TRAIL - 5, -_TRAIL)
_SETTINGS = _SEEN - 48

Rule = Callable[[np.ndarray, float, float, float], int]


def setting_slots(count: int) -> range:
    """Where a rule finds what its detector's `rule_settings` returned."""
    return range(_SETTINGS, _SETTINGS + count)


@kernel
def _restart(memory: np.ndarray, verdict: int) -> int:
    """Start afresh. Returns the age of the least-squares step in the verdict's direction."""
    seen, count, total = int(memory[_SEEN]), memory[_COUNT], memory[_SUM]
    sign = -1.0 if verdict == FELL else 1.0
    best = after = after_sum = 0.0
    onset = 0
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
            best, onset = gain, age
    memory[_SEEN] = memory[_COUNT] = memory[_SUM] = 0.0
    if not memory[_KEEP]:
        for slot in range(len(memory) + _SETTINGS):
            memory[slot] = 0.0
    return onset


def _rule(memory: np.ndarray, value: float, count: float, mean: float) -> int:
    raise NotImplementedError  # `kernels_for` puts a detector's own in its place


def _judge(memory: np.ndarray, value: float) -> int:
    """The verdict on one value."""
    is_known = math.isfinite(value)
    if is_known and memory[_RATES_ONLY] and not 0 <= value <= 1:
        return _REFUSED
    value = min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE) if is_known else np.nan
    memory[(int(memory[_SEEN]) & (_TRAIL - 1)) - _TRAIL] = value
    memory[_SEEN] += 1
    if not is_known:
        return STABLE
    memory[_COUNT] += 1
    memory[_SUM] += value
    return _rule(memory, value, memory[_COUNT], memory[_SUM] / memory[_COUNT])


def _advance(memory: np.ndarray, values: np.ndarray, signals: np.ndarray) -> int:
    """Write verdicts until one calls for a restart. Returns how many values were taken."""
    for i in range(len(values)):
        signals[i] = verdict = _judge(memory, values[i])
        if verdict > WARNING:
            return i + 1
    return len(values)


def kernels_for(rule: Rule) -> tuple[Callable[..., int], Callable[..., int]]:
    """`_judge` and `_advance`, compiled around one rule.

    Each is a copy with globals of its own, because numba cannot cache a closure over a kernel.
    """
    scope = {**globals(), "_rule": rule}
    for template in (_judge, _advance):
        copy = FunctionType(template.__code__, dict(scope))
        copy.__qualname__ = f"{rule.__module__}.{template.__name__}"
        scope[template.__name__] = kernel(lean=True)(copy)
    return scope["_judge"], scope["_advance"]


class Sequential(Detector):
    """A subclass supplies `kernels_for` its rule, and the rule's settings."""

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

    def _write_settings(self) -> None:
        settings = self.rule_settings()
        self.memory[setting_slots(len(settings))] = settings
        self.memory[[_KEEP, _RATES_ONLY]] = self.keeps_variables(), self.rates_only

    def update(self, value: Any) -> int:
        try:
            verdict = self._judge_one(self.memory, value)
        except (TypeError, ValueError, OverflowError):
            verdict = _REFUSED
        if verdict > WARNING or self.alarms:
            return self._settle(verdict, value)
        return verdict

    @classmethod
    def _judge_one(cls, memory: np.ndarray, value: Any) -> int:
        """Replaces itself with the compiled code, whose call skips numba's choice of a type."""
        one: Any = cls.kernels[0]
        if not hasattr(one, "compile"):  # NUMBA_DISABLE_JIT
            return one(memory, float(value))
        cls._judge_one = one.compile("(float64[::1], float64)")  # type: ignore[method-assign]
        return cls._judge_one(memory, value)

    def _settle(self, verdict: int, value: Any) -> int:
        if verdict == _REFUSED:  # the long way reads None and words the error
            return super().update(value)
        self.alarms = self._conclude(verdict, 0) if verdict > WARNING else []
        self.drifted = self.drifted or bool(self.alarms)
        return _SIGNALS[verdict]

    def scan(
        self, values: np.ndarray, times: np.ndarray | None, signals: np.ndarray
    ) -> list[Alarm]:
        self.refuse_bad(values)
        alarms, done = [], 0
        while alarm := self.until_alarm(values, signals, done):
            alarms.append(alarm)
            done = alarm.position + 1
        return alarms

    def until_alarm(self, values: np.ndarray, signals: np.ndarray, done: int = 0) -> Alarm | None:
        """Take the values from `done` on, as far as the first drift."""
        while done < len(values):
            done += self.kernels[1](self.memory, values[done:], signals[done:])
            verdict = int(signals[done - 1])
            signals[done - 1] = _SIGNALS[verdict]
            if verdict > WARNING and (alarms := self._conclude(verdict, done - 1)):
                return alarms[0]
        return None

    def refuse_bad(self, values: np.ndarray) -> None:
        if self.rates_only and (outside := values[(values < 0) | (values > 1)]).size:
            raise DataError(
                f"{self.name} takes errors from 0 (right) to 1 (wrong), not {outside[0]:g}"
            )

    def _conclude(self, verdict: int, position: int) -> list[Alarm]:
        age = _restart(self.memory, verdict)
        return [] if verdict == QUIET_RESTART else [Alarm(position, age, verdict == ROSE)]

    def readings(self) -> dict[str, float]:
        count = self.memory[_COUNT]
        return {"count": count, "mean": self.memory[_SUM] / count if count else np.nan}

    def check(self) -> None:
        require(np.isfinite(self.memory[:-_TRAIL]).all(), f"{self.name} holds a non-finite number")
        self._write_settings()
