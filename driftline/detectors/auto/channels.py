"""Turns a block of rows into channels: bounded sums whose means stay put while nothing drifts.

Each column has eight, and each watched pair of columns has one. A cell's eight scores run from 0
to 15 and share one 64-bit word, so adding the words of 16 rows sums all eight at once.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.detectors.auto.dependence import LEAST_DISPERSION, batch_inflation, lag_one_inflation

BLOCK = 16
# In a categorical column the first five are instead the bits of the category's code.
LEVEL, SPREAD, LOW, HIGH, HASH, MISSING, UNSEEN, REPEATED = range(8)
PER_COLUMN = 8

TOP = 15
_KNOTS = 32  # 31 quantiles, then infinity
_BINS = 2 * _KNOTS  # below each knot and equal to it; the last is for missing cells
_SLOT_BITS = 12
_SLOTS = 1 << _SLOT_BITS  # of the hash table that counts a column's values

# Chosen by hand. benchmarks/alarms.py measures the delays and false alarms that they give.
_TAIL = 0.04  # the share of values that count as LOW, and as HIGH
_BATCH = 8  # rows summed to see dependence that is weak but lasts
_RECENT = 64  # slots of the table that finds repeats within a block
_COMMON = 24  # a value seen this often in calibration is no news when it repeats
_ROWS_PER_TIE = 32  # a column with fewer ties is taken to be continuous
_BALANCE = 0.1  # a median splits a column evenly if the upper share is this close to a half
_UNBALANCED_DISPERSION, _MOST_PAIR_INFLATION = 2.0, 6.0
_COUNT_DISPERSION = 1.5  # of UNSEEN and REPEATED, where one value can count several times
_VOLATILITY_POWER, _MOST_VOLATILITY = 0.25, 1.4  # from the spread's inflation to the level's


class Scoring(NamedTuple):
    categorical: np.ndarray  # [columns]
    knots: np.ndarray  # [columns, _KNOTS]
    words: np.ndarray  # [columns, _BINS]
    counts: np.ndarray  # [columns, _SLOTS] of the values calibrated on, up to 255
    masks: np.ndarray  # [columns] of slots; 0 where values hardly repeat, which spares the cache
    pairs: np.ndarray  # [2, pairs] of columns

    @classmethod
    def blank(cls, categorical: np.ndarray, pairs: np.ndarray) -> "Scoring":
        width = len(categorical)
        return cls(
            categorical,
            np.zeros((width, _KNOTS)),
            np.zeros((width, _BINS), np.int64),
            np.zeros((width, _SLOTS), np.uint8),
            np.zeros(width, np.int64),
            pairs,
        )

    @property
    def channels(self) -> int:
        return PER_COLUMN * len(self.categorical) + self.pairs.shape[1]

    def calibrate(self, rows: np.ndarray) -> None:
        columns = rows.T.copy()
        columns.sort()
        _calibrate(self, columns)


def cell_scores(rows: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """[rows, columns, channels] of scores, calibrated on these same rows."""
    scoring = Scoring.blank(categorical.copy(), np.zeros((2, 0), np.int64))
    scoring.calibrate(rows)
    words = _words(scoring, np.ascontiguousarray(rows)).astype("<i8", copy=False)
    return words.view(np.uint8).reshape(*rows.shape, PER_COLUMN)


@kernel
def score_block(scoring: Scoring, rows: np.ndarray, own: int, sums: np.ndarray) -> None:
    """Add a block's channels to `sums`. `own` is 1 for rows that were calibrated on, else 0."""
    width, counts, masks, pairs = rows.shape[1], scoring.counts, scoring.masks, scoring.pairs
    sides = np.zeros(width, np.int64)  # a bit per row: whether the cell is in the upper half
    recent = np.empty(_RECENT)
    for column in range(width):
        total, side, unseen, repeated = 0, 0, 0, 0
        recent[:] = np.nan
        for row in range(BLOCK):
            value = rows[row, column]
            slot = _slot(value)
            word = _word(scoring, column, value, slot)
            total += word
            side |= _is_upper(word) << row
            if math.isfinite(value):
                count = counts[column, slot & masks[column] & _SLOTS - 1]
                unseen += count == own
                repeated += (count < _COMMON) & (recent[slot & _RECENT - 1] == value)
                recent[slot & _RECENT - 1] = value
        sides[column] = side
        first = column * PER_COLUMN
        for channel in range(UNSEEN):
            sums[first + channel] += _score(total, channel) * (1 / TOP)
        sums[first + UNSEEN] += unseen
        sums[first + REPEATED] += repeated
    for pair in range(pairs.shape[1]):
        left, right = sides[pairs[0, pair]], sides[pairs[1, pair]]
        # Centred within the block, so that a move of one column alone does not show here.
        covariance = _bit_count(left & right) - _bit_count(left) * _bit_count(right) / BLOCK
        sums[width * PER_COLUMN + pair] += BLOCK / 2 + 2 * covariance


@kernel
def measure(
    scoring: Scoring, rows: np.ndarray, dispersion: np.ndarray, inflation: np.ndarray
) -> None:
    """Per channel: its variance over a Bernoulli variable's, and its short-range inflation."""
    (size, width), pairs = rows.shape, scoring.pairs
    balanced = np.zeros(width, np.bool_)
    series = np.empty(size, np.int64)
    for column in range(width):
        upper = 0
        for row in range(size):
            value = rows[row, column]
            series[row] = _word(scoring, column, value, _slot(value))
            upper += _is_upper(series[row])
        balanced[column] = abs(upper / size - 0.5) < _BALANCE
        _summarise(series, dispersion[column * PER_COLUMN :], inflation[column * PER_COLUMN :])
    for pair in range(pairs.shape[1]):
        left, right = pairs[0, pair], pairs[1, pair]
        channel = width * PER_COLUMN + pair
        dispersion[channel] = 1.0 if balanced[left] and balanced[right] else _UNBALANCED_DISPERSION
        # Centring within the block leaves little of even lasting dependence.
        least = min(inflation[left * PER_COLUMN], inflation[right * PER_COLUMN])
        inflation[channel] = min(least, _MOST_PAIR_INFLATION)


@kernel(inner=True)
def _summarise(series: np.ndarray, dispersion: np.ndarray, inflation: np.ndarray) -> None:
    for channel in range(UNSEEN):
        mean, variance, correlation = _moments(series, channel)
        ratio = variance / (mean * (TOP - mean)) if variance > 0 else 1.0
        dispersion[channel] = max(ratio, LEAST_DISPERSION)
        inflation[channel] = lag_one_inflation(correlation, float(len(series)))
    batches = series[: len(series) // _BATCH]
    for batch in range(len(batches)):
        total = 0
        for row in range(batch * _BATCH, (batch + 1) * _BATCH):
            total += series[row]
        batches[batch] = total
    for channel in range(UNSEEN):
        mean, variance, correlation = _moments(batches, channel)
        ratio = variance / (dispersion[channel] * mean * (TOP - mean / _BATCH) + 1e-9)
        most = max(inflation[channel], batch_inflation(ratio, correlation, len(batches)))
        if channel not in (LEVEL, MISSING):
            # Rare events show their dependence late, so they take on that of the whole column.
            most = max(most, inflation[LEVEL], inflation[SPREAD])
        inflation[channel] = most
    # Where volatility changes, the level varies most in the volatile stretches.
    volatility = min(inflation[SPREAD] ** _VOLATILITY_POWER, _MOST_VOLATILITY)
    inflation[LEVEL] = max(inflation[LEVEL], volatility)
    for channel in range(UNSEEN, PER_COLUMN):
        dispersion[channel], inflation[channel] = _COUNT_DISPERSION, inflation[LEVEL]


@kernel(inner=True)
def _moments(series: np.ndarray, channel: int) -> tuple[float, float, float]:
    """A channel's mean, variance and correlation between neighbours."""
    total, squares, steps, size = 0, 0, 0, len(series)
    for word in series:
        score = _score(word, channel)
        total += score
        squares += score * score
    for row in range(size - 1):
        step = _score(series[row + 1], channel) - _score(series[row], channel)
        steps += step * step
    variance = squares / size - (total / size) ** 2
    return total / size, variance, 1 - steps / (2 * size * variance)


@kernel
def _words(scoring: Scoring, rows: np.ndarray) -> np.ndarray:
    words = np.empty(rows.shape, np.int64)
    for (row, column), value in np.ndenumerate(rows):
        words[row, column] = _word(scoring, column, value, _slot(value))
    return words


@kernel
def _calibrate(scoring: Scoring, columns: np.ndarray) -> None:
    categorical, knots, words, counts, masks, _ = scoring
    shares = np.empty(_BINS)
    for column in range(len(columns)):
        start, stop = 0, columns.shape[1]
        while start < stop and not math.isfinite(columns[column, start]):
            start += 1
        while start < stop and not math.isfinite(columns[column, stop - 1]):
            stop -= 1
        values = columns[column, start:stop]
        knots[column, :] = np.inf
        for knot in range(_KNOTS - 1 if len(values) else 0):
            knots[column, knot] = values[knot * (len(values) - 1) // (_KNOTS - 2)]
        shares[:] = 0
        for value in values:
            shares[_bin(knots, column, value)] += 1 / len(values)
        masks[column] = _count_values(values, counts[column])
        if categorical[column]:
            _score_codes(words[column])
        else:
            _rank_bins(shares, words[column])


@kernel(inner=True)
def _count_values(ordered: np.ndarray, counts: np.ndarray) -> int:
    """Fill in a column's hash table, and return its mask."""
    ties = 0
    for place in range(1, len(ordered)):
        ties += ordered[place] == ordered[place - 1]
    if ties < len(ordered) // _ROWS_PER_TIE:
        counts[0] = 2  # so that every value is neither unseen nor common
        return 0
    counts[:] = 0
    for value in ordered:
        counts[_slot(value)] = min(counts[_slot(value)] + 1, 255)
    return _SLOTS - 1


@kernel(inner=True)
def _score_codes(words: np.ndarray) -> None:
    for code in range(_KNOTS):
        words[code] = 0
        for bit in range(MISSING):
            # Scrambled, because codes are given in order and their high bits would trend.
            words[code] |= (code * 11 >> bit & 1) * TOP << 8 * bit
    words[-1] = TOP << 8 * MISSING


@kernel(inner=True)
def _rank_bins(shares: np.ndarray, words: np.ndarray) -> None:
    """Score each bin by its mid-rank, stretched so that a two-valued column scores 0 or 1."""
    words[:] = 0
    for channel in range(SPREAD + 1):
        below, least, most = 0.0, 1.0, 0.0
        for share in shares:
            score = _curve(below + share / 2, channel)
            below += share
            if share > 0:
                least, most = min(least, score), max(most, score)
        below, mean = 0.0, 0.0
        for place in range(_BINS - 1):
            rank = below + shares[place] / 2
            below += shares[place]
            stretched = (_curve(rank, channel) - least) / max(most - least, 1e-9)
            level = int(TOP * min(max(stretched, 0.0), 1.0) + 0.5)
            mean += level * shares[place]
            words[place] |= level << 8 * channel
            words[place] |= TOP * ((rank < _TAIL) << 8 * LOW | (rank > 1 - _TAIL) << 8 * HIGH)
        words[-1] |= int(mean + 0.5) << 8 * channel | TOP << 8 * MISSING


@kernel(inner=True)
def _score(word: int, channel: int) -> int:
    return word >> 8 * channel & 255


@kernel(inner=True)
def _is_upper(word: int) -> int:
    """The top bit of the LEVEL score."""
    return word >> 3 & 1


@kernel(inner=True)
def _curve(rank: float, channel: int) -> float:
    return rank if channel == LEVEL else (2 * rank - 1) ** 2


@kernel(inner=True)
def _word(scoring: Scoring, column: int, value: float, slot: int) -> int:
    categorical, knots, words, _, _, _ = scoring
    if not math.isfinite(value):
        return words[column, _BINS - 1]
    if categorical[column]:
        return words[column, int(value) & _KNOTS - 1]
    return words[column, _bin(knots, column, value)] | (slot >> _SLOT_BITS - 1) * TOP << 8 * HASH


@kernel(inner=True)
def _bin(knots: np.ndarray, column: int, value: float) -> int:
    place = 0
    for knot in range(knots.shape[1]):  # vectorised, this is four times as fast as bisection
        place += knots[column, knot] < value
    place = min(place, _KNOTS - 1)
    return 2 * place + (knots[column, place] == value)


@kernel(inner=True)
def _slot(value: float) -> int:
    bits = np.float64(value + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    mixed = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    # Twice, or codes given in order would collide more seldom than later ones do.
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(64 - _SLOT_BITS))  # type: ignore[return-value]


@kernel(inner=True)
def _bit_count(bits: int) -> int:
    bits -= bits >> 1 & 0x5555
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333)
    bits = bits + (bits >> 4) & 0x0F0F
    return bits + (bits >> 8) & 31
