"""Tells a daily or weekly cycle from drift, and watches the columns that have one.

The first row of every five minutes is kept for five weeks. A column in which these rows show a
cycle is watched through each value's rank among those at the same point of earlier cycles. Ties
are broken at random, so the ranks are uniform whatever it is about the column that cycles.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import uniform
from driftline.core.state import Stateful, require, require_within
from driftline.detectors.auto.periods import DAY, SLOT, WEEK, find_periods
from driftline.detectors.auto.scanner import BlockScanner
from driftline.detectors.base import Alarm, Times

_PERIODS = (DAY, WEEK)
# Chosen by hand.
_DEPTH = 5  # earlier cycles compared with
_TOLERANCE = 6  # slots by which a row may miss the same point of an earlier cycle
_PIECE = 256  # rows ranked at once
# A cycle that is short in rows raises no alarm to prompt a search: it passes for autocorrelation,
# and only makes the detector slow. So after these many rows, every column is searched.
_SEARCHES = tuple(_PIECE << doublings for doublings in range(7))
_LONGEST_PAUSE = 4_096  # rows before a column that raises alarms is searched again

_CELLS = _DEPTH * WEEK + DAY
_NEVER = 2**62
_LATEST = 1e15  # seconds; a later time counts as missing, which keeps slots within integers


class SlotRows(NamedTuple):
    """A slot's row is in the cell at the slot's remainder, so times may come in any order."""

    slots: np.ndarray
    numbers: np.ndarray  # place among the rows fed, from 1; 0 for an empty cell
    rows: np.ndarray

    @classmethod
    def blank(cls, size: int, width: int) -> "SlotRows":
        return cls(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros((size, width)))


class SeasonalScanner(Stateful):
    """Watches the columns that share a period."""

    saved = ("scanner", "first", "changed")

    def __init__(self, width: int = 0, false_alarm_every: float = 1) -> None:
        # Ranks grow finer, and so more correlated, as earlier cycles add up: pairs would alarm.
        self.scanner = BlockScanner(false_alarm_every, paired=False)
        if width:
            self.scanner.grow(np.zeros(width, bool))
        self.first = 0  # number of the first row that the scanner has had since its restart
        self.changed = 0  # rows up to this number came before a change, and are not compared with

    def feed(self, numbers: np.ndarray, ranks: np.ndarray, others: np.ndarray) -> Alarm | None:
        """Stop at an alarm, whose position is a row's number. See `_rank` for the arguments."""
        depths = (others > self.changed).sum(axis=1)
        usable = np.flatnonzero(depths)
        if not len(usable):
            return None
        if not self.scanner.age:
            self.first = int(numbers[usable[0]])
        alarm = self.scanner.feed(ranks[usable, depths[usable] - 1], np.zeros(len(usable), np.int8))
        if alarm is None:
            return None
        self.changed = int(numbers[usable[alarm.position]])
        age = alarm.age * (self.changed - self.first) // (self.scanner.age - 1)
        self.scanner.restart()
        return alarm._replace(position=self.changed, age=age)


class Cycles(Stateful):
    resizable = ("categorical", "periods", "searched", "alarmed", "filled")
    saved = (*resizable, "count", "reported", "daily", "weekly")

    def __init__(self, false_alarm_every: float) -> None:
        self._false_alarm_every = false_alarm_every
        self.fewest_rows = 0  # a cycle of fewer rows is left to the caller
        self.count = 0  # rows so far
        self.reported = 0  # the count at the last alarm
        self.categorical = np.zeros(0, bool)
        self.periods = np.zeros(0, np.int64)  # in slots; 0 for a column without a cycle
        self.searched = np.zeros(0, np.int64)  # the count at each column's last search
        self.alarmed = np.zeros(0, bool)  # raised an alarm here, which a longer cycle may explain
        self.daily, self.weekly = SeasonalScanner(), SeasonalScanner()
        self.is_idle = True  # no row has had a time yet
        self._kept = SlotRows.blank(0, 0)

    def grow(self, categorical: np.ndarray, ignored: np.ndarray) -> None:
        added = (0, len(categorical) - len(self.periods))
        self.categorical = categorical
        self.periods, self.alarmed = np.pad(self.periods, added), np.pad(self.alarmed, added)
        self.searched = np.where(ignored, _NEVER, np.pad(self.searched, added))
        rows = np.pad(self._kept.rows, ((0, 0), added), constant_values=np.nan)
        self._kept = self._kept._replace(rows=rows)

    def usable(self, times: Times, size: int) -> np.ndarray | None:
        """The times for `feed`; None until there has been one."""
        if not self.is_idle:
            return np.full(size, np.nan) if times is None else times
        if times is None or np.isnan(times).all():
            return None
        self._kept, self.is_idle = SlotRows.blank(_CELLS, len(self.periods)), False
        return times

    def room(self) -> int:
        """How many rows `feed` may be given before `search` is next called."""
        is_quiet = self.count >= _SEARCHES[-1] and not self.periods.any()
        return _LONGEST_PAUSE if is_quiet else _PIECE - self.count % _PIECE

    def feed(self, rows: np.ndarray, times: np.ndarray) -> list[Alarm]:
        first = self.count + 1
        self.count += len(rows)
        alarms = self._take(rows, times, np.arange(first, self.count + 1))
        for alarm in alarms:
            self.alarmed[alarm.columns[0]] = True
            self.reported = alarm.position
        return [alarm._replace(position=alarm.position - first) for alarm in alarms]

    def search(self, column: int | None) -> bool:
        """Look for cycles where that is due, and in a column that has just raised an alarm."""
        if column is None and self.count % _PIECE:
            return False
        due = np.full(len(self.periods), self.count in _SEARCHES)
        if self.count % _PIECE == 0:
            due |= self.alarmed
            self.alarmed[:] = False
        if column is not None:
            pause = min(self.count // 16, _LONGEST_PAUSE)
            due[column] |= self.count > self.searched[column] + pause
        found = self._find(due)
        if found:
            self._find(~due)
        return found

    def _find(self, among: np.ndarray) -> bool:
        columns = np.flatnonzero(among & (self.periods < WEEK) & (self.searched != _NEVER))
        if not len(columns) or not len(cells := np.flatnonzero(self._kept.numbers)):
            return False
        self.searched[columns] = self.count
        slots, numbers = self._kept.slots[cells], self._kept.numbers[cells]
        periods = [p for p in _PERIODS if p * np.ptp(numbers) >= self.fewest_rows * np.ptp(slots)]
        rows = self._kept.rows[np.ix_(cells, columns)]
        found = find_periods(slots, rows, self.categorical[columns], periods)
        is_new = found > self.periods[columns]
        self.periods[columns[is_new]] = found[is_new]
        return bool(is_new.any())

    def start_over(self) -> list[Alarm]:
        """Watch the cyclic columns from the rows kept. Returns changes that no alarm has told."""
        self.daily, self.weekly = self._season(DAY), self._season(WEEK)
        slots, numbers, rows = self.filled
        alarms = []
        for start in range(0, len(slots), _PIECE):
            piece = slice(start, start + _PIECE)
            alarms += self._take(rows[piece], slots[piece] * float(SLOT), numbers[piece])
        return [
            alarm._replace(age=alarm.age + self.count - alarm.position)
            for alarm in alarms[-1:]
            if alarm.position - alarm.age > self.reported
        ]

    def _season(self, period: int) -> SeasonalScanner:
        width = int(np.count_nonzero(self.periods == period))
        return SeasonalScanner(width, self._false_alarm_every * len(self.periods) / max(width, 1))

    def _take(self, rows: np.ndarray, times: np.ndarray, numbers: np.ndarray) -> list[Alarm]:
        (cyclic,) = self.periods.nonzero()
        periods = self.periods[cyclic]
        ranks = np.empty((len(rows), _DEPTH, len(cyclic)))
        others = np.zeros((len(rows), len(_PERIODS), _DEPTH), np.int64)
        _rank(self._kept, rows, times, numbers, (cyclic, periods), ranks, others)
        alarms = []
        for place, season in enumerate((self.daily, self.weekly)):
            if season.scanner.width:
                mine = periods == _PERIODS[place]
                own_ranks, done = np.ascontiguousarray(ranks[:, :, mine]), 0
                while alarm := season.feed(numbers[done:], own_ranks[done:], others[done:, place]):
                    done = int(np.searchsorted(numbers, alarm.position)) + 1
                    columns = cyclic[mine][list(alarm.columns)]
                    alarms.append(alarm._replace(columns=tuple(columns.tolist())))
        return sorted(alarms)

    @property
    def filled(self) -> SlotRows:
        """The cells that hold a row, the oldest first. Only these are saved."""
        cells = np.flatnonzero(self._kept.numbers)
        cells = cells[np.argsort(self._kept.numbers[cells])]
        return SlotRows(*(field[cells] for field in self._kept))

    @filled.setter
    def filled(self, saved: SlotRows) -> None:
        (slots, numbers, rows), width = saved, len(self.periods)
        require(rows.shape == (len(slots), width) == (len(numbers), width), "cycles are uneven")
        require(np.all(numbers), "a row kept for cycles has no number")
        self.is_idle = not len(slots)
        self._kept = SlotRows.blank(0 if self.is_idle else _CELLS, width)
        for field, values in zip(self._kept, saved, strict=True):
            field[slots % _CELLS] = values

    def check(self) -> None:
        columns = (self.categorical, self.periods, self.searched, self.alarmed)
        require(len(set(map(len, columns))) == 1, "cycles are uneven")
        require_within(self._kept.numbers, 0, self.count + 1, "a row kept for cycles")
        require(np.isin(self.periods, (0, *_PERIODS)).all(), "a cycle has no period")
        for season, period in zip((self.daily, self.weekly), _PERIODS, strict=True):
            watched = np.count_nonzero(self.periods == period)
            require(season.scanner.width == watched, "a season has other columns")


@kernel
def _rank(
    kept: SlotRows,
    rows: np.ndarray,
    times: np.ndarray,
    numbers: np.ndarray,
    cyclic: tuple[np.ndarray, np.ndarray],
    ranks: np.ndarray,
    others: np.ndarray,
) -> None:
    """Keep each slot's first row, and compare it with the same point of earlier cycles.

    `others[row, period]` gets those rows' numbers, newest first, and `ranks[row, k, column]` the
    value's rank among the first k + 1 of them. `cyclic` holds the columns and their periods.
    """
    columns, periods = cyclic
    cells, random = np.empty(_DEPTH, np.int64), np.empty(1, np.uint64)
    for row in range(len(rows)):
        if not abs(times[row]) < _LATEST:
            continue
        slot = int(times[row] // SLOT)
        cell = slot % _CELLS
        if kept.slots[cell] == slot and 0 < kept.numbers[cell] < numbers[row]:
            continue
        kept.slots[cell], kept.numbers[cell] = slot, numbers[row]
        for column in range(rows.shape[1]):
            kept.rows[cell, column] = rows[row, column]
        random[0] = numbers[row]
        for place in range(len(_PERIODS) if len(columns) else 0):
            found = _same_point(kept, slot, _PERIODS[place], cells)
            for k in range(found):
                others[row, place, k] = kept.numbers[cells[k]]
            for i in range(len(columns)):
                if periods[i] != _PERIODS[place]:
                    continue
                value, jitter, below, tied = rows[row, columns[i]], uniform(random), 0, 1
                for k in range(found):
                    other = kept.rows[cells[k], columns[i]]
                    # A missing value counts as the lowest.
                    below += (other < value) | ((other != other) & (value == value))
                    tied += (other == value) | ((other != other) & (value != value))
                    ranks[row, k, i] = (below + jitter * tied) / (k + 2)


@kernel(inner=True)
def _same_point(kept: SlotRows, slot: int, period: int, cells: np.ndarray) -> int:
    found = 0
    for back in range(1, _DEPTH + 1):
        for step in range(2 * _TOLERANCE + 1):
            near = slot - back * period + (step + 1) // 2 * (1 if step % 2 else -1)
            if kept.slots[near % _CELLS] == near and kept.numbers[near % _CELLS]:
                cells[found] = near % _CELLS
                found += 1
                break
    return found
