"""What a call does under threads and Ctrl-C, and the calls that only read."""

import contextlib
import inspect
import signal
import threading
import typing

import numpy as np
import pytest

import driftline
from driftline import Stealthy, detectors
from driftline.adapters.sklearn import StealthyRegressor
from driftline.core import options
from driftline.core.settings import setting_types
from driftline.pipeline import steps
from driftline.pipeline.training.fit import FitJob
from tests.pipeline.streams import at_once, flipping, messy, play, shuffled_arrivals


def hourly(size):
    hours = np.arange(size)
    y = (
        20 * np.sin(hours * 2 * np.pi / 24)
        + hours / 30
        + np.random.default_rng(0).normal(size=size)
    )
    return [{"at": 1.7e9 + 3_600.0 * hour, "load": float(hour % 5)} for hour in hours], y


@pytest.mark.parametrize("model", ["auto", "hoeffding", "linear"])
def test_peek_answers_a_timed_series_as_predict_does(model):
    rows, y = hourly(830)
    rows[810].pop("at")
    stealthy = Stealthy(model, time="at")
    at_once(stealthy, rows[:800], y[:800])
    for part in (rows[800:801], rows[801:]):
        before, peeked = stealthy.to_bytes(), stealthy.peek(part)
        assert stealthy.to_bytes() == before
        assert peeked.prediction == stealthy.predict(part).prediction


def test_the_sklearn_wrapper_answers_a_row_as_predict_would():
    pd = pytest.importorskip("pandas")
    rows, y = hourly(805)
    frame = pd.DataFrame(rows)
    wrapper = StealthyRegressor(options={"time": "at"}).fit(frame[:800], y[:800])
    assert wrapper.predict(frame[800:])[0] == wrapper.stealthy_.predict_one(rows[800]).prediction


def test_status_and_repr_run_nothing_and_count_every_label(monkeypatch):
    x, y = flipping(330)
    stealthy = Stealthy("hoeffding", "adwin")
    at_once(stealthy, x[:300], y[:300])
    stealthy.predict(x[300:])
    stealthy.label(range(300, 320), y[300:320])
    with monkeypatch.context() as patch:
        patch.delattr(steps, "match")
        patch.delattr(detectors.Detector, "observe")
        status, room = stealthy.status(), stealthy.room()
        assert "320 labels" in repr(stealthy)
    assert Stealthy.from_bytes(stealthy.to_bytes()).status() == status
    assert stealthy.room() == room


def test_threads_take_turns():
    x, y = flipping(4_000, flip=10_000)
    stealthy, answers = Stealthy(), {}

    def work(first):
        for start in range(first, len(x), 40):
            ids = range(start, start + 10)
            answers.update((one.id, one) for one in stealthy.predict(x[start : start + 10], ids))
            stealthy.label(ids, y[start : start + 10])
            stealthy.to_bytes() if start % 1_000 < 10 else stealthy.events

    threads = [threading.Thread(target=work, args=(first,)) for first in range(0, 40, 10)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (stealthy.status().predictions, stealthy.status().labels) == (4_000, 4_000)
    assert list(stealthy.predict(x, range(4_000))) == [answers[id] for id in range(4_000)]
    assert stealthy.status().rolling_error < 0.1


def interrupt_at(monkeypatch, owner, name, call, interrupt):
    original, calls = getattr(owner, name), iter(range(1, 10**9))

    def wrapped(*arguments):
        result = original(*arguments)
        if next(calls) == call:
            interrupt()
        return result

    monkeypatch.setattr(owner, name, wrapped)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        *((steps, name, call) for name in ("match", "record") for call in (1, 3, 6, 12)),
        (FitJob, "_run", 1),
        (FitJob, "_run", 4),
    ],
)
def test_a_call_cut_by_ctrl_c_and_made_again_gives_the_same_answers(monkeypatch, owner, name, call):
    rows, labels = messy()
    stream = rows, labels, shuffled_arrivals(len(rows))
    whole, expected = play(Stealthy(time="at"), *stream, [])
    stealthy = Stealthy(time="at")
    interrupt_at(monkeypatch, owner, name, call, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        play(stealthy, *stream, [])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert stealthy.status().predictions < len(rows)
    stealthy, answers = play(Stealthy.from_bytes(stealthy.to_bytes()), *stream, [])
    assert answers == expected
    assert stealthy.status().labels == whole.status().labels


def test_a_handler_that_saves_waits_for_the_end_of_the_call(monkeypatch):
    stealthy, saved = Stealthy("hoeffding"), []
    interrupt_at(monkeypatch, steps, "record", 3, lambda: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda *_: saved.append(stealthy.to_bytes()))
    try:
        at_once(stealthy, *flipping(1_000))
    finally:
        signal.signal(signal.SIGTERM, before)
    assert saved == [stealthy.to_bytes()]


@pytest.mark.timeout(method="thread")
@pytest.mark.slow
def test_timeouts_at_any_moment_leave_the_lock_free_and_the_handlers_in_place():
    def time_out(*_):
        raise TimeoutError

    stealthy, numbers = Stealthy("hoeffding", "inactive"), (signal.SIGALRM, signal.SIGTERM)
    at_once(stealthy, *flipping(50))
    before = [signal.signal(number, time_out) for number in numbers]
    try:
        for delay in np.random.default_rng(0).uniform(1e-5, 3e-4, 3_000):
            with contextlib.suppress(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    stealthy.predict_one([1.0, 2.0, 3.0])
                    stealthy.status()
            assert [signal.getsignal(number) for number in numbers] == [time_out] * 2
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            assert "unlocked" in repr(stealthy.guard._lock)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
    assert Stealthy.from_bytes(stealthy.to_bytes()).status() == stealthy.status()


def test_a_large_predict_that_a_model_cuts_short_can_be_made_again(monkeypatch):
    x, y = flipping(5_000, flip=10_000)
    stealthy, twin = (Stealthy("hoeffding", max_pending=10_000) for _ in range(2))
    for each in (stealthy, twin):
        at_once(each, x[:500], y[:500])
        each.predict_one(x[0], "held")
        each.label(["held", "r4000"], [y[0], y[4_000]])
    ids = [f"r{i}" for i in range(5_000)]
    expected = list(twin.predict(x, ids))

    def fail():
        raise KeyboardInterrupt

    interrupt_at(monkeypatch, type(stealthy.engine.parts.model), "run", 3, fail)
    with pytest.raises(KeyboardInterrupt):
        stealthy.predict(x, ids)
    assert 501 < stealthy.status().predictions < 5_000
    assert list(stealthy.predict(x, ids)) == expected
    assert stealthy.status().labels == twin.status().labels == 502


def test_a_backtests_rows_keep_their_ids_and_their_answers():
    x, y = flipping(600)
    table = {"id": [f"r{i}" for i in range(600)], "a": x[:, 0], "y": [*y[:500], *[None] * 100]}
    result = driftline.backtest(table, "y", model="hoeffding")
    stealthy = Stealthy.from_bytes(result.stealthy.to_bytes())
    assert stealthy.predict(table).prediction == result.pieces[0].predictions.prediction
    stealthy.label(table["id"], y)
    status = stealthy.status()
    assert (status.labels, status.repeated_labels, status.early_labels) == (600, 500, 0)


def test_a_backtests_rows_without_ids_go_by_their_numbers():
    x, y = flipping(300)
    stealthy = driftline.backtest(x, [*y[:290], *[None] * 10], model="hoeffding").stealthy
    stealthy.label(range(290, 300), y[290:])
    assert stealthy.status().labels == 300


@pytest.mark.parametrize("function", [Stealthy, driftline.backtest, Stealthy.adjust])
def test_the_signatures_show_every_option(function):
    parameters = inspect.signature(function).parameters
    assert parameters.keys() >= options.Options().settings().keys()
    assert parameters["id_memory"].default == 100_000


def test_the_keywords_for_type_checkers_are_the_options():
    assert typing.get_type_hints(options.AllKeywords) == {
        name: hint
        for name, hint in typing.get_type_hints(options.Options).items()
        if name in setting_types(options.Options)
    }
