"""The long trees and their corrector in the loop: drifts, versions and changes of settings."""

import numpy as np
import pytest

from driftline import Stealthy
from driftline.pipeline.events import Fit
from driftline.pipeline.training.fit import FitResult
from tests.features.streams import backtested, feed, records, reloaded, visits
from tests.pipeline.streams import of_kind

pytestmark = pytest.mark.slow

BEGUN, SIZE, FLIP = 2_000, 2_600, 6_000


def long_stage(stealthy):
    return stealthy.engine.parts.model.long


def leaves(stealthy):
    return [trees.trees.leaves.tobytes() for trees in long_stage(stealthy).trees]


def error(predictions, labels):
    """Over that of the best constant answer."""
    served = np.array([one.prediction for one in predictions])
    truth = np.array([labels[one.id] for one in predictions])
    if truth.dtype.kind == "f":
        return np.abs(served - truth).mean() / np.abs(truth - np.median(truth)).mean()
    return np.mean(served != truth) / 0.5


def assert_no_fit_failed(stealthy):
    assert [fit.summary for fit in of_kind(stealthy, Fit) if fit.outcome == "failed"] == []


@pytest.fixture(scope="module", params=[2, 0], ids=["classes", "numbers"])
def saved(request):
    columns, y = visits(SIZE, 60, request.param)
    rows, labels, stealthy = records(columns), y.tolist(), Stealthy(time="at", with_histories=True)
    feed(stealthy, rows, labels, BEGUN)
    assert long_stage(stealthy).serves
    return stealthy.to_bytes(), rows, labels


@pytest.fixture
def begun(saved):
    return Stealthy.from_bytes(saved[0]), *saved[1:]


@pytest.fixture(scope="module", params=[2, 0], ids=["classes", "numbers"])
def flipped(request):
    """Every key reverses its habit. The errors with histories, and with the short memory alone."""
    stream = visits(FLIP + 3_000, 100, request.param, flip=FLIP)
    return backtested(*stream).errors, backtested(*stream, entities="none").errors


def test_it_recovers_from_an_abrupt_drift(flipped):
    since_flip = flipped[0][FLIP:] / flipped[0][FLIP - 1_500 : FLIP].mean()
    assert since_flip[:100].mean() > 4
    assert since_flip[500:1_500].mean() < 2


@pytest.mark.parametrize("rows", [500, 3_000])
def test_old_trees_and_histories_do_not_slow_the_recovery(flipped, rows):
    both, short = (errors[FLIP : FLIP + rows].mean() for errors in flipped)
    assert both < 1.1 * short


def test_a_rollback_brings_back_the_long_trees_of_that_version_and_a_pin_keeps_them(begun):
    stealthy, rows, labels = begun
    version, trees = stealthy.status().model_version, leaves(stealthy)
    stealthy.adjust(check_rows=0)
    stealthy.request_fit()
    assert leaves(stealthy) != trees
    stealthy.rollback()
    stealthy.pin()
    loaded = reloaded(stealthy)
    served = feed(stealthy, rows, labels, SIZE)
    assert served == feed(loaded, rows, labels, SIZE)
    assert {one.model_version for one in served} == {version}
    assert long_stage(loaded).serves
    assert leaves(loaded) == trees
    assert error(served, labels) < 0.5


def test_every_kept_version_can_serve_though_it_was_fitted_on_other_histories(begun):
    stealthy, rows, labels = begun
    stealthy.adjust(entities="customer,customer+amount")
    for step, version in enumerate(stealthy.versions(), 1):
        stealthy.pin(version.version)
        stealthy = reloaded(stealthy)
        served = feed(stealthy, rows, labels, BEGUN + 100 * step)
        assert {one.model_version for one in served} == {version.version}
        assert error(served, labels) < 1


CHANGES = {
    "other entities": ({"entities": "amount,customer"}, ["amount", "customer"]),
    "no entities": ({"entities": "none"}, []),
    "lightgbm": ({"model": "lightgbm"}, ["customer"]),
    "hoeffding": ({"model": "hoeffding"}, ["customer"]),
    "timezone": ({"timezone": "Asia/Tokyo"}, ["customer"]),
    "ignored number": ({"columns": {"amount": "ignore"}}, ["customer"]),
    "ignored key": ({"columns": {"customer": "ignore"}}, []),
    "memory": ({"memory": "10MB"}, ["customer"]),
}


@pytest.mark.parametrize(("changes", "entities"), CHANGES.values(), ids=CHANGES)
def test_a_setting_can_change_while_histories_are_kept(begun, changes, entities):
    stealthy, rows, labels = begun
    stealthy.adjust(**changes)
    assert stealthy.status().entities == entities
    loaded = reloaded(stealthy)
    served = feed(stealthy, rows, labels, SIZE)
    assert served == feed(loaded, rows, labels, SIZE)
    assert stealthy.status().labels == SIZE - stealthy.status().pending_rows > BEGUN
    assert_no_fit_failed(stealthy)
    assert ("customer.since_label" in served[0].histories) == bool(entities)
    if entities:
        assert error(served, labels) < 0.6
        assert "model" in changes or long_stage(stealthy).serves


def test_a_change_of_the_budget_alone_changes_no_answer(begun):
    stealthy, rows, labels = begun
    expected = feed(reloaded(stealthy), rows, labels, SIZE)
    stealthy.adjust(memory="2GB")
    assert feed(stealthy, rows, labels, SIZE) == expected


@pytest.mark.parametrize(("model", "classes"), [("auto", 2), ("auto", 0), ("lightgbm", 2)])
def test_late_background_fits_replay_from_their_bytes(model, classes):
    columns, y = visits(1_500, 60, classes)
    rows, labels, job = records(columns), y.tolist(), None
    live, replayed = (Stealthy(model, time="at", background_fits=True) for _ in range(2))
    for stop in range(100, len(rows) + 1, 100):
        served = feed(live, rows, labels, stop)
        assert feed(replayed, rows, labels, stop) == served
        if job:
            result = job.run()
            replayed.install(FitResult.from_bytes(result.to_bytes()))
            live.install(result)
        job = live.fit_job()
    assert_no_fit_failed(live)
    assert model != "auto" or long_stage(replayed).serves
    assert error(served, labels) < 0.6
    assert replayed.to_bytes() == live.to_bytes()


@pytest.mark.parametrize("changes", [{"entities": "amount"}, {"entities": "none"}], ids=str)
def test_a_background_fit_may_come_back_after_its_histories_are_gone(saved, changes):
    state, rows, labels = saved
    stealthy = Stealthy.from_bytes(state, background_fits=True)
    stealthy.request_fit()
    result = stealthy.fit_job().run().to_bytes()
    stealthy.adjust(**changes)
    stealthy.install(FitResult.from_bytes(result))
    loaded = reloaded(stealthy)
    served = feed(stealthy, rows, labels, SIZE)
    assert served == feed(loaded, rows, labels, SIZE)
    assert error(served, labels) < 1
