import copy
import json
import threading
from functools import partial

import pytest

from driftline import Stealthy
from driftline.adapters.codecs.answers import encode_each
from driftline.adapters.codecs.messages import Batch, Decoder
from driftline.adapters.live import learner as learner_module
from driftline.adapters.live.journal import Adjust, Command, Install
from driftline.adapters.live.learner import Learner
from driftline.adapters.live.prometheus import Metrics
from driftline.core.errors import SettingError, StateError
from driftline.pipeline.training.fit import FitJob
from driftline.policies import Moment
from tests.http.servers import events, wait_for
from tests.pipeline.streams import flipping


class MemoryStore:
    def __init__(self):
        self.state, self.entries = None, []

    def read(self):
        return self.state, list(self.entries)

    def append(self, entry):
        self.entries.append(entry)

    def snapshot(self, state):
        self.state, self.entries = state, []


class InThisProcess:
    """Stands in for the child process, so that a test can reach into a fit."""

    def run(self, job):
        return Install.of(job.run())


def open_learner(store, model="linear", detector="inactive"):
    options = {"policy": "rolling", "period": 100, "background_fits": True}
    return Learner(store, lambda: Stealthy(model, detector, **options), Metrics(), InThisProcess())


def batch_of(rows):
    batch = Batch()
    for row in rows:
        Decoder("id", "y").add_parsed_event(batch, row)
    return batch


def finish_fit(learner):
    wait_for(lambda: learner.fit_ready)
    learner.poll_fits()


@pytest.mark.parametrize(("model", "detector"), [("linear", "inactive"), ("auto", "auto")])
@pytest.mark.slow
def test_a_replay_rebuilds_the_loop_without_fitting_or_reporting(model, detector, monkeypatch):
    store = MemoryStore()
    learner = open_learner(store, model, detector)
    for start in range(0, 900, 150):
        learner.process(batch_of(events(120, start)))
        learner.poll_fits()
        learner.stealthy.status()  # looking at the loop is not journaled, so it must change nothing
        learner.process(batch_of([*events(30, start + 120), {"id": 0, "a": "bad"}]), skip_bad=True)
        finish_fit(learner)
        if start == 300:
            learner.snapshot()
    learner.command(Command("rollback"))
    learner.command(Command("pin"))
    assert learner.new_events()
    monkeypatch.delattr(FitJob, "run")
    restored = open_learner(store)
    assert restored.new_events() == []
    assert restored.stealthy.events == learner.stealthy.events
    assert restored.stealthy.status() == learner.stealthy.status()
    later = batch_of(events(200, 900))
    assert encode_each(restored.process(later)) == encode_each(learner.process(later))


def journal_of_many_fits(store, **options):
    """Returns the learner, and the answers that it served, of which the last 50 wait."""
    learner, answers = (
        Learner(
            store, partial(Stealthy, background_fits=True, **options), Metrics(), InThisProcess()
        ),
        [],
    )
    rows = drifting(3_000)
    for row in rows[-50:]:
        del row["y"]
    for start in range(0, len(rows), 20):
        answers += learner.process(batch_of(copy.deepcopy(rows[start : start + 20])))
        learner.poll_fits()
        if learner.fitting:
            finish_fit(learner)
    learner.new_events()
    return learner, rows, answers


def drifting(size):
    x, y = flipping(size, size // 2)
    return [{"id": n, "a": a, "b": b, "y": int(y[n])} for n, (a, b, _) in enumerate(x.tolist())]


@pytest.mark.parametrize("change", ["refits later", "model", "detector", "policy"])
@pytest.mark.parametrize("model", ["auto", "linear"])
@pytest.mark.slow
def test_a_replay_under_other_code_loses_nothing(model, change, monkeypatch):
    store = MemoryStore()
    learner, rows, answers = journal_of_many_fits(store, model=model)
    before = learner.stealthy
    assert before.status().model_version >= 6
    assert before.status().drifts
    if change == "refits later":
        policy = type(before.engine.parts.policy)
        due = policy.next_fit
        monkeypatch.setattr(policy, "next_fit", lambda *a: Moment(int(1.1 * due(*a).labels)))
    else:
        monkeypatch.setattr(type(getattr(before.engine.parts, change)), "revision", 99)
    after = open_learner(store).stealthy
    assert after.versions() == before.versions()
    assert after.status() == before.status()
    reported = [event for event in after.events if "revision" not in event.summary]
    assert reported == before.events
    assert list(after.predict([{"id": row["id"]} for row in rows])) == answers
    after.label([row["id"] for row in rows[-50:]], [0] * 50)
    assert after.status().labels == 3_000


@pytest.mark.slow
def test_a_change_of_settings_is_journaled_and_reported():
    store = MemoryStore()
    learner, _, _ = journal_of_many_fits(store, target="y")
    learner.command(Adjust({"model": "linear"}))
    assert "Changed model" in learner.new_events()[-1].summary
    restored = open_learner(store).stealthy
    assert restored.to_bytes() == learner.stealthy.to_bytes()


def test_a_refused_order_is_not_journaled():
    store = MemoryStore()
    with pytest.raises(SettingError):
        open_learner(store).command(Command("pin", 9))
    assert store.entries == []


def test_a_crashed_fit_is_an_event(monkeypatch):
    def crash(job):
        raise SystemExit("gone")

    monkeypatch.setattr(FitJob, "run", crash)
    learner = open_learner(MemoryStore())
    learner.process(batch_of(events(150)))
    learner.poll_fits()
    finish_fit(learner)
    assert learner.new_events()[-1].outcome == "failed"
    assert learner.process(batch_of(events(1, 150)))[0].prediction is not None


def test_serving_goes_on_during_a_fit_and_an_orphaned_one_starts_again(monkeypatch):
    release, run, store = threading.Event(), FitJob.run, MemoryStore()
    monkeypatch.setattr(FitJob, "run", lambda job: release.wait() and run(job))
    learner = open_learner(store)
    learner.process(batch_of(events(150)))
    learner.poll_fits()
    assert len(learner.process(batch_of(events(10, 150)))) == 10
    learner.close()
    release.set()
    successor = open_learner(store)
    successor.poll_fits()
    finish_fit(successor)
    assert [event.outcome for event in successor.new_events()] == ["swapped"]


def test_a_snapshot_is_due_once_the_journal_outgrows_the_state(monkeypatch):
    monkeypatch.setattr(learner_module, "MIN_JOURNAL_BYTES", 0)
    monkeypatch.setattr(learner_module, "MAX_REPLAY_SECONDS", float("inf"))
    store = MemoryStore()
    learner = open_learner(store)
    for _ in range(10_000):
        learner.process(batch_of(events(20)))
        assert learner.snapshot_due == (sum(map(len, store.entries)) > 2 * len(store.state))
        if learner.snapshot_due:
            break
    learner.snapshot()
    assert not learner.snapshot_due


def test_a_journal_without_its_snapshot_is_refused():
    store = MemoryStore()
    open_learner(store).process(batch_of(events(1)))
    store.state = None
    with pytest.raises(StateError, match="lost the snapshot"):
        open_learner(store)


@pytest.mark.parametrize(
    ("labels", "keys"),
    [([True, False], ["true", "false"]), ([1, 0], ["1", "0"]), (["007", "<b>"], ["007", "<b>"])],
)
def test_classes_come_back_spelt_as_they_were_given(labels, keys):
    rows = [{"id": n, "a": n % 2, "y": labels[n % 2]} for n in range(6)]
    predictions = open_learner(MemoryStore()).process(batch_of(rows))
    first, *_, last = map(json.loads, encode_each(predictions))
    assert first == {"id": 0, "prediction": None, "probabilities": None, "model_version": 0}
    assert repr(last["prediction"]) in map(repr, labels)
    assert list(last["probabilities"]) == keys


def test_a_quantity_has_no_probabilities():
    rows = [{"id": n, "a": n, "y": n + 0.5} for n in range(6)]
    last = json.loads(encode_each(open_learner(MemoryStore()).process(batch_of(rows)))[-1])
    assert isinstance(last["prediction"], float)
    assert last["probabilities"] is None
