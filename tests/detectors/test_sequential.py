import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import drift

from driftline.core.errors import DataError, SettingError, StateError
from driftline.detectors import create
from tests.detectors import references
from tests.detectors.streams import drifts


def errors(seed, rates=(0.2, 0.5, 0.1, 0.6, 0.3, 0.9), rows=700):
    return (np.random.default_rng(seed).random(rows * len(rates)) < np.repeat(rates, rows)) * 1.0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cusum", {}),
        ("cusum", {"lambda_": 8, "delta": 0.05, "min_instances": 100}),
        ("ddm", {}),
        ("ddm", {"min_instances": 80, "warning_level": 1.5, "out_control_level": 2.5}),
        ("eddm", {}),
        ("eddm", {"min_num_errors": 10, "warning_level": 0.9, "out_control_level": 0.8}),
        ("hddm", {}),
        ("hddm", {"two_side_option": False, "drift_confidence": 0.01, "warning_confidence": 0.1}),
        ("page_hinkley", {}),
        ("page_hinkley", {"direction": "decrease", "threshold": 20, "alpha": 0.999}),
        ("page_hinkley", {"direction": "both", "delta": 0.05}),
        ("adwin", {}),
    ],
)
def test_matches_its_formulas(name, settings, seed):
    expected = references.restarting(getattr(references, name), errors(seed), **settings)
    assert 2 in expected
    assert create(name, **settings).update_many(errors(seed)).tolist() == expected


def test_adwin_can_keep_its_window_as_in_the_paper():
    values = errors(0) + np.random.default_rng(0).normal(0, 0.2, 4_200)
    signals = create("adwin", keep_window=True).update_many(values)
    assert signals.tolist() == list(references.adwin(values))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "settings", "rival"),
    [
        ("adwin", {"delta": 0.002}, drift.ADWIN),
        ("ddm", {"min_instances": 32}, drift.binary.DDM),
        ("hddm", {"two_side_option": False}, drift.binary.HDDMA),
        ("page_hinkley", {"direction": "both", "min_instances": 31}, drift.PageHinkley),
    ],
)
def test_matches_river(name, settings, rival, seed):
    theirs, expected = rival(), []
    for value in errors(seed, (0.3, 0.6, 0.3, 0.9)):
        theirs.update(value)
        expected.append(2 if theirs.drift_detected else int(getattr(theirs, "warning_detected", 0)))
    assert 2 in expected
    signals = create(name, **settings).update_many(errors(seed, (0.3, 0.6, 0.3, 0.9)))
    assert signals.tolist() == expected


def test_ecdd_charts_the_weighted_average():
    values = errors(0, [0.2], rows=200)
    table = create("ecdd", average_run_length=100_000).diagnose(values)
    expected = [0.2 * values[: n + 1] @ 0.8 ** np.arange(n, -1, -1) for n in range(200)]
    assert table["average"] == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.3, 0.5])
@pytest.mark.parametrize("length", [100, 400, 1_000, 5_000])
@pytest.mark.slow
def test_ecdd_delivers_its_run_length(length, rate):
    detector = create("ecdd", average_run_length=length)
    detector.update_many(errors(5, [rate], rows=600 * length))
    assert len(detector.alarms) == pytest.approx(600, rel=0.2)


@pytest.mark.parametrize("name", ["cusum", "ddm", "eddm", "ecdd", "hddm", "adwin", "page_hinkley"])
@given(gaps=st.lists(st.integers(0, 1_400), max_size=200))
def test_a_missing_value_is_skipped_but_counts_in_the_age(name, gaps):
    values, plain, gappy = errors(1, (0.1, 0.7)), create(name), create(name)
    holed = np.insert(values, gaps, np.nan)
    known = np.flatnonzero(~np.isnan(holed))
    assert gappy.update_many(holed)[known].tolist() == plain.update_many(values).tolist()
    onsets = [known[alarm.position - alarm.age] for alarm in plain.alarms]
    assert [alarm.position - alarm.age for alarm in gappy.alarms] == onsets


def test_update_takes_any_kind_of_number():
    detector = create("ddm")
    for value in (True, 0, 1.0, np.float32(1), np.int64(0), np.bool_(True), None, np.inf):
        assert detector.update(value) == 0
    assert (detector.readings()["count"], detector.readings()["mean"]) == (6, 4 / 6)


def test_three_levels_give_two_alarms_with_their_direction():
    detector = create("adwin")
    detector.update_many(np.random.default_rng(0).normal(np.repeat([0.8, 0.4, 0.6], 1_000), 0.1))
    assert [(a.position // 1_000, a.rising) for a in detector.alarms] == [(1, False), (2, True)]


@pytest.mark.parametrize("name", ["cusum", "ddm", "hddm", "page_hinkley"])
def test_a_falling_error_rate_is_no_drift(name):
    assert not drifts(create(name).update_many(errors(2, (0.5, 0.05))))


def test_ddm_does_not_fire_on_the_first_error():
    assert not drifts(create("ddm").update_many([0] * 100 + [1] + [0] * 100))
    assert drifts(create("ddm").update_many([0] * 100 + [1] * 5))


@pytest.mark.parametrize("name", ["ddm", "eddm", "ecdd", "hddm"])
def test_an_error_above_one_is_refused(name):
    detector = create(name)
    for call, bad in ((detector.update, 2), (detector.update_many, [0, 1, 2])):
        with pytest.raises(DataError, match=r"from 0 .* to 1 .* not 2"):
            call(bad)
    assert detector.readings()["count"] == 0


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ddm", {"warning_level": 4}),
        ("eddm", {"warning_level": 0.5}),
        ("hddm", {"warning_confidence": 1e-9}),
        ("page_hinkley", {"direction": "up"}),
    ],
)
def test_settings_that_make_no_sense_are_refused(name, settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        create(name, **settings)


@pytest.mark.parametrize(("slot", "value"), [(3, 99), (4, 7), (4, -1), (0, np.nan)])
def test_a_damaged_adwin_window_is_refused(slot, value):
    state = create("adwin").state()
    state["numbers"][slot] = value
    with pytest.raises(StateError):
        create("adwin").restore(state)
