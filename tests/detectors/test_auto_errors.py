import numpy as np
import pytest

from benchmarks import alarm_streams as streams
from driftline.detectors import DRIFT, WARNING, create


def alarm_rows(values, name="auto_errors", times=None, **settings):
    return np.flatnonzero(create(name, **settings).update_many(values, times) == DRIFT)


def plain_evidence(errors, budget):
    """The Shiryaev-Roberts sum written out: every odds ratio, and every start of a change."""
    rates = (np.cumsum(errors) - errors + 0.5) / (np.arange(len(errors)) + 1)
    keep = 1 - 2 / budget
    total = 0
    for odds, weight in {1.25: 0.04, 1.55: 0.28, 2.2: 0.24, 3.5: 0.24, 7: 0.2}.items():
        changed = odds * rates / (1 - rates + odds * rates)
        ratios = keep * np.where(errors, changed / rates, (1 - changed) / (1 - rates))
        total += weight * sum(ratios[start:].prod() for start in range(len(errors)))
    return total


def test_the_statistic_is_the_sum_of_likelihood_ratios():
    errors = (np.random.default_rng(1).random(300) < 0.2).astype(float)
    readings = create("auto_errors").diagnose(errors)
    assert np.all(readings["dependence"] == 1)
    for size in (1, 17, 300):
        expected = plain_evidence(errors[:size], 100_000)
        threshold = 100_000 / (1.38 - 0.7 * errors[:size].mean())
        assert readings["strength"][size - 1] * threshold == pytest.approx(expected)


@pytest.mark.parametrize("kind", streams.STABLE_ERRORS)
@pytest.mark.parametrize("budget", [1_000, 5_000])
@pytest.mark.slow
def test_the_budget_holds(kind, budget):
    errors = streams.STABLE_ERRORS[kind](np.random.default_rng(0), 200 * budget)
    spent = len(alarm_rows(errors, false_alarm_every=budget)) / 200
    if kind.startswith("dependent"):
        assert spent <= 2
    else:
        assert 0.3 < spent <= 1.25


@pytest.mark.slow
def test_it_is_nearly_as_quick_as_a_cusum_that_knows_both_rates():
    rng, ratios = np.random.default_rng(0), []
    for rates, best in zip(streams.ERROR_CHANGES, (245, 164, 29, 295), strict=True):
        firsts = [alarm_rows(streams.changed_errors(rng, rates, 3_000))[0] for _ in range(500)]
        delays = np.array(firsts) + 1 - streams.STABLE_ROWS
        ratios.append(delays[delays > 0].mean() / best)
    assert np.exp(np.log(ratios).mean()) <= 1.15


@pytest.mark.parametrize("name", ["auto_errors", "auto"])
@pytest.mark.parametrize("value", [0, 1, 7.5])
def test_a_constant_stream_raises_nothing(name, value):
    assert not create(name, false_alarm_every=1_000).update_many(np.full(200_000, value)).any()


def test_a_fall_is_taken_up_silently():
    errors = np.random.default_rng(0).random(9_000) < np.repeat([0.4, 0.05, 0.2], 3_000)
    (row,) = alarm_rows(errors)
    assert 6_000 < row < 6_200


def test_auto_alone_reports_a_fall_too():
    detector = create("auto")
    detector.update_many(np.random.default_rng(0).random(3_000) < np.repeat([0.8, 0.4, 0.6], 1_000))
    assert [(alarm.position // 1_000, alarm.rising) for alarm in detector.alarms] == [
        (1, False),
        (2, True),
    ]


def test_neither_the_scale_nor_the_sign_of_regression_errors_matters():
    errors = np.random.default_rng(0).normal(size=4_000) * np.repeat([1, 1.5], [3_000, 1_000])
    (row,) = alarm_rows(errors)
    assert 3_000 < row < 3_200
    for scale in (1e-12, -1e12):
        assert alarm_rows(np.abs(errors) * scale).tolist() == [row]


def test_regression_errors_after_a_perfect_run_are_a_rise():
    (row,) = alarm_rows(np.repeat([0, 1e-6], 1_000))
    assert 1_000 <= row < 1_020


def test_an_alarm_is_dated_in_rows_and_follows_a_warning():
    rng = np.random.default_rng(0)
    errors = (rng.random(9_000) < np.repeat([0.1, 0.3], [8_000, 1_000])).astype(float)
    errors[::2] = np.nan
    detector = create("auto_errors")
    signals = detector.update_many(errors)
    (alarm,) = detector.alarms
    assert abs(alarm.position - alarm.age - 8_000) < 60
    assert signals[alarm.position - 2] == WARNING


def test_a_daily_cycle_in_the_errors_is_not_drift_but_a_rise_on_top_is():
    times = np.arange(30 * 1_440) * 60.0
    rates = 0.25 + 0.2 * np.sin(2 * np.pi * times / 86_400) + 0.3 * (times > 25 * 86_400)
    errors = np.random.default_rng(0).random(len(times)) < rates
    days = alarm_rows(errors, times=times) / 1_440
    assert np.floor(days[days > 7]).tolist() == [25]


def test_a_change_just_after_a_false_alarm_is_still_found():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        detector = create("auto_errors", false_alarm_every=1_000)
        while detector.update(float(rng.random() < 0.1)) != DRIFT:
            pass
        errors = rng.random(140) < np.repeat([0.1, 0.4], [10, 130])
        forgetful = alarm_rows(errors, false_alarm_every=1_000)
        found.append((DRIFT in detector.update_many(errors), len(forgetful) > 0))
    hedged, fresh = np.mean(found, axis=0)
    assert hedged > fresh + 0.2
