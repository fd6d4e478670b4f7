"""When models are trained, on what, and which of them get to serve."""

import numpy as np
import pytest

from driftline import Stealthy, backtest
from driftline.core.errors import SettingError
from driftline.models.linear import Linear
from driftline.pipeline.events import Drift, Fit
from tests.pipeline.streams import at_once, flipping, of_kind


def spy(spoil=lambda training, count: training):
    """A linear model that lists its trainings, and may spoil them first."""
    trainings = []

    class Spy(Linear):
        def fit(self, training):
            trainings.append(training)
            super().fit(spoil(training, len(trainings)))

    return Spy(), trainings


def on_drift(model="linear", detector="adwin", **options):
    return Stealthy(model, detector, "since_drift", **options)


@pytest.mark.parametrize("regress", [False, True])
def test_a_drift_is_followed_by_one_retraining_on_the_rows_since(regress):
    model, trainings = spy()
    result = backtest(*flipping(regress=regress), stealthy=on_drift(model), label_delay=20)
    (drift,) = result.drifts
    assert 1500 < drift.row < 1700
    assert abs(drift.since - 1500) < 100
    assert result.retrains == 1
    assert trainings[-1].rows.number.min() == drift.since
    assert result.errors[2400:].mean() < 0.3 * result.errors[1500:1550].mean()


def test_the_check_uses_labels_that_the_fit_did_not_see():
    model, trainings = spy()
    stealthy = Stealthy(model, "inactive", "rolling", period=1000, window=800)
    at_once(stealthy, *flipping(1000))
    assert trainings[-1].rows.number.tolist() == list(range(200, 1000 - 128))
    assert stealthy.versions()[-1].check.rows == 128


def test_a_model_trained_on_shuffled_labels_is_rejected():
    def shuffle(training, count):
        y = np.random.default_rng(0).permutation(training.rows.y) if count > 1 else training.rows.y
        return training._replace(rows=training.rows._replace(y=y))

    stealthy = Stealthy(spy(shuffle)[0], "inactive", "rolling", period=500)
    at_once(stealthy, *flipping(3000, flip=3000))
    assert [fit.outcome for fit in of_kind(stealthy, Fit)] == ["swapped"] + ["rejected"] * 6
    assert stealthy.status().model_version == 1


@pytest.mark.parametrize("model", ["linear", "lightgbm"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_old_model_outlasts_a_spell_of_scrambled_labels(model, seed):
    x, y = flipping(5000, flip=5000, seed=seed)
    y[1000:4000] = np.random.default_rng(seed).permutation(y[1000:4000])
    result = backtest(x, y, stealthy=on_drift(model))
    assert any(fit.outcome == "rejected" for fit in result.fits)
    assert result.retrains == 0


def test_a_change_in_the_share_of_classes_alone_is_followed():
    rng = np.random.default_rng(0)
    y = rng.random(3000) < np.where(np.arange(3000) < 1500, 0.1, 0.85)
    result = backtest(rng.normal(size=(3000, 2)), y, stealthy=on_drift())
    assert result.errors[2300:].mean() < 0.25


def test_a_falling_error_rate_causes_no_retraining():
    x, y = flipping(4000, flip=4000)
    y[200:2000] ^= np.random.default_rng(0).random(1800) < 0.3
    stealthy = on_drift(warmup_size=200)
    at_once(stealthy, x, y)
    assert not of_kind(stealthy, Drift)
    assert stealthy.status().retrains == 0


def test_late_errors_of_a_replaced_model_do_not_count_against_its_successor():
    result = backtest(*flipping(6000, 2000), stealthy=on_drift(), label_delay=1000)
    assert (len(result.drifts), result.retrains) == (1, 1)


def test_a_window_of_one_class_keeps_the_old_model_and_says_why():
    x, y = flipping(1500)
    y[500:] = 1
    stealthy = Stealthy("linear", "inactive", "rolling", period=1000, window=400)
    assert at_once(stealthy, x, y).model_version[-1] == 1
    assert "only one class" in of_kind(stealthy, Fit)[-1].summary


def test_a_fit_that_raises_is_an_event_and_is_tried_again():
    def crash(training, count):
        if count < 3:
            raise MemoryError("out of memory\nand a long story")
        return training

    stealthy = on_drift(spy(crash)[0])
    predictions = at_once(stealthy, *flipping(400))
    assert None not in predictions.prediction[1:]
    fits = of_kind(stealthy, Fit)
    assert [fit.outcome for fit in fits] == ["failed", "failed", "swapped"]
    assert fits[0].summary.endswith("MemoryError: out of memory.")


@pytest.mark.parametrize("choice", ["last_model", "majority", "null"])
def test_what_serves_between_a_drift_and_the_next_model(choice):
    x, y = flipping()
    stealthy = on_drift(detector="ddm", obsolete_model=choice, warmup_size=600, react_every=10)
    served = at_once(stealthy, x, y).prediction
    expected = {"last_model": {0, 1}, "majority": {round(y[:600].mean())}, "null": {None}}
    assert set(served[1600:1900]) == expected[choice]
    assert np.mean(served[2700:] == y[2700:]) > 0.9


def fit_sizes(**options):
    model, trainings = spy()
    at_once(on_drift(model, "inactive", check_rows=0, **options), *flipping(450))
    return [training.rows.size for training in trainings]


def test_the_warm_up_options_decide_when_fits_happen():
    assert fit_sizes() == [100]
    assert fit_sizes(warmup_size=200, active_warmup=True) == list(range(20, 201, 20))
    assert fit_sizes(incremental_memory=True) == [100, 200, 300, 400]


def test_the_class_buffer_waits_for_the_rare_class_and_trains_on_equal_shares():
    x, _ = flipping(3000)
    y = (x[:, 0] > 1.8).astype(int)
    model, trainings = spy()
    at_once(on_drift(model, "inactive", class_balance="buffer", warmup_size=40), x, y)
    (training,) = trainings
    assert np.bincount(training.rows.y.astype(int)).tolist() == [20, 20]
    assert training.rows.number.max() >= np.flatnonzero(y)[19]


def test_normalisers_see_the_training_rows_or_the_distinct_rows_remembered():
    x, y = flipping(100)
    x[50:] = x[49]
    expected = {
        ("zscore", 0): (x.mean(axis=0), x.std(axis=0)),
        ("minmax", 0): (x.min(axis=0), np.ptp(x, axis=0)),
        ("none", 0): (np.zeros(3), np.ones(3)),
        ("zscore", 10): (x[40:50].mean(axis=0), x[40:50].std(axis=0)),
    }
    for (method, memory), scaling in expected.items():
        model, trainings = spy()
        at_once(on_drift(model, normaliser=method, normaliser_memory=memory), x, y)
        np.testing.assert_allclose((trainings[0].centre, trainings[0].scale), scaling)


@pytest.mark.parametrize(("positive", "column"), [(None, "yes"), ("no", "no")])
def test_the_threshold_applies_to_the_positive_class(positive, column):
    x, y = flipping(600)
    stealthy = on_drift(threshold=0.8, positive=positive)
    served = at_once(stealthy, x, np.where(y, "yes", "no"))
    probability = served.probabilities[100:, served.classes.index(column)]
    assert np.any((probability > 0.5) & (probability < 0.8))
    assert [value == column for value in served.prediction[100:]] == (probability > 0.8).tolist()


@pytest.mark.parametrize(
    ("policy", "weight"),
    [
        ("rolling", np.ones_like),
        ("gf_lin", lambda age: 1 - age),
        ("gf_exp", lambda age: np.exp(-3 * age)),
    ],
)
@pytest.mark.parametrize(("period", "window"), [(240, 480), ("10d", "20d")])
def test_policies_refit_each_period_with_their_weights(policy, weight, period, window):
    x, y = flipping(1000)
    hours = np.arange(1000) + (period == 240)  # so that both kinds of period end alike
    model, trainings = spy()
    stealthy = Stealthy(
        model, "inactive", policy, period=period, window=window, time="at", check_rows=0
    )
    at_once(stealthy, {"x": x[:, 0], "at": hours * 3600}, y)
    assert [hours[training.rows.number[-1]] for training in trainings[1:]] == [240, 480, 720, 960]
    expected = weight(np.arange(480)[::-1] / 480)
    np.testing.assert_allclose(trainings[-1].weights, expected / expected.mean())


def test_versions_can_be_listed_rolled_back_pinned_and_retrained():
    x, y = flipping(3000, flip=3000)
    stealthy = Stealthy("linear", "inactive", "rolling", period=200, keep_versions=3)
    at_once(stealthy, x[:600], y[:600])
    fourth = stealthy.peek(x[:5]).probabilities
    at_once(stealthy, x[600:800], y[600:800])
    assert [(v.version, v.serving) for v in stealthy.versions()] == [(3, 0), (4, 0), (5, 1)]
    with pytest.raises(SettingError, match="no model version 1; kept: 3, 4, 5"):
        stealthy.rollback(1)

    stealthy.rollback()
    stealthy.pin()
    stealthy = Stealthy.from_bytes(stealthy.to_bytes())
    assert set(at_once(stealthy, x[800:], y[800:]).model_version) == {4}
    assert np.array_equal(stealthy.peek(x[:5]).probabilities, fourth)
    with pytest.raises(SettingError, match="pinned"):
        stealthy.request_fit()

    stealthy.unpin()
    stealthy.request_fit()
    assert (stealthy.versions()[-1].version, stealthy.versions()[-1].reason) == (6, "request")


def test_a_fit_overtaken_by_a_pin_is_ignored():
    stealthy = Stealthy("hoeffding", "inactive", background_fits=True, check_rows=0)
    at_once(stealthy, *flipping(300))
    stealthy.request_fit()
    job = stealthy.fit_job()
    stealthy.pin()
    stealthy.install(job.run())
    assert (stealthy.status().model_version, stealthy.wanted_fit) == (0, None)


def test_diagnostics_are_bounded_and_show_the_signal():
    stealthy = on_drift(history_size=400)
    at_once(stealthy, *flipping(1800))
    entries = stealthy.diagnostics()
    assert [entry["row"] for entry in entries] == list(range(1400, 1800))
    assert [e["row"] for e in entries if e["signal"] == 2][:1] == [of_kind(stealthy, Drift)[0].row]
