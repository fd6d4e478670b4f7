"""The same calls give the same outputs: however cut, across a save, whatever comes later."""

import numpy as np
import pytest

from driftline import Stealthy, backtest
from driftline.pipeline.events import Drift, Fit
from driftline.pipeline.training.fit import FitResult
from tests.pipeline.streams import flipping, messy, of_kind, play, shuffled_arrivals

SETUPS = {
    "defaults": {},
    "defaults, regression": {"task": "regress"},
    "online": {"model": "hoeffding", "detector": "adwin", "policy": "since_drift"},
    "timed": {"model": "lightgbm", "detector": "ddm", "policy": "gf_exp"}
    | {"period": "2d", "window": "4d", "metric": "mcc"},
    "regression": {"model": "linear", "detector": "page_hinkley", "policy": "gf_lin"}
    | {"task": "regress", "period": 300, "window": 500, "detector_settings": {"threshold": 10}},
    "every option": {"model": "linear", "detector": "ddm", "policy": "since_drift"}
    | {"class_balance": "buffer", "obsolete_model": "majority", "active_warmup": True}
    | {"incremental_memory": True, "normaliser": "minmax", "normaliser_memory": 200}
    | {"history_size": 50, "reporting": True, "max_pending": 60, "id_memory": 100},
}


def stream_for(options):
    rows, labels = messy(regress=options.get("task") == "regress")
    return rows, labels, shuffled_arrivals(len(rows))


def reloaded(stealthy):
    return Stealthy.from_bytes(stealthy.to_bytes())


@pytest.mark.parametrize("options", SETUPS.values(), ids=SETUPS)
@pytest.mark.slow
def test_cuts_and_reloads_change_nothing(options):
    stream = stream_for(options)
    whole, expected = play(Stealthy(time="at", **options), *stream, [])
    assert of_kind(whole, Drift)
    assert sum(fit.outcome == "swapped" for fit in of_kind(whole, Fit)) >= 1
    cuts = np.random.default_rng(1).integers(0, 1500, 12).tolist()
    for cut_at, between in ((range(1500), lambda s: s.events_since(10**9) or s), (cuts, reloaded)):
        cut, predictions = play(Stealthy(time="at", **options), *stream, cut_at, between)
        assert predictions == expected
        assert cut.events == whole.events
        assert cut.status() == whole.status()
        assert cut.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("options", SETUPS.values(), ids=SETUPS)
@pytest.mark.slow
def test_later_labels_and_rows_change_no_earlier_prediction(options):
    rows, labels, _ = stream_for(options)
    change, delay = 900, 40
    others = [1e6 if options.get("task") else f"new{i % 3}" for i in range(len(rows) - change)]
    other_rows = [{"at": row["at"], "a": 1e9, "unheard of": "x"} for row in rows]

    def served(rows, labels):
        result = backtest(rows, labels, label_delay=delay, time="at", **options)
        return list(result.pieces[0].predictions)

    expected = served(rows, labels)
    for changed, first_affected in (
        (served(rows, labels[:change] + others), change + delay + 1),
        (served(rows[:change] + other_rows[change:], labels), change),
    ):
        assert changed[:first_affected] == expected[:first_affected]
        assert changed != expected


def test_a_backtest_is_the_loop_called_row_by_row():
    x, y = flipping(1200, 600)
    options = {"model": "lightgbm", "detector": "adwin", "policy": "rolling", "period": 250}
    stealthy, expected = Stealthy(**options), []
    for row in range(len(x)):
        expected.append(stealthy.predict_one(x[row]))
        if row >= 30:
            stealthy.label_one(row - 30, y[row - 30])
    assert list(backtest(x, y, label_delay=30, **options).pieces[0].predictions) == expected


def test_the_seed_decides_a_random_model():
    x, y = flipping(800)
    runs = [
        backtest(x, y, model="arf", seed=seed).pieces[0].predictions.probabilities[1:]
        for seed in (1, 1, 2)
    ]
    assert np.array_equal(runs[0], runs[1])
    assert not np.array_equal(runs[0], runs[2])


@pytest.mark.parametrize("options", SETUPS.values(), ids=SETUPS)
@pytest.mark.slow
def test_background_fits_replay_from_their_recorded_results(options):
    stream, cuts = stream_for(options), range(0, 1500, 50)
    journal, jobs = [], []

    def fit_late(stealthy):
        result = jobs.pop().run() if jobs else None
        journal.append(result and result.to_bytes())
        if result:
            stealthy.install(result)
        if stealthy.wanted_fit:
            jobs.append(stealthy.fit_job())
        return stealthy

    def replay(stealthy):
        if recorded := journal.pop(0):
            stealthy.install(FitResult.from_bytes(recorded))
        return stealthy

    (live, expected), (replayed, predictions) = (
        play(Stealthy(time="at", background_fits=True, **options), *stream, cuts, between)
        for between in (fit_late, replay)
    )
    assert live.status().model_version >= 1
    assert predictions == expected
    assert replayed.to_bytes() == live.to_bytes()
