"""A rise in errors, found nearly as soon as by a test that knows both rates.

Shiryaev-Roberts statistics (Shiryaev 1963; Roberts 1966), one per odds ratio, are averaged. The
average grows by about one per stable row, so its threshold is the number of rows per false alarm.
"""

import math
from typing import Any

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import require, require_within
from driftline.detectors.auto import dependence
from driftline.detectors.auto.calibrated import Calibrated
from driftline.detectors.auto.dependence import SCALES, allan_inflation, lag_one_inflation
from driftline.detectors.base import WARNING, Alarm
from driftline.detectors.records import Record, float_count, record_type

# Chosen by hand. benchmarks/alarms.py measures the delays and false alarms that they give.
_ODDS = (1.25, 1.55, 2.2, 3.5, 7.0, 1 / 1.7, 1 / 4)
_WEIGHTS = (0.04, 0.28, 0.24, 0.24, 0.2, 0.5, 0.5)  # the rises sum to 1, and so do the falls
_FALL_SHARE = 0.15  # of the budget, when falls are reported
_REFERENCE = 32  # regression errors are scored by their rank among this many
_OVERSHOOT, _OVERSHOOT_SLOPE = 1.38, 0.7  # at an error rate of zero, and its fall with the rate
_WARNING_FACTOR = 8  # a warning needs an eighth of the threshold, and eight times the falls' sum
_Z_AFTER_ALARM = 1.0  # for ALLAN_Z, since an alarm is itself a hint of dependence
_LEAST_FALSE_ODDS, _MOST_FALSE_ODDS = 1e-6, 1e6

_LOG_ODDS = tuple(math.log(odds) for odds in _ODDS)
_RISES = sum(odds > 1 for odds in _ODDS)
_LAGS = (1, *SCALES)
_NUMBERS = (float, np.bool_, np.integer)

# Half the mean squared difference between the sums of neighbouring stretches, per row.
_ALLAN = record_type("open_sum", "last_sum", "last_term", "terms", "variance")
_STATE = record_type(
    *("count", "total", "squares"),  # of the scores since the last restart
    "next_reference",  # the place in `reference`, from 1; 0 while errors are 0 or 1
    *("variance", "inflation"),  # of the scores
    *("old_count", "old_total", "false_odds"),  # the scores before an alarm, in case it was false
    reference=(float, _REFERENCE),  # the first regression errors since the last restart
    statistics=(float, len(_ODDS)),
    largest_terms=(float, len(_ODDS)),  # of each statistic
    ages=(float, len(_ODDS)),  # how many values the largest term covers
    allan=(_ALLAN, len(_LAGS)),  # outlives restarts
)


class AutoErrors(Calibrated):
    """Takes 0/1 errors or regression errors. After a fall it takes up the new level silently."""

    name, watches = "auto_errors", "errors"
    binary_errors = False
    saved = ("numbers", "cycles")

    def reset(self) -> None:
        super().reset()
        self.reports_falls = False
        self.cycles.grow(np.zeros(1, bool), np.zeros(1, bool))
        self.cycles.fewest_rows = 2 * SCALES[-1]  # a shorter cycle is allowed for as dependence
        self.numbers = np.zeros(float_count(_STATE))
        self.numbers.view(_STATE)["inflation"] = 1

    def restart(self) -> None:
        """Forget the level of the errors, as for a new model, but not their dependence."""
        _restart(self.numbers)

    def update(self, value: Any) -> int:
        is_number = isinstance(value, _NUMBERS) or (isinstance(value, int) and 0 <= value <= 1)
        if is_number and self.cycles.is_idle:
            return self.update_plain(float(value))
        return super().update(value)

    def feed(self, rows: np.ndarray, signals: np.ndarray) -> Alarm | None:
        rise, fall = float(self.false_alarm_every), max(10.0 * self.false_alarm_every, 1e5)
        if self.reports_falls:
            rise, fall = rise / (1 - _FALL_SHARE), rise / _FALL_SHARE
        position, age, rising = _advance(self.numbers, rows.ravel(), signals, rise, fall)
        return Alarm(position, age - 1, rising) if age else None

    def reports(self, alarm: Alarm) -> bool:
        return alarm.rising or self.reports_falls

    def readings(self) -> dict[str, float]:
        state = self.numbers.view(_STATE)[0]
        count, total, statistic = state["count"], state["total"], state["statistics"][:_RISES].sum()
        strength = statistic * _overshoot(total, count) / self.false_alarm_every
        level = total / count if count else math.nan
        return {"level": level, "strength": strength, "dependence": state["inflation"]}

    def check(self) -> None:
        place = self.numbers.view(_STATE)["next_reference"]
        require_within(place, 0, _REFERENCE + 2, "the count of reference errors")
        require(len(self.cycles.periods) == 1, "errors have one column")


@kernel(lean=True)
def _advance(
    numbers: np.ndarray, errors: np.ndarray, signals: np.ndarray, rise: float, fall: float
) -> tuple[int, int, bool]:
    """Stop at a change: its position, how many values it covers (0 if none), and if it rose."""
    state = numbers.view(_STATE)[0]
    # Without this decay the statistic would climb to its threshold on a constant stream.
    decay = 1 - 2 / max(rise, 3.0)
    for position in range(len(errors)):
        size = abs(errors[position])
        if not size < math.inf:
            for i in range(len(_ODDS)):
                state.ages[i] += 1
            continue
        if state.next_reference == 0 and size != 0 and size != 1 and state.count < _REFERENCE:
            state.next_reference = 1
            for allan in state.allan:
                allan.last_sum = allan.last_term = allan.terms = allan.variance = 0
            _restart(numbers)
        if 1 <= state.next_reference <= _REFERENCE:
            state.reference[int(state.next_reference) - 1] = size
            state.next_reference += 1
            continue
        score = _rank_score(state.reference, size) if state.next_reference else 1.0 * (size > 0)
        _update_statistics(state, score, decay)
        _update_moments(state, score)
        threshold = rise / _overshoot(state.total, state.count)
        up, up_age = _total(state, range(_RISES))
        down, down_age = _total(state, range(_RISES, len(_ODDS)))
        if up > threshold or down > fall:
            # Forgetting all at a false alarm would hide a real change soon after it.
            rose, share = up > threshold, state.false_odds / (state.false_odds + 1)
            state.old_count = state.count + share * state.old_count
            state.old_total = state.total + share * state.old_total
            false_odds = 2 * state.count / (rise if rose else fall)
            _restart(numbers)
            if not state.next_reference:  # ranks get a new reference, so old ones do not compare
                state.false_odds = false_odds
            return position, max(int(up_age if rose else down_age), 1), rose
        if up > threshold / _WARNING_FACTOR and up > _WARNING_FACTOR * down:
            signals[position] = WARNING
    return len(errors), 0, False


@kernel(inner=True)
def _total(state: Record, places: range) -> tuple[float, float]:
    """The sum of the statistics of these odds ratios, and the likeliest age of the change."""
    total, best = 0.0, places.start
    for i in places:
        total += state.statistics[i]
        best = i if state.largest_terms[i] > state.largest_terms[best] else best
    return total, state.ages[best]


@kernel(lean=True)
def _overshoot(total: float, count: float) -> float:
    """The statistic's mean at a false alarm over its threshold: rare errors take larger steps."""
    return _OVERSHOOT - _OVERSHOOT_SLOPE * min(total / max(count, 1), 0.5)


@kernel(inner=True)
def _rank_score(reference: np.ndarray, size: float) -> float:
    """From 0 to 1, whatever the scale. Cubing stresses the large errors, which tell the most."""
    rank = 0
    for other in reference:
        rank += other < size
    return (rank / _REFERENCE) ** 3


@kernel(inner=True)
def _update_statistics(state: Record, score: float, decay: float) -> None:
    """Multiply in the likelihood ratios, tempered by the scores' dispersion."""
    rate = (state.total + 0.5) / (state.count + 1)
    variance = (state.squares + 0.5) / (state.count + 1) - rate**2
    dispersion = max(variance / (rate * (1 - rate)), dependence.LEAST_DISPERSION) * state.inflation
    odds = state.false_odds
    if odds > _LEAST_FALSE_ODDS:  # mix in the rate had there been no change
        pooled = (state.total + state.old_total + 0.5) / (state.count + state.old_count + 1)
        ratio = pooled / rate if score else (1 - pooled) / (1 - rate)
        state.false_odds = min(odds * ratio ** (1 / state.inflation), _MOST_FALSE_ODDS)
        rate = (odds * pooled + rate) / (odds + 1)
    for i in range(len(_ODDS)):
        log_ratio = score * _LOG_ODDS[i] - math.log(1 + rate * (_ODDS[i] - 1))
        ratio = decay * math.exp(log_ratio / dispersion)
        state.statistics[i] = (state.statistics[i] + _WEIGHTS[i]) * ratio
        state.ages[i] = 1 + state.ages[i] * (state.largest_terms[i] > _WEIGHTS[i])
        state.largest_terms[i] = max(state.largest_terms[i], _WEIGHTS[i]) * ratio


@kernel(inner=True)
def _update_moments(state: Record, score: float) -> None:
    """The mean and variance of the scores, their Allan variances, and from those the inflation."""
    state.count += 1
    state.total += score
    state.squares += score * score
    count, lag_one = int(state.count), state.allan[0]
    if count > 1:  # over the same rows as the Allan variance, so that their ratio is steady
        deviation = (score - state.total / count) ** 2 * count / (count - 1)
        state.variance += (deviation - state.variance) / (lag_one.terms + 1 + (count > 2))
    for i in range(len(_LAGS)):
        lag, allan = _LAGS[i], state.allan[i]
        allan.open_sum += score
        if count & (lag - 1):
            continue
        # The newest term waits a turn: a change in it would pass for dependence and be missed.
        if count > 2 * lag:
            allan.terms = min(allan.terms + 1, dependence.AVERAGED_ROWS / lag)
            allan.variance += (allan.last_term - allan.variance) / allan.terms
        allan.last_term = (allan.open_sum - allan.last_sum) ** 2 / (2 * lag)
        allan.last_sum, allan.open_sum = allan.open_sum, 0
    if count % SCALES[0] == 0:
        z = _Z_AFTER_ALARM if state.old_count else dependence.ALLAN_Z
        most = lag_one_inflation(1 - lag_one.variance / state.variance, lag_one.terms)
        for i in range(1, len(_LAGS)):
            observed, terms = state.allan[i].variance, state.allan[i].terms
            most = max(most, allan_inflation(observed, state.variance, terms, _LAGS[i], z))
        state.inflation = most


@kernel(lean=True)
def _restart(numbers: np.ndarray) -> None:
    state = numbers.view(_STATE)[0]
    state.count = state.total = state.squares = state.false_odds = 0
    state.next_reference = min(state.next_reference, 1)
    state.statistics[:] = state.largest_terms[:] = state.ages[:] = 0
    for allan in state.allan:
        allan.open_sum = 0
