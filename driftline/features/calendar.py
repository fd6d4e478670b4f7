"""A row's place in the day, week, month and year, on the local clock."""

import bisect
from datetime import datetime
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.jit import kernel

HOUR, DAY = 3_600, 86_400
WEEK, YEAR = 7 * DAY, 365 * DAY
_THURSDAY = 3  # 1 January 1970
_LAST_CHANGE = 130 * YEAR  # of a zone's offset that is looked for
_LATEST = 8_000 * YEAR  # times beyond count as this far from 1970
# Years are counted from 1 March 2000, so that a leap day is the last of its year.
_MARCH_2000, _FOUR_CENTURIES, _CENTURY, _FOUR_YEARS = 11_017, 146_097, 36_524, 1_461
_MONTH_STARTS = np.cumsum([0, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28])


class Cycle(NamedTuple):
    slots: int
    step: int  # seconds in a slot
    neighbours: tuple[int, ...] = ()  # other slots that are looked at, counted from the row's


# In the order of `cycle_slots`. A year of 364 days keeps the weekday.
CYCLES = {
    "hour": Cycle(24, HOUR),
    "weekday": Cycle(7, DAY),
    "hour_of_week": Cycle(168, HOUR),
    "day_of_month": Cycle(31, DAY),
    "week_of_year": Cycle(52, WEEK, (-1, 1)),
    "weekday_of_year": Cycle(364, DAY),
    "date": Cycle(366, DAY),
}
DATE_PARTS = ("day_of_month", "days_left_in_month", "day_of_year")


class Zone(NamedTuple):
    changes: np.ndarray  # the times from which each offset but the first holds
    offsets: np.ndarray  # seconds ahead of UTC


@cache
def zone(name: str) -> Zone:
    if name == "UTC":
        return Zone(np.zeros(0), np.zeros(1))
    try:
        rules = ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise SettingError(f"timezone: {name!r} is not a zone such as Europe/Paris") from None

    def offset(seconds: int) -> float:
        return datetime.fromtimestamp(seconds, rules).utcoffset().total_seconds()  # type: ignore[union-attr]

    changes, offsets = [], [offset(0)]
    for start in range(0, _LAST_CHANGE, WEEK):
        if (later := offset(start + WEEK)) != offsets[-1]:
            week = range(start, start + WEEK + 1)
            changes.append(start + bisect.bisect(week, False, key=lambda at: offset(at) == later))
            offsets.append(later)
    return Zone(np.array(changes, np.float64), np.array(offsets))


@kernel(inner=True)
def local_time(zone: Zone, seconds: float) -> float:
    low, high = 0, len(zone.changes)
    while low < high:
        middle = (low + high) // 2
        if zone.changes[middle] <= seconds:
            low = middle + 1
        else:
            high = middle
    return seconds + zone.offsets[low]


@kernel(inner=True)
def hour_and_weekday(seconds: float) -> tuple[float, float]:
    """The hour has a fraction. Monday is 0."""
    return seconds % DAY / HOUR, (seconds // DAY + _THURSDAY) % 7


@kernel(inner=True)
def date_parts(seconds: float) -> tuple[int, int, int]:
    """As `DATE_PARTS` names them. 1 March is day 61 in every year."""
    day = (_days(seconds) - _MARCH_2000) % _FOUR_CENTURIES
    century = min(day // _CENTURY, 3)
    group, day = divmod(day - century * _CENTURY, _FOUR_YEARS)
    year = min(day // 365, 3)
    day -= 365 * year
    month = min((5 * day + 2) // 153, 11)
    has_leap_day = month == 11 and year == 3 and (group < 24 or century == 3)
    left = _MONTH_STARTS[month + 1] + has_leap_day - day - 1
    return day - _MONTH_STARTS[month] + 1, left, (day + 60) % 366 + 1


@kernel(inner=True)
def cycle_slots(seconds: float) -> tuple[int, int, int, int, int, int, int]:
    days, (day_of_month, _, day_of_year) = _days(seconds) + _THURSDAY, date_parts(seconds)
    hour = min(int(seconds % DAY / HOUR), 23)
    weekly = days % 7, days % 7 * 24 + hour
    return hour, *weekly, day_of_month - 1, days // 7 % 52, days % 364, day_of_year - 1


def dates(time: np.ndarray, timezone: str) -> np.ndarray:
    """[rows, DATE_PARTS]; missing where the time is."""
    parts = np.full((len(time), len(DATE_PARTS)), np.nan, np.float32)
    write_dates(zone(timezone), np.ascontiguousarray(time), np.arange(len(time)), parts, 0)
    return parts


@kernel(lean=True)
def write_dates(
    zone: Zone, time: np.ndarray, slots: np.ndarray, out: np.ndarray, first: int
) -> None:
    for slot in slots:
        if not np.isnan(time[slot]):
            for place, part in enumerate(date_parts(local_time(zone, time[slot]))):
                out[slot, first + place] = part


@kernel(inner=True)
def _days(seconds: float) -> int:
    return int(min(max(seconds, -_LATEST), _LATEST) // DAY)
