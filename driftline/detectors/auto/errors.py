"""A rise in errors, found nearly as soon as by a test that knows both rates.

Shiryaev-Roberts statistics (Shiryaev 1963; Roberts 1966), one per odds ratio, are averaged. The
average grows by about one per stable row, so its threshold is the number of rows per false alarm.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require, require_within
from driftline.detectors.auto.calibrated import Calibrated
from driftline.detectors.auto.dependence import MEMORY, SCALES, long_memory, short_memory
from driftline.detectors.base import WARNING, Alarm

_ODDS = (1.25, 1.55, 2.2, 3.5, 7.0, 1 / 1.7, 1 / 4)
_LOG_ODDS = tuple(math.log(odds) for odds in _ODDS)
_WEIGHTS = (0.04, 0.28, 0.24, 0.24, 0.2, 0.5, 0.5)  # the rises sum to 1, and so do the falls
_RISES = 5
_FALL_SHARE = 0.15  # of the budget, when falls are reported
_YARDSTICK = 32  # regression errors are graded by their rank among this many
_LAGS = (1, *SCALES)
_NUMBERS = (float, np.bool_, np.integer)

# Places in `Memory.level`.
_COUNT, _SUM, _SQUARES, _GRADED, _VARIANCE, _INFLATION = range(6)
# The scores before the last alarm, and the odds that it was false and they still count.
_OLD_COUNT, _OLD_SUM, _DOUBT = range(6, 9)
# Places in a row of `Memory.swings`.
_OPEN_SUM, _LAST_SUM, _LAST_SWING, _TERMS, _OBSERVED = range(5)
# Rows of `Memory.odds`: the statistic, its largest term, and how many values that one covers.
_EVIDENCE, _LIKELIEST, _AGE = range(3)


class Memory(NamedTuple):
    level: np.ndarray  # of the scores since the last restart
    yardstick: np.ndarray  # the first regression errors since then
    odds: np.ndarray  # a column per odds ratio
    swings: np.ndarray  # per lag; outlives restarts


class AutoErrors(Calibrated):
    """Takes 0/1 errors or regression errors. After a fall it takes up the new level silently."""

    name = "auto_errors"
    watches = "errors"
    binary_errors = False
    saved = ("memory", "cycles")

    def reset(self) -> None:
        super().reset()
        self.reports_falls = False
        self.cycles.grow(np.zeros(1, bool), np.zeros(1, bool))
        self.cycles.fewest_rows = 2 * SCALES[-1]  # a shorter cycle is allowed for as dependence
        self.memory = Memory(
            level=np.zeros(9),
            yardstick=np.zeros(_YARDSTICK),
            odds=np.zeros((3, len(_ODDS))),
            swings=np.zeros((len(_LAGS), 5)),
        )
        self.memory.level[_INFLATION] = 1

    def restart(self) -> None:
        """Forget the level of the errors, as for a new model, but not how they bunch."""
        _restart(self.memory)

    def update(self, value: Any) -> int:
        is_number = isinstance(value, _NUMBERS) or (isinstance(value, int) and 0 <= value <= 1)
        if is_number and self.cycles.is_idle:
            return self.update_plain(float(value))
        return super().update(value)

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        rise, fall = float(self.false_alarm_every), max(10.0 * self.false_alarm_every, 1e5)
        if self.reports_falls:
            rise, fall = rise / (1 - _FALL_SHARE), rise / _FALL_SHARE
        position, age, rising = _advance(self.memory, rows.ravel(), signals, rise, fall)
        return Alarm(position, age - 1, rising) if age else None

    def reports(self, alarm: Alarm) -> bool:
        return alarm.rising or self.reports_falls

    def readings(self) -> dict[str, float]:
        level, evidence = self.memory.level, self.memory.odds[_EVIDENCE, :_RISES].sum()
        return {
            "level": level[_SUM] / level[_COUNT] if level[_COUNT] else math.nan,
            "strength": evidence * _overshoot(level) / self.false_alarm_every,
            "dependence": level[_INFLATION],
        }

    def check(self) -> None:
        require_within(self.memory.level[_GRADED], 0, _YARDSTICK + 2, "the count of graded errors")
        require(len(self.cycles.periods) == 1, "errors have one column")


@kernel(lean=True)
def _advance(
    memory: Memory, errors: np.ndarray, signals: np.ndarray, rise: float, fall: float
) -> tuple[int, int, bool]:
    """Stop at a change: its position, how many values it covers (0 if none), and if it rose."""
    level, yardstick, odds, swings = memory
    # Without this leak the statistic would creep up to its threshold on a constant stream.
    keep = 1 - 2 / max(rise, 3.0)
    for position in range(len(errors)):
        size = abs(errors[position])
        if not size < math.inf:
            for i in range(len(_ODDS)):
                odds[_AGE, i] += 1
            continue
        if level[_GRADED] == 0 and size != 0 and size != 1 and level[_COUNT] < _YARDSTICK:
            level[_GRADED] = 1
            swings[:] = 0
            _restart(memory)
        if 1 <= level[_GRADED] <= _YARDSTICK:
            yardstick[int(level[_GRADED]) - 1] = size
            level[_GRADED] += 1
            continue
        score = _grade(yardstick, size) if level[_GRADED] else 1.0 * (size > 0)
        _weigh(level, odds, score, keep)
        _track(level, swings, score)
        bar = rise / _overshoot(level)
        up, up_age = _total(odds, range(_RISES))
        down, down_age = _total(odds, range(_RISES, len(_ODDS)))
        if up > bar or down > fall:
            _restart_in_doubt(memory, rise if up > bar else fall)
            return position, max(int(up_age if up > bar else down_age), 1), up > bar
        if up > bar / 8 and up > 8 * down:  # on a constant stream both creep up
            signals[position] = WARNING
    return len(errors), 0, False


@kernel(inner=True)
def _total(odds: np.ndarray, places: range) -> tuple[float, float]:
    """The evidence of these odds ratios, and the likeliest age of the change."""
    total, best = 0.0, places.start
    for i in places:
        total += odds[_EVIDENCE, i]
        best = i if odds[_LIKELIEST, i] > odds[_LIKELIEST, best] else best
    return total, odds[_AGE, best]


@kernel(lean=True)
def _overshoot(level: np.ndarray) -> float:
    """The statistic's mean at a false alarm over its threshold: rare errors take larger steps."""
    return 1.38 - 0.7 * min(level[_SUM] / max(level[_COUNT], 1), 0.5)


@kernel(inner=True)
def _grade(yardstick: np.ndarray, size: float) -> float:
    """From 0 to 1, whatever the scale. Cubing stresses the large errors, which tell the most."""
    rank = 0
    for other in yardstick:
        rank += other < size
    return (rank / _YARDSTICK) ** 3


@kernel(inner=True)
def _weigh(level: np.ndarray, odds: np.ndarray, score: float, keep: float) -> None:
    """Multiply in the likelihood ratios, tempered by how far the scores are from coin flips."""
    rate = (level[_SUM] + 0.5) / (level[_COUNT] + 1)
    variance = (level[_SQUARES] + 0.5) / (level[_COUNT] + 1) - rate**2
    dispersion = max(variance / (rate * (1 - rate)), 1 / 3) * level[_INFLATION]
    if level[_DOUBT] > 1e-6:
        rate = _hedged(level, rate, score)
    for i in range(len(_ODDS)):
        log_ratio = score * _LOG_ODDS[i] - math.log(1 + rate * (_ODDS[i] - 1))
        ratio = keep * math.exp(log_ratio / dispersion)
        odds[_EVIDENCE, i] = (odds[_EVIDENCE, i] + _WEIGHTS[i]) * ratio
        odds[_AGE, i] = 1 + odds[_AGE, i] * (odds[_LIKELIEST, i] > _WEIGHTS[i])
        odds[_LIKELIEST, i] = max(odds[_LIKELIEST, i], _WEIGHTS[i]) * ratio


@kernel(inner=True)
def _hedged(level: np.ndarray, rate: float, score: float) -> float:
    """The rate to expect, given that the last alarm may have been false. Updates those odds."""
    pooled = (level[_SUM] + level[_OLD_SUM] + 0.5) / (level[_COUNT] + level[_OLD_COUNT] + 1)
    doubt = level[_DOUBT]
    ratio = pooled / rate if score else (1 - pooled) / (1 - rate)
    level[_DOUBT] = min(doubt * ratio ** (1 / level[_INFLATION]), 1e6)
    return (doubt * pooled + rate) / (doubt + 1)


@kernel(inner=True)
def _track(level: np.ndarray, swings: np.ndarray, score: float) -> None:
    """Follow the level of the scores, and how much their sums swing."""
    level[_COUNT] += 1
    level[_SUM] += score
    level[_SQUARES] += score * score
    count = int(level[_COUNT])
    if count > 1:  # over the same rows as the swings, so that a ratio of the two is steady
        deviation = (score - level[_SUM] / count) ** 2 * count / (count - 1)
        level[_VARIANCE] += (deviation - level[_VARIANCE]) / (swings[0, _TERMS] + 1 + (count > 2))
    for i in range(len(_LAGS)):
        lag = _LAGS[i]
        swings[i, _OPEN_SUM] += score
        if count & (lag - 1):
            continue
        # The newest swing waits a turn: a change in it would pass for dependence and hide.
        if count > 2 * lag:
            terms = swings[i, _TERMS] = min(swings[i, _TERMS] + 1, MEMORY / lag)
            swings[i, _OBSERVED] += (swings[i, _LAST_SWING] - swings[i, _OBSERVED]) / terms
        swings[i, _LAST_SWING] = (swings[i, _OPEN_SUM] - swings[i, _LAST_SUM]) ** 2 / (2 * lag)
        swings[i, _LAST_SUM] = swings[i, _OPEN_SUM]
        swings[i, _OPEN_SUM] = 0
    if count % SCALES[0] == 0:
        level[_INFLATION] = _inflation(level, swings)


@kernel(inner=True)
def _inflation(level: np.ndarray, swings: np.ndarray) -> float:
    variance = level[_VARIANCE]
    proof = 1.0 if level[_OLD_COUNT] else 3.0  # an alarm is itself a hint of dependence
    most = short_memory(1 - swings[0, _OBSERVED] / variance, swings[0, _TERMS])
    for i in range(1, len(_LAGS)):
        observed, terms = swings[i, _OBSERVED], swings[i, _TERMS]
        most = max(most, long_memory(observed, variance, terms, _LAGS[i], proof))
    return most


@kernel(inner=True)
def _restart_in_doubt(memory: Memory, budget: float) -> None:
    """Forgetting all at a false alarm would hide a real change soon after it."""
    level = memory.level
    share, count = level[_DOUBT] / (level[_DOUBT] + 1), level[_COUNT]
    level[_OLD_COUNT] = count + share * level[_OLD_COUNT]
    level[_OLD_SUM] = level[_SUM] + share * level[_OLD_SUM]
    _restart(memory)
    if not level[_GRADED]:  # grades get a new yardstick, so old ones do not compare
        level[_DOUBT] = 2 * count / budget


@kernel(lean=True)
def _restart(memory: Memory) -> None:
    memory.level[_DOUBT] = 0
    memory.level[:_GRADED] = 0
    memory.level[_GRADED] = min(memory.level[_GRADED], 1)
    memory.odds[:] = 0
    memory.swings[:, _OPEN_SUM] = 0
