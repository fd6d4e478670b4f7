"""ADWIN: a window that shrinks when its older and newer parts differ in mean.

Bifet and Gavaldà, "Learning from time-changing data with adaptive windowing", 2007.

A window is WINDOW_SIZE floats, all zero when empty. Level i holds up to five buckets of 2^i
values each, the oldest first.
"""

import math

import numpy as np

from driftline.core.jit import kernel
from driftline.core.settings import Probability
from driftline.core.state import require_within
from driftline.detectors.base import STABLE
from driftline.detectors.records import Record, float_count, record_type
from driftline.detectors.sequential import FELL, ROSE, Rule, Sequential

_LEVELS = 36  # room for more than 2^38 values
_BUCKETS, _TEST_EVERY, _LEAST_PART = 5, 32, 5  # the same as river's defaults
_BUCKET = record_type("total", "squares")  # of deviations from the bucket's mean
_LEVEL = record_type("held", buckets=(_BUCKET, _BUCKETS + 1))
_WINDOW = record_type("width", "total", "untested", "top_level", levels=(_LEVEL, _LEVELS))
WINDOW_SIZE = float_count(_WINDOW)


@kernel(lean=True)
def window_add(window: np.ndarray, value: float, delta: float) -> int:
    """Add a finite value. Returns 0, or after a cut 1 if the mean rose and -1 if it fell."""
    return _add(window.view(_WINDOW)[0], value, delta)


@kernel(inner=True)
def _add(window: Record, value: float, delta: float) -> int:
    window.width += 1
    window.total += value
    total, squares = value, 0.0
    for height in range(_LEVELS):
        level = window.levels[height]
        held, buckets = int(level.held), level.buckets
        buckets[held].total, buckets[held].squares = total, squares
        if held < _BUCKETS:
            level.held = held + 1
            window.top_level = max(window.top_level, height)
            break
        first, second = buckets[0], buckets[1]
        total = first.total + second.total
        squares = first.squares + second.squares + (first.total - second.total) ** 2 / (2 << height)
        for place in range(_BUCKETS - 1):
            buckets[place] = buckets[place + 2]
        level.held = _BUCKETS - 1
    window.untested += 1
    if window.untested < _TEST_EVERY:
        return 0
    window.untested = 0
    # Drop the oldest bucket for as long as some boundary is a cut.
    first_direction = direction = _cut(window, delta)
    while direction != 0:
        level = window.levels[int(window.top_level)]
        for place in range(_BUCKETS):
            level.buckets[place] = level.buckets[place + 1]
        level.held = max(level.held - 1, 0)
        if level.held == 0:
            window.top_level = max(window.top_level - 1, 0)
        direction = _cut(window, delta)
    return first_direction


@kernel(inner=True)
def _cut(window: Record, delta: float) -> int:
    """The direction of the oldest cut, or 0."""
    # Summed afresh: subtracting a dropped outlier would leave its rounding error for ever.
    width = total = squares = 0.0
    levels = int(window.top_level) + 1
    for height in range(levels):
        level = window.levels[height]
        width += level.held * (1 << height)
        for place in range(int(level.held)):
            total += level.buckets[place].total
    window.width, window.total = width, total
    if width <= 2 * _LEAST_PART:
        return 0
    for height in range(levels):
        level, size = window.levels[height], float(1 << height)
        for place in range(int(level.held)):
            excess = level.buckets[place].total - size * (total / width)
            squares += level.buckets[place].squares + excess * excess / size
    variance, confidence = squares / width, math.log(2 * math.log(width) / delta)
    older = older_total = 0.0
    for height in range(levels - 1, -1, -1):
        level = window.levels[height]
        for place in range(int(level.held)):
            older += 1 << height
            older_total += level.buckets[place].total
            newer = width - older
            if min(older, newer) >= _LEAST_PART:
                change = (total - older_total) / newer - older_total / older
                m = confidence * (1 / (older - _LEAST_PART + 1) + 1 / (newer - _LEAST_PART + 1))
                if abs(change) > math.sqrt(2 * m * variance) + 2 * m / 3:
                    return 1 if change > 0 else -1
    return 0


def check_windows(windows: np.ndarray) -> None:
    """Refuse restored windows, [..., WINDOW_SIZE], that would be indexed out of range."""
    named = windows.view(_WINDOW)
    require_within(named["top_level"], 0, _LEVELS, "an ADWIN level")
    require_within(named["levels"]["held"], 0, _BUCKETS + 0.5, "an ADWIN bucket count")


def _rule(window: Record, settings: Record, value: float, count: float, mean: float) -> int:
    direction = _add(window, value, settings.delta)
    return STABLE if direction == 0 else ROSE if direction > 0 else FELL


class Adwin(Sequential):
    """With `keep_window`, a drift leaves what survives the cut, and one change may fire again."""

    name, watches = "adwin", "values"
    rule = Rule(_rule, _WINDOW, record_type("delta"))

    delta: Probability = 2e-5
    keep_window: bool = False

    def reset(self) -> None:
        super().reset()
        self.cleared = 0 if self.keep_window else WINDOW_SIZE

    def readings(self) -> dict[str, float]:
        window = self.part("variables")
        return {"count": window["width"], "mean": window["total"] / (window["width"] or np.nan)}

    def check(self) -> None:
        super().check()
        check_windows(self.numbers[:WINDOW_SIZE])
