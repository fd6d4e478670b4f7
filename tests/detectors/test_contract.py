"""The checks that every registered detector passes. An exemption states its reason."""

import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftline import Stealthy
from driftline.core.errors import DataError, SettingError, StateError
from driftline.core.rows import CATEGORICAL, CLOCK, NUMERIC, Layout
from driftline.detectors import create, names, registry
from tests.detectors.streams import drifts, reloaded, saved, stream_for

BLIND = {"inactive", "passive"}  # they never look at the data
JUMPY = {"ecdd", "eddm"}  # false alarms come every few hundred rows by design
SETTINGS = {
    "lbdd": {"alpha": 1e-5},
    "time_forest": {"trees": 8},
    "kcpd": {"max_changes": 30},
    "aedd": {"num_epochs": 200},
}
FEATURES = [name for name in names() if registry.lookup(name).watches == "features"]


def each(among=None, but=()):
    return pytest.mark.parametrize("name", [name for name in among or names() if name not in but])


def make(name):
    return create(name, **SETTINGS.get(name, {}))


def with_gaps(values, share=0.05):
    values, rng = values.copy(), np.random.default_rng(1)
    values[rng.random(values.shape) < share] = np.nan
    values[rng.random(len(values)) < share] = np.nan
    return values


@each()
@pytest.mark.slow
def test_cuts_single_values_and_reloading_change_nothing(name):
    whole, pieces = make(name), make(name)
    values = with_gaps(stream_for(whole, [0, 1, 0]))
    expected = whole.update_many(values)
    cuts = np.random.default_rng(2).integers(len(values), size=12)
    singles = range(990, 1_130)  # where most of them fire
    signals, alarms = [], []
    for start, stop in pairwise(sorted({0, *cuts, *singles, len(values)})):
        if stop == start + 1:
            signals.append(pieces.update(values[start]))
        else:
            signals.extend(pieces.update_many(values[start:stop]))
        alarms += [alarm._replace(position=start + alarm.position) for alarm in pieces.alarms]
        if stop in cuts or stop == 1_020:
            pieces = reloaded(pieces)
    assert signals == expected.tolist()
    assert alarms == whole.alarms
    assert [alarm.position for alarm in alarms] == drifts(expected)
    assert pieces.drifted == whole.drifted == bool(alarms)
    assert saved(pieces) == saved(whole) or name.startswith("auto")  # those hold scratch space


@each(but=BLIND)
@pytest.mark.slow
def test_a_change_is_found_and_dated(name):
    detector = make(name)
    detector.update_many(stream_for(detector, [0, 1], rows=1_200))
    early = [alarm for alarm in detector.alarms if alarm.position < 1_200]
    first = detector.alarms[len(early)]
    assert not early or name in JUMPY
    assert first.position < 1_200 + (500 if name == "eddm" else 150)
    dated_by_batch = name in ("add", "aeddm")
    assert abs(first.position - first.age - 1_200) <= (32 if dated_by_batch else 15)
    assert first.rising
    assert sorted(first.columns) == ([1, 2] if detector.watches == "features" else [])


# Error detectors and Page-Hinkley look for a rise only.
@each([*FEATURES, "adwin", "kswin", "lbdd", "mcdd"], but={"add"})
@pytest.mark.slow
def test_there_and_back_gives_two_alarms(name):
    detector = make(name)
    found = drifts(detector.update_many(stream_for(detector, [0, 1, 0])))
    assert [row // 1_000 for row in found] == [1, 2]


@each(but={"passive"})
@pytest.mark.parametrize("value", [0.0, 1.0, np.nan])
def test_a_constant_or_missing_stream_raises_nothing(name, value):
    detector = make(name)
    assert not detector.update_many(np.full_like(stream_for(detector, [0]), value)).any()


@each(but={"passive"})
@pytest.mark.slow
def test_infinity_is_missing_and_the_input_is_left_alone(name):
    values = with_gaps(stream_for(make(name), [0, 1]))
    infinite = np.where(np.isnan(values), np.inf, values)
    infinite.flags.writeable = False
    signals = make(name).update_many(infinite)
    assert signals.tolist() == make(name).update_many(values).tolist()
    assert not signals[np.isnan(values).reshape(len(values), -1).all(axis=1)].any() or (
        name.startswith("auto")  # to those, gaps are evidence too
    )


# The first four refuse values above 1, and ADWIN's bound is for values of about that size.
@each(but=BLIND | {"ddm", "eddm", "ecdd", "hddm", "adwin"})
@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_a_huge_value_does_not_blind_it(name):
    detector = make(name)
    values = stream_for(detector, [0, 0, 1])
    values[30] = 1e300
    assert drifts(detector.update_many(values)[2_000:])


@each()
def test_bad_input_is_refused_and_changes_nothing(name):
    detector = make(name)
    values = stream_for(detector, [0], rows=300)
    detector.update_many(values)
    before = saved(detector)
    for bad in (np.zeros((4, 7)), np.zeros((2, 2, 2)), ["a", "b"], [[1, 2], [3]], 5, None):
        with pytest.raises(DataError):
            detector.update_many(bad)
    with pytest.raises(DataError):
        detector.update("a")
    with pytest.raises(DataError, match="times"):
        detector.update_many(values, np.zeros(2))
    assert len(detector.update_many([])) == 0
    assert saved(detector) == before
    with pytest.raises(SettingError, match="unknown setting 'windw'"):
        create(name, windw=3)


@each(but={"inactive"})
@pytest.mark.slow
def test_drifted_sticks_until_reset_which_forgets_everything(name):
    detector = make(name)
    values = stream_for(detector, [0, 1])
    detector.update_many(values)
    detector.update(values[-1])
    assert detector.drifted
    detector.reset()
    assert not detector.drifted
    assert saved(detector) == saved(make(name))


@each()
@pytest.mark.slow
def test_state_is_bounded(name):
    detector = make(name)
    if "window_type" in detector.settings() and name != "shapedd":
        detector = create(name, window_type="anchored", monitoring_step=500)
    sizes = []
    for seed in range(3):
        detector.update_many(stream_for(detector, [0], rows=3_000, seed=seed))
        sizes.append(len(saved(detector)))
    assert sizes[2] < sizes[0] + 20_000  # less than a float for every other row


@each(but=BLIND)
def test_damaged_state_is_refused(name):
    detector = make(name)
    detector.update_many(stream_for(detector, [0]))
    state = detector.state()
    for key in state:
        with pytest.raises(StateError):
            make(name).restore({other: state[other] for other in state if other != key})


@each()
@pytest.mark.slow
def test_diagnostics_have_a_row_for_each_value(name):
    detector = make(name)
    values = stream_for(detector, [0, 1])
    detector.update_many(values[:900])
    twin = copy.deepcopy(detector)
    table = detector.diagnose(values[900:1_200])
    assert table["signal"].tolist() == twin.update_many(values[900:1_200]).tolist()
    assert detector.alarms == twin.alarms
    assert {len(column) for column in table.values()} == {300}
    if name not in BLIND and not name.startswith("auto"):
        assert any(np.isfinite(table[column]).any() for column in table if column != "signal")


@each(FEATURES)
@pytest.mark.slow
def test_dicts_and_frames_give_what_arrays_give(name):
    x = stream_for(make(name), [0, 1])[:1_150]
    expected = make(name).update_many(x).tolist()
    columns = {"a": x[:, 0], "note": ["text"] * len(x), "b": x[:, 1], "c": x[:, 2]}
    detector = make(name)
    signals = [
        *detector.update_many(pl.DataFrame(columns)[:400]),
        *detector.update_many(pd.DataFrame(columns)[400:800][["c", "a", "b"]]),
        *reloaded(detector).update_many(pl.DataFrame(columns)[800:].to_dicts()),
    ]
    assert signals == expected
    assert detector.layout.names == ("a", "b", "c")


@each(FEATURES, but={"auto", "auto_features"})  # those have tests of their own
@pytest.mark.slow
def test_raw_rows_of_the_loop(name):
    """Wild scales, codes, a clock, an empty column, and a column that is added while empty."""
    x, rng = stream_for(make(name), [0, 1]), np.random.default_rng(3)
    hours, empty = np.arange(len(x)) // 60 % 24, np.full(len(x), np.nan)
    x = np.column_stack([x * [1e9, 1e-6, 1], rng.integers(4, size=len(x)), hours, empty, empty])
    kinds = (NUMERIC, NUMERIC, NUMERIC, CATEGORICAL, CLOCK, NUMERIC, NUMERIC)
    growing, wide = make(name), make(name)
    growing.grow(Layout(tuple("abcdef"), kinds[:-1]))
    signals = growing.update_many(x[:700, :-1]).tolist()
    for detector in (growing, wide):
        detector.grow(Layout(tuple("abcdefg"), kinds))
    signals += reloaded(growing).update_many(x[700:]).tolist()
    assert signals == wide.update_many(x).tolist()
    assert 1_000 <= wide.alarms[0].position < 1_200
    assert sorted(wide.alarms[0].columns) == [1, 2]


@each()
@pytest.mark.slow
def test_it_works_in_the_loop_across_a_reload(name):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(2_400, 2))
    y = (x[:, 0] + rng.normal(0, 0.3, len(x)) > 0).astype(int)
    x[1_500:] += 6
    y[1_500:] ^= 1
    loop = Stealthy("linear", make(name), "since_drift")
    for start in range(0, len(x), 300):
        ids = list(range(start, start + 300))
        loop.predict(x[ids], ids)
        loop.label(ids, y[ids])
        loop = Stealthy.from_bytes(loop.to_bytes()) if start == 900 else loop
    found = [event.row for event in loop.events_since(0) if type(event).__name__ == "Drift"]
    assert any(row >= 1_500 for row in found) == (name != "inactive")
