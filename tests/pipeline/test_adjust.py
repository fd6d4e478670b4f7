"""Any setting can change on a pipeline that has begun, and no row is lost by it."""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from driftline import Stealthy, detectors, models, policies
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.pipeline.events import Drift, Fit
from tests.pipeline.streams import at_once, flipping, messy, of_kind

SIZE, WAITING = 1_200, 100
OTHER_VALUES = {
    "model": "linear",
    "detector": "adwin",
    "policy": "rolling",
    "model_settings": {"without": "neighbours"},
    "detector_settings": {"false_alarm_every": 5_000},
    "policy_settings": {"window": 900},
    "target": "b",
    "time": None,
    "id_field": "key",
    "columns": {"b": "categorical"},
    "task": "classify",
    "entities": "colour",
    "timezone": "Europe/Paris",
    "with_histories": True,
    "memory": "50MB",
    "period": "1d",
    "window": 500,
    "false_alarm_every": 1_000,
    "watch": "labels",
    "metric": "mcc",
    "threshold": 0.3,
    "positive": "no",
    "warmup_size": 50,
    "active_warmup": True,
    "incremental_memory": True,
    "class_balance": "buffer",
    "obsolete_model": "majority",
    "normaliser": "minmax",
    "normaliser_memory": 100,
    "check_rows": 0,
    "react_every": 16,
    "max_pending": 5_000,
    "max_early_labels": 9,
    "id_memory": 150,
    "keep_versions": 1,
    "max_events": 50,
    "history_size": 10,
    "reporting": True,
    "verbose": True,
    "seed": 7,
}


def begun(rows, labels, **options):
    """After SIZE rows, of which the last WAITING wait. Also returns what those were answered."""
    stealthy, done = Stealthy(**options), SIZE - WAITING
    at_once(stealthy, rows[:done], labels[:done])
    return stealthy, list(stealthy.predict(rows[done:SIZE], range(done, SIZE)))


@pytest.fixture(scope="module")
def saved():
    rows, labels = messy(1_600)
    stealthy, served = begun(rows, labels, time="at")
    return stealthy.to_bytes(), rows, labels, served


def error(stealthy, rows, labels):
    return np.mean(np.array(at_once(stealthy, rows, labels).prediction) != np.array(labels))


@pytest.mark.parametrize("name", Options().settings())
@pytest.mark.slow
def test_each_option_can_change(saved, name):
    state, rows, labels, served = saved
    stealthy, waiting = Stealthy.from_bytes(state), range(SIZE - WAITING, SIZE)
    before, events = stealthy.status(), stealthy.events
    stealthy.adjust(**{name: OTHER_VALUES[name]})
    stealthy = Stealthy.from_bytes(stealthy.to_bytes())
    assert getattr(stealthy.options, name) == OTHER_VALUES[name]
    assert stealthy.events[: len(events)] == events
    assert stealthy.status().rolling_error == before.rolling_error
    assert list(stealthy.predict([{}] * WAITING, waiting)) == served
    stealthy.label(waiting, labels[waiting.start : SIZE])
    assert (stealthy.status().labels, stealthy.status().pending_rows) == (SIZE, 0)
    assert error(stealthy, rows[SIZE:], labels[SIZE:]) < 0.5  # of three classes


@pytest.mark.parametrize("name", sorted(set(models.names()) - {"sklearn", "river"}))
@pytest.mark.slow
def test_a_new_model_serves_at_once_about_as_well_as_if_it_had_run_all_along(name):
    x, y = flipping(SIZE + 400, flip=10_000)
    stealthy, _ = begun(x, y, model="linear" if name != "linear" else "dwm", detector="inactive")
    newest = stealthy.status().model_version
    stealthy.adjust(model=name)
    assert f"to {name!r}" in stealthy.events[-1].summary
    assert [version.version for version in stealthy.versions()] == [newest + 1]
    always, _ = begun(x, y, model=name, detector="inactive")
    errors = [np.mean(s.predict(x[SIZE:]).prediction != y[SIZE:]) for s in (stealthy, always)]
    assert errors[0] <= errors[1] + 0.03


def test_parts_may_be_objects_and_keep_their_own_settings():
    class Unregistered(detectors.Detector):
        name = "unregistered"

        def scan(self, values, times, signals):
            return []

    detector, (x, y) = Unregistered(), flipping(SIZE, flip=10_000)
    stealthy, _ = begun(x, y, detector=detector, policy=policies.create("gf_exp", gamma=9))
    stealthy.adjust(window=700, model=GaussianNB())
    assert stealthy.engine.parts.detector is detector
    assert stealthy.engine.parts.policy.settings() == {"period": 1_000, "window": 700, "gamma": 9}
    assert np.mean(stealthy.predict(x).prediction == y) > 0.9


@pytest.mark.parametrize("name", ["auto", "ks", "ndd"])
def test_a_new_detector_knows_the_stored_rows(name):
    x, y = flipping(SIZE + 150, flip=10_000)
    x[SIZE:, 2] += 8
    stealthy, _ = begun(x, y, model="hoeffding", detector="inactive")
    stealthy.adjust(detector=name)
    assert not of_kind(stealthy, Drift)
    stealthy.predict(x[SIZE:])
    assert of_kind(stealthy, Drift)[0].features[0] == "x2"


def test_a_column_that_becomes_numeric_has_its_stored_numbers():
    x, y = flipping(SIZE + 300, flip=10_000)
    rows = [{"a": a, "b": b} for a, b, _ in x.tolist()]
    rows[0]["a"] = "N/A"
    stealthy, _ = begun(rows, y, model="linear")
    assert np.mean(stealthy.peek(rows[SIZE:]).prediction == y[SIZE:]) < 0.85
    stealthy.adjust(columns={"a": "numeric"})
    assert "'a' is now missing in 1 kept rows" in stealthy.events[-1].summary
    assert np.mean(stealthy.peek(rows[SIZE:]).prediction == y[SIZE:]) > 0.95
    stored = stealthy.state()["labelled_rows"]["features"]
    np.testing.assert_array_equal(stored[1:], x[1 : SIZE - WAITING, :2])


def test_stored_rows_are_as_if_the_columns_had_had_their_kinds_from_the_start():
    rng = np.random.default_rng(0)
    rows = [
        {"zip": int(rng.integers(5)), "when": 1.7e9 + 900 * i, "note": "x", "n": str(i % 7)}
        for i in range(SIZE)
    ]
    labels = [row["zip"] % 2 for row in rows]
    kinds = {"zip": "categorical", "when": "time", "note": "ignore", "n": "numeric"}
    changed, always = begun(rows, labels)[0], begun(rows, labels, columns=kinds)[0]
    changed.adjust(columns=kinds)
    states = changed.state(), always.state()
    assert states[0]["columns"]["names"] == states[1]["columns"]["names"]
    for part in ("labelled_rows", "served_rows"):
        tables = [state[part]["features"].copy() for state in states]
        for table, state in zip(tables, states, strict=True):
            table[:, 0] = np.array(state["columns"]["categories"][0], float)[
                table[:, 0].astype(int)
            ]
        np.testing.assert_array_equal(*tables)
        np.testing.assert_array_equal(*(state[part]["time"] for state in states))
    assert changed.predict(rows[:50]).prediction == labels[:50]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"task": "classify"}, "task cannot change from regress to classify: labels"),
        ({"model": "nsvm"}, "cannot regress"),
        ({"model": "lineer"}, "unknown model"),
        ({"max_pendng": 5}, "unknown setting"),
        ({"window": "7d"}, "name the column that holds the time"),
        ({"columns": dict.fromkeys(["x0", "x1", "x2"], "ignore")}, "cannot be trained"),
    ],
)
def test_a_refused_change_says_why_and_changes_nothing(changes, reason):
    stealthy, _ = begun(*flipping(SIZE, regress=True), model="linear")
    before = stealthy.to_bytes()
    with pytest.raises(SettingError, match=reason):
        stealthy.adjust(**changes)
    assert stealthy.to_bytes() == before


def test_the_task_can_change_until_the_first_label():
    stealthy = Stealthy(task="classify")
    stealthy.predict_one({"x": 1.0}, "a")
    stealthy.adjust(task="regress", model="hoeffding")
    stealthy.label_one("a", 3)
    assert stealthy.predict_one({"x": 1.0}).prediction == 3.0


def test_a_pinned_model_is_not_replaced_but_the_rest_can_change():
    stealthy, _ = begun(*flipping(SIZE))
    stealthy.pin()
    versions = stealthy.versions()
    with pytest.raises(SettingError, match="unpin it first"):
        stealthy.adjust(model="linear")
    stealthy.adjust(detector="ddm", window=500)
    assert stealthy.versions() == versions


@pytest.mark.parametrize("changes", [{"model": "mlp"}, {"policy": "gf_exp"}])
def test_a_fit_begun_under_the_old_settings_is_not_installed(changes):
    stealthy, _ = begun(*flipping(SIZE), model="linear", background_fits=True)
    job = stealthy.fit_job()
    stealthy.adjust(**changes)
    stealthy.install(job.run())
    assert not of_kind(stealthy, Fit)


@pytest.mark.parametrize("adjusted", [False, True])
def test_a_period_of_time_holds_though_the_first_rows_had_no_time(adjusted):
    x, y = flipping(SIZE + 960, flip=10_000)
    rows = [{"a": a, "b": b} for a, b, _ in x.tolist()]
    timed = {"time": "at", "period": "1d"}
    options = {"model": "hoeffding", "detector": "inactive", "policy": "rolling", "period": 10**6}
    stealthy, _ = begun(rows, y, **options | ({} if adjusted else timed))
    stealthy.adjust(**timed)
    later = [row | {"at": 86_400 * 20_000 + 900 * i} for i, row in enumerate(rows[SIZE:])]
    at_once(stealthy, later, y[SIZE:])
    assert len(of_kind(stealthy, Fit)) == 10


def test_a_kind_that_would_wipe_a_column_is_refused(saved):
    stealthy = Stealthy.from_bytes(saved[0])
    with pytest.raises(SettingError, match="'colour' cannot be numeric"):
        stealthy.adjust(columns={"colour": "numeric"})
    assert stealthy.to_bytes() == saved[0]


def test_the_notice_says_that_no_row_has_had_the_new_time_column(saved):
    stealthy = Stealthy.from_bytes(saved[0])
    stealthy.adjust(time="tiem")
    assert "No row has had a column 'tiem' yet" in stealthy.events[-1].summary
    assert "Kept rows have their time from 'at'" in stealthy.events[-1].summary


def test_a_duration_can_use_a_time_column_that_was_found():
    stealthy = Stealthy("hoeffding")
    stealthy.predict_one({"at": "2026-01-05T10:00:00", "x": 1.0})
    stealthy.adjust(window="7d")
    assert stealthy.options.window == "7d"
