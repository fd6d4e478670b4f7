"""The default model, pace and decision, as a backtest sees them."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import driftline
from benchmarks.accuracy.drifts import GENERATED
from benchmarks.accuracy.peers import Scores
from benchmarks.accuracy.streams import Stream
from driftline import Stealthy, backtest
from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.core.spans import Span
from driftline.pipeline.decision import Decision
from driftline.pipeline.window import Window
from tests.pipeline.streams import at_once, flipping

SCORERS = {
    "mcc": metrics.matthews_corrcoef,
    "f1": lambda y, chosen: metrics.f1_score(
        y, chosen, average="macro" if y.max() > 1 else "binary"
    ),
    "balanced_accuracy": metrics.balanced_accuracy_score,
}


def rare(size, classes):
    """Rows and labels, of which all but the first are rare."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(size, classes))
    odds = np.exp(x - 3.5 * (np.arange(classes) > 0))
    chances = odds / odds.sum(axis=1, keepdims=True)
    return x, (chances.cumsum(axis=1) < rng.random((size, 1))).sum(axis=1)


@pytest.mark.parametrize("name", ["abrupt", "recurring", "categories", "friedman"])
@pytest.mark.slow
def test_fewer_errors_than_the_adaptive_forest(name):
    stream = Stream(name, GENERATED[name](np.random.default_rng(5)))
    assert stream.ours(10).error < 0.9 * stream.ours(10, model="arf").error


@pytest.mark.parametrize("name", ["keystroke", "outdoor", "ozone", "weather", "bike_sharing"])
@pytest.mark.slow
def test_no_worse_than_the_recorded_peers(name, data_dir, tmp_path):
    stream = Stream.load(data_dir, name)
    peers = Scores(tmp_path / "cache.csv", data_dir / "peer_scores.csv", ["moa", "lightgbm"])
    assert stream.ours(0).error < min(score.error for score in peers.of(stream, 0).values())


def test_labels_that_are_noise_are_not_predicted():
    rng = np.random.default_rng(0)
    result = backtest(rng.normal(size=(6000, 5)), rng.integers(0, 2, 6000), score_from=500)
    assert 0.47 < result.metrics["accuracy"] < 0.53
    assert result.metrics["log_loss"] < np.log(2) + 0.015


def test_a_label_that_depends_on_earlier_rows_needs_the_context():
    level = np.random.default_rng(0).normal(size=4000).cumsum()
    x, rose = level[1:, None], np.diff(level) > 0
    with_it, without = (
        backtest(x, rose, score_from=1000, model_settings=settings).metrics["accuracy"]
        for settings in ({}, {"without": "context"})
    )
    assert with_it > 0.95 and without < 0.85


@pytest.mark.slow
def test_refits_become_rare_without_drift():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 3))
    fits = backtest(x, x[:, 0] + rng.normal(size=len(x)) > 0).fits
    # The long memory begins at row 32,768, and is fitted as the stream grows by a quarter or so.
    assert sum(fit.row > 30_000 and fit.reason == "schedule" for fit in fits) <= 4


def test_rows_from_before_a_reversal_are_dropped_from_the_next_fits():
    x, y = flipping(7000, flip=5000)
    result = backtest(x, y)
    assert result.errors[5500:].mean() < 0.04
    model = result.stealthy.engine.trainer.versions.model
    as_fitted = model.checked_answers(model.blank_rows(500)._replace(x=x[-500:])).argmax(axis=1)
    assert np.mean(np.array(result.stealthy.classes)[as_fitted] == y[-500:]) > 0.9


def test_only_the_serving_version_holds_the_online_members():
    x, y = flipping(3000, flip=3000)
    many, one = Stealthy(keep_versions=5), Stealthy(keep_versions=1)
    for stealthy in (many, one):
        at_once(stealthy, x[:2500], y[:2500])
    assert len(many.to_bytes()) < 1.1 * len(one.to_bytes())
    many.rollback()
    assert np.mean(np.array(many.predict(x[2500:]).prediction) == y[2500:]) > 0.95


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("metric", SCORERS)
@pytest.mark.slow
def test_a_tuned_choice_nears_the_best_in_hindsight(metric, classes):
    x, y = rare(10_000, classes)
    served = backtest(x, y, metric=metric).predictions_frame()[2000:]
    chances, y = served.select(f"p_{k}" for k in range(classes)).to_numpy(), y[2000:]
    lifts = [np.r_[1, [lift] * (classes - 1)] for lift in (1, 2, 4, 8, 16)]
    scores = [SCORERS[metric](y, (chances * lift).argmax(axis=1)) for lift in lifts]
    assert SCORERS[metric](y, served["prediction"].to_numpy()) > max(scores) - 0.03 > scores[0]


def test_the_labels_correct_probabilities_that_are_far_too_sure():
    rng = np.random.default_rng(0)
    odds = rng.normal(-3, 1.5, 4000)
    y, said = rng.random(4000) < expit(odds), expit(6 * odds + 8)
    rows = Rows.blank(4000, Layout(classes=2))._replace(y=y * 1.0, answer=np.c_[1 - said, said])
    window = Window(rows.take(slice(0)), Span(4000, timed=False), 0)
    window.grow(Layout(classes=2))
    window.append(rows)
    decision = Decision(Options(metric="mcc"))
    decision.grow(2, 1)
    decision.tune(window, 4000)
    best = max(metrics.matthews_corrcoef(y, odds > cut) for cut in np.linspace(-3, 0, 31))
    chosen = (rows.answer * decision.preference).argmax(axis=1)
    assert metrics.matthews_corrcoef(y, chosen) > best - 0.03


def test_a_tuned_threshold_survives_a_restart(tmp_path):
    x, y = rare(3000, 2)
    whole, resumed = Stealthy(metric="f1"), Stealthy(metric="f1")
    for stealthy in (whole, resumed):
        at_once(stealthy, x[:1700], y[:1700])
    resumed.save(tmp_path / "state")
    resumed = driftline.load(tmp_path / "state")
    first, second = (list(at_once(s, x[1700:], y[1700:]).prediction) for s in (whole, resumed))
    assert first == second
