import numpy as np
import pytest

from driftline import Stealthy, backtest
from driftline.models import Model
from driftline.pipeline.events import Drift, Fit, Notice
from tests.pipeline.streams import at_once, of_kind, play

SIZE, CHANGE = 5_000, 3_000
IS_LATE = np.arange(SIZE) >= CHANGE


class FirstColumn(Model):
    """Knows the true rule of `labelled`."""

    name = "first_column"

    def fit(self, training):
        pass

    def predict(self, x):
        chance = 1 / (1 + np.exp(-3 * x[:, 0]))
        columns = {0: 1 - chance, 1: chance}
        return np.column_stack([columns[label] for label in self.layout.labels])

    def used_columns(self):
        return np.arange(self.layout.width) == 0


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labelled(rng, x):
    return (3 * x[:, 0] + rng.logistic(size=len(x)) > 0).astype(int)


def run(x, y, label_delay=0, **options):
    stealthy = Stealthy(target="y", **{"model": FirstColumn(), "policy": "since_drift"} | options)
    table = {f"x{i}": column for i, column in enumerate(x.T)} | {"y": y}
    backtest(table, label_delay=label_delay, stealthy=stealthy)
    return stealthy


def drift_fits(stealthy):
    return [fit for fit in of_kind(stealthy, Fit) if fit.reason == "drift"]


def test_drift_in_an_unused_feature_is_reported_without_retraining(rng):
    x = rng.normal(size=(SIZE, 3))
    x[CHANGE:, 2] += 2
    stealthy = run(x, labelled(rng, x))
    (drift,) = of_kind(stealthy, Drift)
    assert (drift.features, drift.retrain, drift.harm.hurts) == (["x2"], False, False)
    assert not drift_fits(stealthy)


def test_errors_that_rise_with_an_unused_feature_still_retrain(rng):
    x = rng.normal(size=(SIZE, 3))
    x[CHANGE:, 2] += 5
    stealthy = run(x, labelled(rng, x) ^ IS_LATE, label_delay=100)
    assert [drift.retrain for drift in of_kind(stealthy, Drift)][:2] == [False, True]
    assert drift_fits(stealthy)


@pytest.mark.parametrize(("spread", "hurts"), [(0.2, True), (5, False)])
def test_harm_is_estimated_before_labels_come(rng, spread, hurts):
    x = rng.normal(size=(SIZE, 2))
    x[CHANGE:, 0] *= spread
    y = labelled(rng, x)
    harm = of_kind(run(x, y, label_delay=500), Drift)[0].harm
    assert (harm.basis, harm.hurts) == ("estimate", hurts)
    assert harm.after == pytest.approx(np.mean((x[CHANGE:, 0] > 0) != y[CHANGE:]), abs=0.08)
    assert "cannot see a change in the labels alone" in harm.summary


def test_a_change_in_the_labels_alone_is_dated_and_measured(rng):
    x = rng.normal(size=(SIZE, 2))
    y = labelled(rng, x) ^ IS_LATE
    drift = of_kind(run(x, y, label_delay=200), Drift)[0]
    assert (drift.source, drift.features, drift.harm.basis) == ("errors", [], "labels")
    assert abs(drift.since - CHANGE) < 20
    assert drift.harm.hurts
    assert drift.size > 0.3
    assert drift.examples
    assert np.all((x[drift.examples, 0] > 0) != y[drift.examples])


@pytest.mark.parametrize(
    ("shift", "label_delay", "first", "sequel"),
    [(3, 50, "features", "now shows in the errors"), (0.5, 0, "errors", "moved x0")],
)
def test_features_and_errors_make_one_incident(rng, shift, label_delay, first, sequel):
    x = rng.normal(size=(SIZE, 2))
    x[CHANGE:, 0] += shift
    y = (x[:, 0] > 0) ^ IS_LATE
    stealthy = run(x, y.astype(int), label_delay, model="linear")
    assert [drift.source for drift in of_kind(stealthy, Drift)] == [first]
    assert [sequel in notice.summary for notice in of_kind(stealthy, Notice)] == [True]
    assert drift_fits(stealthy)[-1].outcome == "swapped"


@pytest.mark.parametrize("detector", ["auto", "adwin"])
def test_a_fall_in_errors_causes_no_retraining(rng, detector):
    x = rng.normal(size=(SIZE, 2))
    y = (x[:, 0] > 0) ^ (rng.random(SIZE) < np.where(IS_LATE, 0.02, 0.35))
    stealthy = run(x, y.astype(int), detector=detector)
    assert not of_kind(stealthy, Drift)
    assert not drift_fits(stealthy)


def test_an_unseen_category_is_served_and_reported_and_an_empty_column_flagged(rng):
    city = np.where(IS_LATE & (rng.random(SIZE) < 0.3), "Kyiv", rng.choice(["Lima", "Oslo"], SIZE))
    x = rng.normal(size=SIZE)
    stealthy = Stealthy(model="linear")
    served = at_once(stealthy, {"x": x, "city": city, "note": [None] * SIZE}, (x > 0).astype(int))
    assert np.mean([answer.prediction for answer in served][CHANGE:] == (x[CHANGE:] > 0)) > 0.9
    (drift,) = of_kind(stealthy, Drift)
    assert "city (new value Kyiv" in drift.summary
    assert stealthy.status().empty_columns == ["note"]


def test_changes_close_together_are_each_reported_without_labels(rng):
    stealthy = Stealthy(model="linear")
    stealthy.predict({"x": rng.normal(np.repeat([0, 5, 0], [1_100, 300, 400]))})
    assert [drift.since for drift in of_kind(stealthy, Drift)] == [1_100, 1_400]


@pytest.mark.slow
def test_incidents_do_not_depend_on_cuts_or_reloads(rng):
    size = 11_000  # past the rows kept for explanations
    x = rng.normal(size=(size, 3))
    x[6_000:, 1] += np.arange(5_000) / 3_000
    x[9_000:, 2] *= 3
    rows = [dict(zip("abc", row, strict=True)) for row in x.tolist()]
    labels = ((x[:, 0] > 0) ^ (np.arange(size) >= 9_000)).tolist()
    stream = rows, labels, [(row + 40, row) for row in range(size - 40)]
    whole, _ = play(Stealthy(model="linear"), *stream, [])
    cuts = rng.integers(0, size, 25).tolist()
    cut, _ = play(
        Stealthy(model="linear"), *stream, cuts, lambda s: Stealthy.from_bytes(s.to_bytes())
    )
    assert len(of_kind(whole, Drift)) >= 2
    assert cut.events == whole.events


def test_a_misspelt_watch_is_pointed_out_once(rng):
    stealthy = Stealthy(model="linear", detector="adwin", watch="prize")
    stealthy.predict({"price": rng.normal(size=3_000)})
    (notice,) = of_kind(stealthy, Notice)
    assert "'prize'" in notice.summary
    assert "price" in notice.summary
