"""The state topic and the offsets in it: large, damaged, outdated or gone."""

import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from benchmarks import kafka_traffic as traffic
from driftline import Stealthy
from driftline.adapters.cli import cli
from driftline.adapters.kafka.replica import Replica, send_command
from driftline.adapters.live.journal import Command
from driftline.core.errors import DriftlineError, SettingError, StateError
from tests.kafka.checks import assert_exactly_once
from tests.kafka.pipeline import ADAPTIVE, PATIENCE, STEADY, wait_until


def delete_before(pipeline, role, offset):
    asked = [TopicPartition(pipeline.topic(role), 0, offset)]
    for deletion in pipeline.admin.delete_records(asked).values():
        deletion.result()


def add_partitions(pipeline, roles, count):
    topics = [pipeline.topic(role) for role in roles]
    for change in pipeline.admin.create_partitions(
        [NewPartitions(t, count) for t in topics]
    ).values():
        change.result()
    known = lambda: pipeline.admin.list_topics(timeout=60).topics  # noqa: E731
    wait_until(lambda: all(len(known()[topic].partitions) == count for topic in topics))


def state_messages(pipeline):
    return list(traffic.read_to_end(pipeline.bootstrap, pipeline.topic("state")))


def test_a_200_mb_state_is_written_replaced_and_restored(pipeline):
    rows = np.random.default_rng(0).random((64_000, 400))
    loop = Stealthy(**STEADY, target="y")
    loop.predict(rows, ids=[f"old-{number}" for number in range(len(rows))])
    warm = pipeline.folder / "warm"
    loop.save(warm)
    assert warm.stat().st_size > 200e6
    pipeline.create()
    pipeline.send([pipeline.message("labels", {"id": "old-7", "y": 1})])
    pipeline.drain(warm_start=str(warm))
    warm.unlink()
    status = pipeline.loop().status()
    assert (status.predictions, status.pending_rows, status.labels) == (64_000, 63_999, 1)


def test_a_clean_stop_leaves_one_snapshot_and_nothing_else(pipeline):
    pipeline.create()
    pipeline.send(pipeline.traffic(500))
    pipeline.drain()
    headers = [json.loads(message.key()) for message in state_messages(pipeline)]
    assert [(h["kind"], h["part"]) for h in headers] == [
        ("snapshot", n) for n in range(len(headers))
    ]


def test_a_damaged_or_newer_state_stops_the_worker_and_is_left_as_it_is(pipeline, monkeypatch):
    monkeypatch.setattr("driftline.adapters.kafka.frames.CHUNK_BYTES", 16_384)
    pipeline.create()
    pipeline.send(pipeline.traffic(500))
    pipeline.drain()
    first, second, *rest = [
        pipeline.message("state", message.value(), message.key())
        for message in state_messages(pipeline)
    ]
    newer = first._replace(key=json.dumps({"format": 2}).encode())
    cases = {
        "fails its checksum": [first, second._replace(value=second.value[::-1]), *rest],
        "chunk of the snapshot is missing": [first, *rest],
        "has lost the snapshot": [second, *rest],
        "has format 2": [newer, second, *rest],
    }
    for problem, chunks in cases.items():
        delete_before(pipeline, "state", -1)
        pipeline.send(chunks)
        with pytest.raises(StateError, match=problem):
            pipeline.drain()
        assert len(state_messages(pipeline)) == len(chunks)
    delete_before(pipeline, "state", -1)
    pipeline.send([first, second, *rest])
    pipeline.drain()
    assert_exactly_once(pipeline, 500)


def test_input_that_expired_unread_stops_the_worker_until_the_loss_is_accepted(pipeline):
    pipeline.create()
    events = [pipeline.message("events", {"id": number, "x": 1}) for number in range(6)]
    pipeline.send(events[:2])
    pipeline.drain()
    pipeline.send(events[2:])
    delete_before(pipeline, "events", 4)
    with pytest.raises(StateError, match=r"up to offset 2, but now runs from 4.*--accept-loss"):
        pipeline.drain()
    pipeline.drain(accept_loss=True)
    pipeline.drain()
    assert [answer["id"] for answer in pipeline.read("predictions")] == [0, 1, 4, 5]


def test_the_group_offsets_may_expire_but_the_state_may_not_vanish(pipeline):
    pipeline.create()
    messages = pipeline.traffic(600)
    pipeline.send(messages[:600])
    pipeline.drain()
    wait_until(
        lambda: (
            not pipeline.admin.delete_consumer_groups([pipeline.name])[pipeline.name].exception()
        )
    )
    pipeline.send(messages[600:])
    pipeline.drain()
    assert_exactly_once(pipeline, 600)
    delete_before(pipeline, "state", -1)
    with pytest.raises(StateError, match=r"holds no state.*--accept-loss"):
        pipeline.drain()
    pipeline.drain(accept_loss=True)
    assert len(pipeline.read("predictions")) == 600


def test_a_restart_with_another_model_keeps_the_rows_and_the_state_can_be_exported(
    pipeline, capsys
):
    pipeline.create()
    messages = pipeline.traffic(1_000)
    pipeline.send(messages[:1_500])
    pipeline.drain()
    with pytest.raises(SettingError, match="task cannot change"):
        pipeline.drain(task="regress")
    pipeline.send(messages[1_500:])
    pipeline.drain(model="linear")
    assert_exactly_once(pipeline, 1_000)
    (notice,) = pipeline.read("drift")
    assert "Changed model from 'hoeffding' to 'linear'" in notice["summary"]
    assert pipeline.read("predictions")[-1]["model_version"] == 1
    output = pipeline.folder / "rows.parquet"
    cli.main(["state", "show", "--json", *pipeline.flags()], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["labels"] == 1_000
    cli.main(["state", "export", f"--output={output}", *pipeline.flags()], standalone_mode=False)
    assert pl.read_parquet(output)["y"].count() == 1_000


def test_the_file_of_a_warm_start_is_not_read_once_there_is_state(pipeline):
    pipeline.create()
    pipeline.send(pipeline.traffic(300))
    pipeline.drain()
    worker = pipeline.spawn(warm_start=pipeline.folder / "deleted", stop_at_end=True)
    assert worker.wait(PATIENCE) == 0, worker.output


def test_a_bound_can_be_changed_on_an_existing_state(pipeline):
    pipeline.create()
    pipeline.send(pipeline.traffic(300))
    pipeline.drain(max_pending=5_000)
    pipeline.drain(max_pending=9_000)
    assert pipeline.loop().options.max_pending == 9_000
    assert_exactly_once(pipeline, 300)


def test_one_shard_picks_up_new_partitions_as_it_runs(pipeline, monkeypatch):
    monkeypatch.setattr("driftline.adapters.kafka.shard.LAYOUT_SECONDS", 0.5)
    pipeline.create()
    worker = pipeline.start()
    wait_until(worker.shards)
    add_partitions(pipeline, ["events"], 3)
    pipeline.send(pipeline.traffic(500))
    pipeline.wait_for(500)
    worker.stop()
    pipeline.drain()
    assert_exactly_once(pipeline, 500)


def test_several_shards_count_mispartitioned_labels_and_stop_when_keys_move(pipeline):
    pipeline.create(shards=2)
    sender = traffic.producer(pipeline.bootstrap)
    sender.produce(pipeline.topic("events"), b'{"id": 1, "x": 1}', partition=0)
    sender.produce(pipeline.topic("labels"), b'{"id": 1, "y": 1}', partition=1)
    assert sender.flush(60) == 0
    pipeline.drain()
    assert pipeline.loop(0).status().pending_rows == pipeline.loop(1).status().early_labels == 1
    add_partitions(pipeline, ["events"], 4)
    with pytest.raises(SettingError, match="labels would miss their events"):
        pipeline.drain()
    add_partitions(pipeline, ["labels"], 4)
    with pytest.raises(StateError, match="from 2 to 4 partitions"):
        pipeline.drain()
    pipeline.drain(accept_loss=True)
    add_partitions(pipeline, ["state", "commands"], 4)
    with pytest.raises(StateError, match=r"cannot be split|holds no state"):
        pipeline.drain()


def test_a_replica_follows_the_worker_through_snapshots_and_swaps(pipeline, monkeypatch):
    monkeypatch.setattr("driftline.adapters.live.learner.MAX_REPLAY_SECONDS", 0)
    monkeypatch.setattr("driftline.adapters.kafka.shard.WORK_PER_SNAPSHOT", 0)
    pipeline.create()
    with closing(Replica(pipeline.settings())) as replica:
        replica.start()
        assert not replica.ready()
        pipeline.send(pipeline.traffic(8_000))
        pipeline.drain(**ADAPTIVE)
        committed = pipeline.loop()

        def has_caught_up():
            with replica.lock:
                return replica.ready() and replica.stealthy.status() == committed.status()

        wait_until(has_caught_up)
    rows = [event for event, _ in traffic.stream(50, 50, seed=1)]
    assert committed.status().retrains >= 1
    assert list(replica.stealthy.peek(rows)) == list(committed.peek(rows))


def test_commands_reach_the_worker_and_outlive_it(pipeline):
    pipeline.create()
    settings = pipeline.settings()
    with pytest.raises(StateError, match="no model yet"):
        send_command(settings, Command("retrain"))
    pipeline.send(pipeline.traffic(8_000))
    pipeline.drain(**ADAPTIVE)
    before = pipeline.loop().status().model_version
    worker = pipeline.start(**ADAPTIVE)
    wait_until(worker.shards)
    with pytest.raises(DriftlineError, match="999"):
        send_command(settings, Command("rollback", 999))
    rolled_back = send_command(settings, Command("rollback")).status().model_version
    assert rolled_back < before
    assert send_command(settings, Command("pin")).status().pinned
    worker.stop()
    wait_until(pipeline.start(**ADAPTIVE).shards)
    pipeline.send([pipeline.message("events", {"id": "next", "x0": 1})])
    assert pipeline.wait_for(8_001)[-1]["model_version"] == rolled_back
    assert not send_command(settings, Command("unpin")).status().pinned
    send_command(settings, Command("retrain"))
    wait_until(lambda: any(event.get("reason") == "request" for event in pipeline.read("drift")))
    assert pipeline.read("dead-letters") == []
