"""ADWIN: a window that shrinks when its older and newer parts differ in mean.

Bifet and Gavaldà, "Learning from time-changing data with adaptive windowing", 2007.

A window is WINDOW_SIZE floats, all zero when empty. Level i holds up to five buckets of 2^i
values each, the oldest first; a bucket is a sum and a sum of squared deviations.
"""

import math

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Probability
from driftline.core.state import require_within
from driftline.detectors.base import STABLE
from driftline.detectors.sequential import FELL, ROSE, Sequential, kernels_for, setting_slots

_WIDTH, _TOTAL, _TICK, _TOP, _FIRST_LEVEL = range(5)
_LEVELS, _BUCKETS = 36, 5
_LEVEL_SIZE = 1 + 2 * (_BUCKETS + 1)  # the number of buckets, then the buckets
_TEST_EVERY, _LEAST_PART = 32, 5
WINDOW_SIZE = _FIRST_LEVEL + _LEVELS * _LEVEL_SIZE


@kernel(lean=True)
def window_width(window: np.ndarray) -> float:
    return window[_WIDTH]


@kernel(lean=True)
def window_mean(window: np.ndarray) -> float:
    return window[_TOTAL] / max(window[_WIDTH], 1.0)


@kernel(lean=True)
def window_add(window: np.ndarray, value: float, delta: float) -> int:
    """Add a finite value. Returns 0, or after a cut 1 if the mean rose and -1 if it fell."""
    window[_WIDTH] += 1
    window[_TOTAL] += value
    total, squares = value, 0.0
    for level in range(_LEVELS):
        at = _FIRST_LEVEL + level * _LEVEL_SIZE
        held = int(window[at])
        window[at + 1 + 2 * held], window[at + 2 + 2 * held] = total, squares
        if held < _BUCKETS:
            window[at] = held + 1
            window[_TOP] = max(window[_TOP], level)
            break
        first, second = window[at + 1], window[at + 3]
        total = first + second
        squares = window[at + 2] + window[at + 4] + (first - second) ** 2 / (2 << level)
        for slot in range(at + 1, at + _LEVEL_SIZE - 4):
            window[slot] = window[slot + 4]
        window[at] = _BUCKETS - 1
    window[_TICK] += 1
    if window[_TICK] < _TEST_EVERY:
        return 0
    window[_TICK] = 0
    return _shrink(window, delta)


@kernel(lean=True)
def _shrink(window: np.ndarray, delta: float) -> int:
    """Drop the oldest bucket for as long as some boundary is a cut."""
    first_direction = direction = _cut(window, delta)
    while direction != 0:
        at = _FIRST_LEVEL + int(window[_TOP]) * _LEVEL_SIZE
        for slot in range(at + 1, at + _LEVEL_SIZE - 2):
            window[slot] = window[slot + 2]
        window[at] = max(window[at] - 1, 0)
        if window[at] == 0:
            window[_TOP] = max(window[_TOP] - 1, 0)
        direction = _cut(window, delta)
    return first_direction


@kernel(lean=True)
def _cut(window: np.ndarray, delta: float) -> int:
    """The direction of the oldest cut, or 0."""
    # Summed afresh: subtracting a dropped outlier would leave its rounding error for ever.
    width = total = squares = 0.0
    levels = int(window[_TOP]) + 1
    for level in range(levels):
        at = _FIRST_LEVEL + level * _LEVEL_SIZE
        width += window[at] * (1 << level)
        for bucket in range(int(window[at])):
            total += window[at + 1 + 2 * bucket]
    window[_WIDTH], window[_TOTAL] = width, total
    if width <= 2 * _LEAST_PART:
        return 0
    for level in range(levels):
        at, size = _FIRST_LEVEL + level * _LEVEL_SIZE, float(1 << level)
        for bucket in range(int(window[at])):
            excess = window[at + 1 + 2 * bucket] - size * (total / width)
            squares += window[at + 2 + 2 * bucket] + excess * excess / size
    variance, confidence = squares / width, math.log(2 * math.log(width) / delta)
    older = older_total = 0.0
    for level in range(levels - 1, -1, -1):
        at = _FIRST_LEVEL + level * _LEVEL_SIZE
        for bucket in range(int(window[at])):
            older += 1 << level
            older_total += window[at + 1 + 2 * bucket]
            newer = width - older
            if min(older, newer) >= _LEAST_PART:
                change = (total - older_total) / newer - older_total / older
                m = confidence * (1 / (older - _LEAST_PART + 1) + 1 / (newer - _LEAST_PART + 1))
                if abs(change) > math.sqrt(2 * m * variance) + 2 * m / 3:
                    return 1 if change > 0 else -1
    return 0


def check_windows(windows: np.ndarray) -> None:
    """Refuse restored windows, [..., WINDOW_SIZE], that would be indexed out of range."""
    require_within(windows[..., _TOP], 0, _LEVELS, "an ADWIN level")
    held = windows[..., _FIRST_LEVEL:WINDOW_SIZE:_LEVEL_SIZE]
    require_within(held, 0, _BUCKETS + 0.5, "an ADWIN bucket count")


(_DELTA,) = setting_slots(1)


@kernel(lean=True)
def _rule(memory: np.ndarray, value: float, count: float, mean: float) -> int:
    direction = window_add(memory, value, memory[_DELTA])
    return STABLE if direction == 0 else ROSE if direction > 0 else FELL


class Adwin(Sequential):
    """With `keep_window`, a drift leaves what survives the cut, and one change may fire again."""

    name = "adwin"
    variables, kernels = WINDOW_SIZE, kernels_for(_rule)

    delta: Probability = 2e-5
    keep_window: bool = False

    def rule_settings(self) -> tuple[float, ...]:
        return (self.delta,)

    def keeps_variables(self) -> bool:
        return self.keep_window

    def readings(self) -> dict[str, float]:
        width = self.memory[_WIDTH]
        return {"count": width, "mean": self.memory[_TOTAL] / width if width else np.nan}

    def check(self) -> None:
        super().check()
        check_windows(self.memory)
