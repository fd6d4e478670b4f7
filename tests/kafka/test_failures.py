"""Workers and brokers that die, freeze, come and go."""

import itertools
import pkgutil
import signal
import threading
import time
from contextlib import closing
from functools import partial

import pytest
from kafka import KafkaAdminClient

from driftline.adapters.kafka.clients.base import Outage
from driftline.adapters.kafka.store import TopicStore
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.live.journal import Install
from tests.kafka.checks import assert_as_if_uninterrupted, assert_exactly_once
from tests.kafka.pipeline import ADAPTIVE, PATIENCE, wait_until

KAFKA, LIVE = "driftline.adapters.kafka", "driftline.adapters.live"
STORE = f"{KAFKA}.store.TopicStore"

# Small transactions, and frequent snapshots that each take several of them.
SMALL = {
    f"{KAFKA}.shard.SLICE_MESSAGES": 200,
    f"{KAFKA}.shard.BATCH_SECONDS": 0,
    f"{KAFKA}.frames.CHUNK_BYTES": 16_384,
    f"{KAFKA}.shard.WORK_PER_SNAPSHOT": 0,
    f"{LIVE}.learner.MAX_REPLAY_SECONDS": 0,
}


def crash(pipeline, point, **options):
    worker = pipeline.spawn({"call": 1, **point, "signal": "SIGKILL"}, SMALL, **options)
    assert worker.wait(PATIENCE) == -signal.SIGKILL, worker.output


def after_call(monkeypatch, pipeline, method, call, action):
    """Make the client's writer do something once, after that call of that method."""
    writer, calls = pkgutil.resolve_name(pipeline.client_class("Writer")), itertools.count(1)
    original = getattr(writer, method)

    def wrapped(*arguments):
        original(*arguments)
        if next(calls) == call:
            action()

    monkeypatch.setattr(writer, method, wrapped)


def test_kill_9_between_any_two_steps_of_a_commit_a_snapshot_or_a_restore(pipeline):
    writer = pipeline.client_class("Writer")
    points = [
        {"after": f"{STORE}.write", "call": 3},
        {"after": f"{writer}.send_offsets", "call": 3},
        {"during": f"{writer}.commit", "call": 3},
        {"after": f"{writer}.commit", "call": 3},
        {"before": f"{STORE}.trim", "if": "is_snapshotting"},
        {"before": pipeline.client_class("Admin.delete_before")},
        {"after": f"{KAFKA}.frames.Assembler.add", "call": 3},
        {"after": pipeline.client_class("Admin.delete_before")},
    ]
    pipeline.create(partitions=2)
    messages = pipeline.traffic(16_000)
    pipeline.send(messages)
    for point in points:
        crash(pipeline, point)
    assert 0 < len(pipeline.read("predictions")) < 16_000
    pipeline.drain()
    assert_as_if_uninterrupted(pipeline, messages)
    assert_exactly_once(pipeline, 16_000)


def test_kill_9_during_a_fit_and_around_a_swap(pipeline):
    pipeline.create()
    pipeline.send(pipeline.traffic(8_000))
    # The first fit and swap are those of the warm-up.
    crash(pipeline, {"before": f"{LIVE}.fits.FitProcess.run", "call": 2}, **ADAPTIVE)
    crash(
        pipeline, {"after": "driftline.pipeline.stealthy.Stealthy.install", "call": 2}, **ADAPTIVE
    )
    pipeline.drain(**ADAPTIVE)
    assert_exactly_once(pipeline, 8_000)
    assert pipeline.loop().status().retrains >= 1


@pytest.mark.parametrize("moment", ["in a transaction", "before fencing"])
def test_a_frozen_worker_that_wakes_after_its_shard_has_moved_does_no_harm(pipeline, moment):
    writer = pipeline.client_class("Writer")
    point = {
        "in a transaction": {"after": f"{writer}.send_offsets", "call": 3},
        "before fencing": {"before": f"{writer}.__init__", "call": 1},
    }[moment]
    pipeline.create()
    messages = pipeline.traffic(3_000)
    pipeline.send(messages[:2_000])
    zombie = pipeline.spawn(point | {"signal": "SIGSTOP"}, SMALL)
    wait_until(zombie.is_frozen)
    successor = pipeline.start()
    pipeline.wait_for(1_050)
    zombie.send_signal(signal.SIGCONT)
    pipeline.send(messages[2_000:4_000])
    pipeline.wait_for(2_050)
    successor.stop()  # so the shard goes back to its first owner
    pipeline.send(messages[4_000:])
    wait_until(lambda: pipeline.loop().status().labels == 3_000)
    zombie.stop()
    assert_as_if_uninterrupted(pipeline, messages)
    assert_exactly_once(pipeline, 3_000)


def test_shards_spread_over_workers_as_they_come_and_go_under_load(pipeline):
    pipeline.create(shards=2, partitions=4)
    messages = pipeline.traffic(12_000)
    parts = (messages[start : start + 4_000] for start in range(0, len(messages), 4_000))
    workers = []

    def change(action, owned):
        pipeline.send(next(parts))
        action()
        wait_until(
            lambda: (
                all(worker.worker.ready() for worker in workers)
                and sorted(len(worker.shards()) for worker in workers) == owned
            )
        )

    for owned in ([2], [1, 1], [0, 1, 1]):
        change(lambda: workers.append(pipeline.start(**ADAPTIVE)), owned)
    for owned in ([1, 1], [2], []):
        change(lambda: workers.pop(0).stop(), owned)
    pipeline.drain(**ADAPTIVE)
    assert_exactly_once(pipeline, 12_000, shards=2)


def test_a_worker_joins_and_takes_over_while_another_restores(pipeline, monkeypatch):
    pipeline.create(shards=2)
    messages = pipeline.traffic(2_000)
    pipeline.send(messages[:2_000])
    pipeline.drain()
    pipeline.send(messages[2_000:])
    read, held, release = TopicStore.read, [], threading.Event()

    def slow_read(store):
        restored = read(store)
        if len(held) < 2:
            held.append(store)
            release.wait(PATIENCE)
        return restored

    monkeypatch.setattr(TopicStore, "read", slow_read)
    first = pipeline.start()
    wait_until(lambda: len(held) == 2)
    assert not first.worker.ready()
    second = pipeline.start()
    wait_until(second.shards)
    release.set()
    wait_until(first.shards)
    for worker in (first, second):
        worker.stop()
    pipeline.drain()
    assert_exactly_once(pipeline, 2_000, shards=2)


@pytest.mark.parametrize("fault", ["unknown outcome", "transaction timeout"])
def test_a_commit_that_fails_is_neither_lost_nor_repeated(pipeline, monkeypatch, fault):
    def lose_the_answer():
        raise Outage("the answer to the commit was lost")

    def outlast_the_transaction():
        with closing(KafkaAdminClient(bootstrap_servers=pipeline.bootstrap)) as admin:
            describe = partial(admin.describe_transactions, [f"{pipeline.name}-0"])
            wait_until(lambda: "abort" in str(describe()).lower())

    options = {}
    if fault == "unknown outcome":
        after_call(monkeypatch, pipeline, "commit", 2, lose_the_answer)
    else:
        options["client_settings"] = {"transaction.timeout.ms": 3_000}
        after_call(monkeypatch, pipeline, "send_offsets", 2, outlast_the_transaction)
    pipeline.create()
    messages = pipeline.traffic(2_000)
    pipeline.send(messages)
    assert pipeline.drain(**options).metric("restores_total") >= 2
    assert_as_if_uninterrupted(pipeline, messages)
    assert_exactly_once(pipeline, 2_000)


def test_a_worker_that_overruns_the_poll_interval_loses_its_shard_and_rejoins(
    pipeline, monkeypatch
):
    monkeypatch.setattr(f"{KAFKA}.clients.base.POLL_INTERVAL_SECONDS", 3)
    pipeline.create()
    messages = pipeline.traffic(3_000)
    pipeline.send(messages[:2_000])
    stuck, release = pipeline.start(session_timeout="3s"), threading.Event()
    pipeline.wait_for(1_050)
    monkeypatch.setattr(stuck.worker, "_reassign", lambda *_: release.wait(PATIENCE))
    other = pipeline.start(session_timeout="3s")
    wait_until(other.shards)
    pipeline.send(messages[2_000:4_000])
    pipeline.wait_for(2_050)
    monkeypatch.undo()
    release.set()
    other.stop()
    pipeline.send(messages[4_000:])
    wait_until(lambda: pipeline.loop().status().labels == 3_000)
    stuck.stop()
    assert_exactly_once(pipeline, 3_000)


def test_predictions_go_on_during_a_fit_that_outlasts_the_poll_interval(pipeline, monkeypatch):
    monkeypatch.setattr(f"{KAFKA}.clients.base.POLL_INTERVAL_SECONDS", 8)
    run, began, release = FitProcess.run, threading.Event(), threading.Event()

    def slow_run(process, job):
        began.set()
        release.wait(PATIENCE)
        return run(process, job)

    monkeypatch.setattr(FitProcess, "run", slow_run)
    pipeline.create()
    messages = pipeline.traffic(4_000, drift_every=2_000)
    pipeline.send(messages[:6_000])
    worker = pipeline.start(session_timeout="8s", **ADAPTIVE)
    assert began.wait(PATIENCE)
    (shard,) = worker.shards().values()
    time.sleep(9)
    pipeline.send(messages[6_000:])
    assert {answer["model_version"] for answer in pipeline.wait_for(4_000)} == {0}
    assert worker.shards() == {0: shard}
    release.set()
    wait_until(lambda: any(event["type"] == "fit" for event in pipeline.read("drift")))
    worker.stop()
    pipeline.drain(**ADAPTIVE)
    assert_exactly_once(pipeline, 4_000)


def test_a_fit_that_crashes_is_an_event_and_one_that_is_orphaned_is_redone(pipeline, monkeypatch):
    calls, release = itertools.count(), threading.Event()

    def troubled_run(process, job):
        if (call := next(calls)) == 0:
            release.wait(PATIENCE)
        elif call == 1:
            raise MemoryError("no room")
        return Install.of(job.run())  # at once, so that rows are left for another try

    monkeypatch.setattr(FitProcess, "run", troubled_run)
    pipeline.create()
    messages = pipeline.traffic(6_000, drift_every=2_000)
    pipeline.send(messages[:6_000])
    first = pipeline.start(**ADAPTIVE)
    pipeline.wait_for(3_050)
    first.stop()
    second = pipeline.start(**ADAPTIVE)
    wait_until(second.shards)
    release.set()
    pipeline.send(messages[6_000:])
    pipeline.wait_for(6_000)
    second.stop()
    pipeline.drain(**ADAPTIVE)
    fits = [event for event in pipeline.read("drift") if event["type"] == "fit"]
    assert fits[0]["outcome"] == "failed"
    assert "no room" in fits[0]["summary"]
    assert "swapped" in {fit["outcome"] for fit in fits}
    assert_exactly_once(pipeline, 6_000)


def test_both_clients_ride_out_a_broker_that_dies_in_mid_transaction(pipelines, broker):
    workers, messages = [], {}
    for pipeline in pipelines:
        pipeline.create()
        messages[pipeline] = pipeline.traffic(3_000)
        pipeline.send(messages[pipeline][:4_000])
        point = {"before": pipeline.client_class("Writer.commit"), "call": 5, "signal": "SIGSTOP"}
        calls = {
            f"{KAFKA}.clients.{name}.CALL_SECONDS": 5 for name in ("confluent", "kafka_python")
        }
        workers.append(pipeline.spawn(point, SMALL | calls, session_timeout="20s"))
    for worker in workers:
        wait_until(worker.is_frozen)
    broker.stop()
    try:
        for worker in workers:
            worker.send_signal(signal.SIGCONT)
        wait_until(lambda: all(worker.logged("trying again") for worker in workers))
    finally:
        broker.start()
    for pipeline, worker in zip(pipelines, workers, strict=True):
        pipeline.send(messages[pipeline][4_000:])
        pipeline.wait_for(3_000)
        wait_until(lambda pipeline=pipeline: pipeline.loop().status().labels == 3_000)
        worker.stop()
        assert_as_if_uninterrupted(pipeline, messages[pipeline])
        assert_exactly_once(pipeline, 3_000)
