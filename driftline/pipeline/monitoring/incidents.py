"""Turns alarms into incidents: one per change, however many alarms it raises."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import Layout
from driftline.core.state import Stateful, require
from driftline.pipeline.events import Drift
from driftline.pipeline.monitoring.attribution import find_moved, is_ramp

# Chosen by hand.
_BEFORE = 640  # rows compared with, at least; more if the change is older
_LEAST_SIDE = 8
_UNDATED = 64  # rows taken to show a change whose detector cannot say when it began
_SLACK = 32  # rows by which the start of a change may be misjudged
_NAMED = 3  # features in a summary


class LocatedAlarm(NamedTuple):
    """An alarm, in row numbers."""

    row: int
    since: int
    source: str
    detector: str
    columns: tuple[int, ...] = ()
    is_exact: bool = False  # found in hindsight, at the very row where the change began

    def began_by(self, row: int) -> bool:
        """Whether the change was, for all we can tell, already under way at that row."""
        if self.is_exact:
            return False
        age = self.row - self.since
        return self.since <= row + (max(_SLACK, age // 4) if age else 2 * _UNDATED)


class Excerpt(NamedTuple):
    """Consecutive rows around an alarm."""

    x: np.ndarray
    first: int  # the number of the first
    layout: Layout


class Explained(NamedTuple):
    drift: Drift
    certain: list[int]  # the columns that have moved beyond doubt


class IncidentTracker(Stateful):
    """Remembers the last incident, to know its further alarms."""

    saved = ("row", "since", "last_alarm", "last_since", "columns")

    def __init__(self) -> None:
        self.row = -1  # at which it was raised; negative before the first
        self.since = 0
        self.last_alarm, self.last_since = -1, 0  # these move on while a gradual change does
        self.columns: list[int] = []

    def continues(self, alarm: LocatedAlarm, excerpt: Excerpt) -> bool:
        """Whether this alarm is about the last incident's change."""
        if self.row < 0 or alarm.is_exact:
            return False
        if alarm.began_by(self.last_alarm):
            return True
        if not self._goes_on(alarm, excerpt):
            return False
        self.last_alarm, self.last_since = alarm.row, alarm.since
        return True

    def _goes_on(self, alarm: LocatedAlarm, excerpt: Excerpt) -> bool:
        """Whether a feature of the last incident has kept moving, with no step."""
        row, since, _, _, columns, _ = alarm
        if not columns or columns[0] not in self.columns[:_NAMED]:
            return False
        rows = slice(max(self.last_since - excerpt.first, 0), row + 1 - excerpt.first)
        # What took this long to show is no sudden step, though the ramp may have levelled off.
        is_slow = 6 * (row - since) >= row - self.last_alarm
        is_numeric = not excerpt.layout.categorical[columns[0]]
        return is_numeric and is_ramp(excerpt.x[rows, columns[0]], may_bend=is_slow)

    def open(self, alarm: LocatedAlarm, excerpt: Excerpt) -> Explained:
        explained = self._explain(alarm, excerpt)
        self.row = self.last_alarm = alarm.row
        self.since = self.last_since = explained.drift.since
        self.columns = list(dict.fromkeys(explained.certain))
        return explained

    def add_columns(self, alarm: LocatedAlarm, excerpt: Excerpt) -> Drift:
        """The last incident, so far seen in the errors alone, now shows in features."""
        drift, self.columns = self._explain(alarm, excerpt)
        return drift

    def _explain(self, alarm: LocatedAlarm, excerpt: Excerpt) -> Explained:
        row, since, source, detector, reported, is_exact = alarm
        x, first, layout = excerpt
        drift = Drift(row, since, source, detector, [layout.names[column] for column in reported])
        guess = since if since < row or is_exact else row - _UNDATED
        guess = max(guess, first + min(_BEFORE, (row - first) // 8))
        floor = self.since if self.since < guess - _UNDATED else 0
        start = max(guess - max(_BEFORE, row - guess), floor, first)
        x, split, last = x[start - first :], guess - start, row - start
        if not layout.width or split < _LEAST_SIDE or len(x) - split < 2:
            drift.summary = _headline(drift)
            return Explained(drift, list(reported))
        reach = (last - split) // 2 + 16
        leeway = range(max(split - reach, _LEAST_SIDE), min(split + reach, last - 1))
        is_movable = source == "features" and since >= guess and not is_exact
        # If the change is older than these rows, they may show nothing of the columns reported.
        shown = list(reported) if since >= first else []
        moved = find_moved(x, layout, split, shown, leeway if is_movable else range(0))
        columns = moved.columns if shown else dict.fromkeys([*reported, *moved.columns])
        drift.features = [layout.names[column] for column in columns]
        drift.shifts = moved.shifts
        drift.size = max((shift.size for shift in moved.shifts), default=0.0)
        if is_movable and moved.shifts and leeway:
            drift.since = start + moved.split
        drift.examples = [
            start + place for place in moved.examples(len(x) - 1 if is_exact else last)
        ]
        drift.summary = _headline(drift)
        return Explained(drift, [*reported[:1], *moved.certain])

    def check(self) -> None:
        require(all(type(column) is int for column in self.columns), "an incident has no columns")


def moves(drift: Drift) -> str:
    """What the features did, in a few words."""
    told = {shift.feature: shift for shift in drift.shifts}
    names = drift.features[:_NAMED]
    if [shift.kind for shift in drift.shifts[:2]] == ["correlation"] * 2:
        names.remove(drift.shifts[1].feature)  # the same pair, seen from its other side
    parts = [f"{name} ({told[name].summary})" if name in told else name for name in names]
    more = len(drift.features) - _NAMED
    return ", ".join(parts) + (f" and {more:,} more" if more > 0 else "")


def _headline(drift: Drift) -> str:
    what = {"features": "Features changed", "labels": "Labels changed", "errors": "Errors rose"}
    opening = f"{what[drift.source]} from about row {drift.since:,}"
    if not drift.features:
        return f"{opening}." if drift.source == "features" else f"{opening}; no feature stands out."
    return f"{opening}{':' if drift.source == 'features' else ', along with'} {moves(drift)}."
