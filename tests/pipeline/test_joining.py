"""Labels meet their rows by id, however they arrive."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline import Stealthy
from driftline.pipeline.events import Notice
from tests.pipeline.streams import at_once, flipping, of_kind


def mean_of_labels(**options):
    """Never fitted, so it answers the mean of the labels that it has learned."""
    return Stealthy("linear", "inactive", task="regress", warmup_size=10**6, **options)


@given(st.lists(st.tuples(st.integers(0, 8), st.none() | st.integers(-9, 9)), max_size=40))
def test_joining_matches_a_plain_version(calls):
    stealthy = mean_of_labels()
    answers, first_labels = {}, {}
    for id, label in calls:
        if label is None:
            learned = [value for key, value in first_labels.items() if key in answers]
            answers.setdefault(id, sum(learned) / len(learned) if learned else None)
            assert stealthy.predict_one({"x": 1.0}, id).prediction == answers[id]
        else:
            first_labels.setdefault(id, label)
            stealthy.label_one(str(id), label)
    status = stealthy.status()
    assert status.predictions == len(answers)
    assert status.labels == len(first_labels.keys() & answers.keys())
    assert status.pending_rows == len(answers.keys() - first_labels.keys())
    assert status.early_labels == len(first_labels.keys() - answers.keys())


def test_the_answer_served_is_the_one_scored():
    x, y = flipping(600, flip=600)
    stealthy = Stealthy("hoeffding", "inactive", history_size=600)
    at_once(stealthy, x[:1], 1 - y[:1])
    served = np.array(stealthy.predict(x[1:]).prediction)
    order = np.random.default_rng(0).permutation(599)
    stealthy.label(order + 1, y[1:][order])
    assert [entry["error"] for entry in stealthy.diagnostics()[1:]] == (served != y[1:]).tolist()
    assert np.mean(stealthy.predict(x).prediction == y) > 0.9


def test_an_early_label_reveals_nothing_before_its_row():
    stealthy = Stealthy("hoeffding")
    at_once(stealthy, [{"x": 1.0}], ["known"])
    stealthy.label_one("later", "secret")
    assert stealthy.predict_one({"x": 2.0}, "later").probabilities == {"known": 1.0}
    assert stealthy.classes == ["known", "secret"]


def test_a_repeated_id_gets_its_first_answer_in_the_same_call_and_later():
    stealthy = mean_of_labels()
    at_once(stealthy, [{"x": 1}], [4])
    first = stealthy.process([{"x": 1}] * 3, ["a", "b", "a"], ["a"], [8], [1])
    assert first.prediction == [4, 6, 4]
    stealthy.label(["a", "b"], [100, 0])
    assert stealthy.predict([{"id": "b"}, {"id": "c"}]).prediction == [6, 4]
    assert (stealthy.status().repeated_rows, stealthy.status().repeated_labels) == (2, 1)


def test_one_very_late_label_outlives_any_number_of_labelled_rows():
    stealthy = mean_of_labels(max_pending=10, id_memory=10)
    stealthy.predict_one({"x0": 0}, "slow")
    at_once(stealthy, np.zeros((30_000, 1)), np.zeros(30_000))
    stealthy.label_one("slow", 30_001)
    assert stealthy.predict_one([0]).prediction == 1
    assert stealthy.engine.served.rows.size < 15_000


def test_what_the_bounds_drop_is_counted_and_announced():
    stealthy = mean_of_labels(max_pending=100, max_early_labels=5, max_events=3)
    stealthy.predict(np.zeros((2048, 1)))
    stealthy.label([1900, 2047], [1, 1])
    stealthy.label([f"no row {i}" for i in range(8)], [1] * 8)
    status = stealthy.status()
    assert (status.expired_rows, status.pending_rows, status.labels) == (1948, 99, 1)
    assert (status.early_labels, status.unmatched_labels) == (5, 1 + 3)
    assert stealthy.room() == (1, 0)
    assert "max_pending" in of_kind(stealthy, Notice)[0].summary
    stealthy.adjust(max_pending=5_000)
    stealthy.predict(np.zeros((2048, 1)))
    stealthy.label_one(2048, 1)
    assert (stealthy.status().expired_rows, stealthy.status().labels) == (1948, 2)


@pytest.mark.parametrize("missing", [None, float("nan"), ""])
def test_a_missing_label_is_not_learned(missing):
    stealthy = mean_of_labels()
    at_once(stealthy, [{"x": 1}, {"x": 2}], [missing, 3])
    assert (stealthy.status().labels, stealthy.status().pending_rows) == (1, 1)


def test_peeking_answers_as_predicting_would_and_changes_nothing():
    stealthy = Stealthy("lightgbm")
    at_once(stealthy, *flipping(300))
    before, rows = stealthy.to_bytes(), [{"x0": 1.0, "x1": 0.5, "new": "column"}]
    peeked = stealthy.peek(rows)
    assert stealthy.to_bytes() == before
    assert np.array_equal(peeked.probabilities, stealthy.predict(rows).probabilities)
