"""Detectors that apply a rule to one value at a time: running totals, restarts and onsets.

A detector's state is an array of one record, because each argument adds to the cost of a call.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numba import float64, typeof

from driftline.core.errors import DataError
from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.core.state import require
from driftline.detectors.base import DRIFT, STABLE, WARNING, Alarm, Detector, Times
from driftline.detectors.records import Record, float_count, record_type

# A rule's outcomes besides STABLE and WARNING. QUIET_RESTART is reported as stable.
ROSE, FELL, QUIET_RESTART, _REFUSED = DRIFT, 3, 4, 5
_SIGNALS = (STABLE, WARNING, DRIFT, DRIFT, STABLE)

_RECENT = 4096  # the onset of a change is sought among this many values; a power of two
# Since the last restart. `seen` includes missing values, and `recent` is a ring buffer.
_TOTALS = record_type("seen", "count", "total", recent=(float, _RECENT))


class Rule:
    """Compiles `rule(variables, settings, value, count, mean) -> outcome` into a loop.

    The count and mean include the value. The variables are zero after a restart, and the settings
    are the detector's attributes of those names. `rates_only` refuses values outside 0 to 1.
    """

    def __init__(
        self, rule: Callable, variables: np.dtype, settings: np.dtype, rates_only: bool = False
    ) -> None:
        self.fields = record_type(variables=variables, settings=settings, totals=_TOTALS)
        self.variable_count, self.rates_only = float_count(variables), rates_only
        outcome_of = kernel(lean=True)(rule)

        def compiled(function: Callable) -> Any:
            # Kernels from the cache are linked by name, so each rule's need names of their own.
            function.__qualname__ = f"{rule.__module__}.{function.__name__}"
            return kernel(lean=True)(function)

        @compiled
        def take_one(record: np.ndarray, value: float) -> int:
            state, is_known = record[0], math.isfinite(value)
            if is_known and rates_only and not 0 <= value <= 1:
                return _REFUSED
            value = min(max(value, -MAX_MAGNITUDE), MAX_MAGNITUDE) if is_known else np.nan
            totals = state.totals
            totals.recent[int(totals.seen) & (_RECENT - 1)] = value
            totals.seen += 1
            if not is_known:
                return STABLE
            totals.count += 1
            totals.total += value
            mean = totals.total / totals.count
            return outcome_of(state.variables, state.settings, value, totals.count, mean)

        @compiled
        def take_many(record: np.ndarray, values: np.ndarray, signals: np.ndarray) -> tuple:
            """Stop at an outcome that calls for a restart. Returns its position, and it."""
            for i in range(len(values)):
                outcome = take_one(record, values[i])
                signals[i] = _SIGNALS[outcome] if outcome > DRIFT else outcome
                if outcome > WARNING:
                    return i, outcome
            return len(values), STABLE

        self.take_one, self.take_many = take_one, take_many


@kernel
def _restart(record: np.ndarray, cleared: int, outcome: int) -> int:
    """Clear the totals and that many variables. Returns the age of the least-squares step."""
    totals = record[0].totals
    seen, count, total = int(totals.seen), totals.count, totals.total
    sign = -1.0 if outcome == FELL else 1.0
    best = after = after_sum = 0.0
    onset = 0
    for age in range(min(seen, _RECENT)):
        value = totals.recent[(seen - 1 - age) & (_RECENT - 1)]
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
    totals.seen = totals.count = totals.total = 0.0
    record.view(np.float64)[:cleared] = 0.0
    return onset


class Sequential(Detector):
    saved = ("numbers",)
    rule: ClassVar[Rule]

    def reset(self) -> None:
        super().reset()
        self.record = np.zeros(1, self.rule.fields)
        self.cleared = self.rule.variable_count  # how many variables a restart sets to zero
        self._write_settings()

    @property
    def numbers(self) -> np.ndarray:
        return self.record.view(float)

    @numbers.setter
    def numbers(self, saved: np.ndarray) -> None:
        self.numbers[:] = saved

    def part(self, name: str) -> Record:
        """The `variables`, `settings` or `totals`."""
        return self.record[name][0]

    def _write_settings(self) -> None:
        settings = self.part("settings")
        for name in settings.dtype.names:
            settings[name] = getattr(self, name)

    def update(self, value: Any) -> int:
        try:
            outcome = self._take_one(self.record, value)
        except (TypeError, ValueError, OverflowError):
            outcome = _REFUSED
        if outcome > WARNING or self.alarms:
            return self._finish_update(outcome, value)
        return outcome

    def _finish_update(self, outcome: int, value: Any) -> int:
        if outcome == _REFUSED:  # the general path reads None and words the error
            return super().update(value)
        self.alarms = self._alarms(outcome, 0) if outcome > WARNING else []
        self.drifted = self.drifted or bool(self.alarms)
        return _SIGNALS[outcome]

    @classmethod
    def _take_one(cls, record: np.ndarray, value: Any) -> int:
        """Replaces itself with the compiled code, whose call skips numba's choice of a type."""
        one = cls.rule.take_one
        if not hasattr(one, "compile"):  # NUMBA_DISABLE_JIT
            return one(record, float(value))
        cls._take_one = one.compile((typeof(record), float64))  # type: ignore[method-assign]
        return cls._take_one(record, value)

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        self.refuse_bad(values)
        alarms, done = [], 0
        while alarm := self.until_alarm(values, signals, done):
            alarms.append(alarm)
            done = alarm.position + 1
        return alarms

    def until_alarm(self, values: np.ndarray, signals: np.ndarray, done: int = 0) -> Alarm | None:
        """Take the values from `done` on, as far as the first drift."""
        while done < len(values):
            taken, outcome = self.rule.take_many(self.record, values[done:], signals[done:])
            if outcome and (alarms := self._alarms(outcome, done + taken)):
                return alarms[0]
            done += taken + 1
        return None

    def refuse_bad(self, values: np.ndarray) -> None:
        if self.rule.rates_only and (outside := values[(values < 0) | (values > 1)]).size:
            raise DataError(
                f"{self.name} takes errors from 0 (right) to 1 (wrong), not {outside[0]:g}"
            )

    def _alarms(self, outcome: int, position: int) -> list[Alarm]:
        age = _restart(self.record, self.cleared, outcome)
        return [] if outcome == QUIET_RESTART else [Alarm(position, age, outcome == ROSE)]

    def readings(self) -> dict[str, float]:
        totals = self.part("totals")
        return {"count": totals["count"], "mean": totals["total"] / (totals["count"] or np.nan)}

    def check(self) -> None:
        is_finite = np.isfinite(self.numbers[:-_RECENT]).all()
        require(is_finite, f"{self.name} holds a non-finite number")
        self._write_settings()
