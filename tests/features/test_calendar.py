"""The compiled calendar against datetime and zoneinfo."""

import calendar
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from driftline import Stealthy
from driftline.core.jit import kernel
from driftline.features.calendar import CYCLES, cycle_slots, dates, local_time, zone
from tests.features.streams import DAY, HOUR, START

ZONES = ["UTC", "Europe/Paris", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe"]


@kernel
def local_slots(rules, times):
    slots = np.empty((len(times), 7), np.int64)
    for i in range(len(times)):
        for j, slot in enumerate(cycle_slots(local_time(rules, times[i]))):
            slots[i, j] = slot
    return slots


def parts_of(moment):
    """Days of the year are counted as in a leap year."""
    left = calendar.monthrange(moment.year, moment.month)[1] - moment.day
    return [moment.day, left, date(2000, moment.month, moment.day).timetuple().tm_yday]


def moments(name):
    """Random ones up to 2090, and those on either side of each change of the clocks."""
    edges = zone(name).changes[:, None] + [-1, 0]
    times = np.append(np.random.default_rng(0).integers(120 * 365 * DAY, size=3_000), edges)
    return times, [datetime.fromtimestamp(time, ZoneInfo(name)) for time in times.tolist()]


@pytest.mark.parametrize("year", [1900, 1969, 1999, 2023, 2099, 2399])
def test_every_day_of_two_years_with_and_without_leap_days(year):
    first = datetime(year, 1, 1, tzinfo=UTC).timestamp()
    times = (first + DAY * np.arange(731)[:, None] + [0, DAY - 0.5]).ravel()
    expected = [parts_of(datetime.fromtimestamp(time, UTC)) for time in times.tolist()]
    assert dates(times, "UTC").tolist() == expected


@pytest.mark.parametrize("name", ZONES)
def test_dates_and_cycles_go_by_the_local_clock(name):
    times, local = moments(name)
    assert dates(times, name).tolist() == list(map(parts_of, local))
    found = dict(zip(CYCLES, local_slots(zone(name), times).T.tolist(), strict=True))
    days = [(moment.date() - date(1969, 12, 29)).days for moment in local]  # from a Monday
    assert found == {
        "hour": [moment.hour for moment in local],
        "weekday": [moment.weekday() for moment in local],
        "hour_of_week": [24 * moment.weekday() + moment.hour for moment in local],
        "day_of_month": [moment.day - 1 for moment in local],
        "week_of_year": [day // 7 % 52 for day in days],
        "weekday_of_year": [day % 364 for day in days],
        "date": [parts_of(moment)[2] - 1 for moment in local],
    }


def test_the_clock_columns_skip_and_repeat_an_hour_with_the_clocks():
    changes = [datetime(2021, *day, 1, tzinfo=UTC).timestamp() for day in ((3, 28), (10, 31))]
    stealthy = Stealthy("linear", time="at", timezone="Europe/Paris")
    stealthy.predict([{"at": at + shift} for at in changes for shift in (-HOUR / 2, 0)])
    assert stealthy.engine.served.all().x.tolist() == [[1.5, 6], [3, 6], [2.5, 6], [2, 6]]


def test_missing_and_absurd_times_give_no_date_or_a_possible_one():
    times = np.array([np.nan, -1e30, 1e30, -1e-9, START])
    parts = dates(times, "Europe/Paris")
    assert np.isnan(parts[0]).all()
    assert np.all((parts[1:] >= [1, 0, 1]) & (parts[1:] <= [31, 30, 366]))
    slots = local_slots(zone("UTC"), times[1:])
    assert np.all((slots >= 0) & (slots < [cycle.slots for cycle in CYCLES.values()]))
