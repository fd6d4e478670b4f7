"""Topics as they are found in the wild: odd names, odd messages, odd order."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks import kafka_traffic as traffic
from driftline import Stealthy
from driftline.core.limits import MAX_MESSAGE_BYTES
from tests.kafka.checks import assert_as_if_uninterrupted, assert_exactly_once
from tests.kafka.pipeline import STEADY, wait_until


def test_one_model_sees_all_partitions_in_the_order_of_their_timestamps(pipeline, monkeypatch):
    monkeypatch.setattr("driftline.adapters.kafka.merge.BUFFER_BYTES", 300_000)  # forces pauses
    pipeline.create_by_hand({"events": 3, "labels": 2})
    pipeline.create()
    messages = pipeline.traffic(6_000)
    pipeline.send(messages)
    pipeline.drain()
    assert_as_if_uninterrupted(pipeline, messages)
    assert_exactly_once(pipeline, 6_000)


def test_bad_messages_are_dead_lettered_with_the_reason_and_passed_once(pipeline):
    roomy = {"max.message.bytes": str(3 * MAX_MESSAGE_BYTES)}
    pipeline.create_by_hand({"events": 1}, config=roomy)
    pipeline.create()
    bad = [
        ("events", b'{"id": 1, "x": ', "not valid JSON"),
        ("events", None, "tombstone"),
        ("events", b'{"id": 2, "x": 1}{"id": 3, "x": 1}', "not valid JSON"),
        ("events", b"\xff\xfe", "not valid JSON"),
        ("events", [1, 2], "not a JSON object"),
        ("events", {"x": 1}, "'id'"),
        ("events", b'{"id": 4, "x": NaN}', "not valid JSON"),
        ("events", {"id": 5, "x": "many"}, "'x'"),
        ("events", {"id": 6, "x": "\0" * (MAX_MESSAGE_BYTES // 4)}, "the limit"),
        ("labels", {"id": "first"}, "'y'"),
        ("labels", {"id": "first", "y": [1]}, "'y'"),
        ("commands", {"type": "command", "action": "explode"}, "explode"),
    ]
    worker = pipeline.start()
    wait_until(worker.shards)
    messages = [
        pipeline.message("events", {"id": "first", "x": 1.5}),
        *(pipeline.message(role, value) for role, value, _ in bad),
        pipeline.message("events", {"id": "last", "x": None}),
    ]
    pipeline.send(messages, traffic.producer(pipeline.bootstrap, message_max_bytes=4 << 20))
    pipeline.wait_for(len(bad), "dead-letters")
    worker.stop()
    assert worker.metric("dead_letters_total") == len(bad)
    pipeline.drain()
    assert [answer["id"] for answer in pipeline.read("predictions")] == ["first", "last"]
    letters = sorted(pipeline.read("dead-letters"), key=lambda x: (x["topic"], x["offset"]))
    expected = sorted(bad, key=lambda case: case[0])
    for letter, (role, _, reason) in zip(letters, expected, strict=True):
        assert letter["topic"] == pipeline.topic(role)
        assert reason in letter["reason"]
    assert (letters[1]["offset"], letters[1]["value"]) == (1, '{"id": 1, "x": ')


def test_renamed_topics_nested_fields_inline_labels_and_keys_as_ids(pipeline):
    names = {f"{role}_topic": pipeline.topic(f"my-{role}") for role in ("events", "predictions")}
    pipeline.create(**names)
    orders = [
        {"order": {"no": f"o{n}", "cart": {"total": n % 10}}, "outcome": {"paid": n % 10 > 4}}
        for n in range(1_000)
    ]
    keyed = pipeline.message("my-events", {"order": {"cart": {"total": 9}}}, key=b"by-key")
    pipeline.send([*(pipeline.message("my-events", order) for order in orders), keyed])
    pipeline.drain(id_field="order.no", target="outcome.paid", **names)
    answers = pipeline.read("my-predictions")
    assert [answer["id"] for answer in answers] == [*(f"o{n}" for n in range(1_000)), "by-key"]
    assert answers[0]["prediction"] is None  # its own label came only after it
    assert answers[-1]["prediction"] is True
    assert set(answers[-1]["probabilities"]) == {"true", "false"}
    assert pipeline.loop().status().labels == 1_000


def test_labels_that_are_early_repeated_missing_or_orphaned_and_repeated_ids(pipeline):
    pipeline.create()
    event, label = (lambda n: {"id": n, "x": n}), (lambda n, y: {"id": n, "y": y})
    before_restart = [("labels", label(0, "a")), ("labels", label(99, "a")), ("events", event(1))]
    after_restart = [
        ("events", event(0)),
        ("labels", label("1", "b")),
        ("labels", label(1, "c")),
        ("events", event(2)),
        ("events", event(1)),
    ]
    for part in (before_restart, after_restart):
        pipeline.send([pipeline.message(*pair) for pair in part])
        pipeline.drain()
    answers, loop = pipeline.read("predictions"), pipeline.loop()
    assert [answer["id"] for answer in answers] == [1, 0, 2, 1]
    assert answers[3] == answers[0]
    assert loop.classes == ["a", "b"]
    status = loop.status()
    assert (status.labels, status.pending_rows, status.early_labels) == (2, 1, 1)
    assert (status.repeated_rows, status.repeated_labels) == (1, 1)


@pytest.mark.parametrize("first", ["events", "labels"])
def test_a_backlog_on_both_topics_overflows_nothing(pipeline, first):
    pipeline.create(partitions=2)
    messages = pipeline.traffic(8_000)
    pipeline.send(sorted(messages, key=lambda message: message.topic != pipeline.topic(first)))
    pipeline.drain(max_pending=500, max_early_labels=500)
    assert_exactly_once(pipeline, 8_000)


def test_an_idle_label_topic_holds_nothing_up_and_what_expires_is_counted(pipeline):
    pipeline.create()
    messages = pipeline.traffic(3_072)
    for role in ("events", "labels"):
        pipeline.send([message for message in messages if message.topic == pipeline.topic(role)])
        pipeline.drain(max_pending=1_000, max_early_labels=100)
        assert len(pipeline.read("predictions")) == 3_072
    status = pipeline.loop().status()
    assert (status.labels, status.expired_rows) == (1_000, 2_072)
    assert status.unmatched_labels + status.repeated_labels == 2_072


def test_aborted_input_is_skipped_and_a_last_marker_leaves_no_lag(pipeline):
    pipeline.create()
    sender = traffic.producer(pipeline.bootstrap, transactional_id=pipeline.topic("upstream"))
    sender.init_transactions(60)
    for number, finish in enumerate(["abort", "commit", "abort"]):
        sender.begin_transaction()
        pipeline.send([pipeline.message("events", {"id": number, "x": 1})], sender)
        getattr(sender, f"{finish}_transaction")(60)
    sender.begin_transaction()  # left open: it must not hold up the other topic
    pipeline.send([pipeline.message("labels", {"id": 1, "y": 1})], sender)
    pipeline.drain()
    sender.abort_transaction(60)
    assert [answer["id"] for answer in pipeline.read("predictions")] == [1]
    assert pipeline.loop().status().labels == 0
    group = [ConsumerGroupTopicPartitions(pipeline.name)]
    found = pipeline.admin.list_consumer_group_offsets(group)[pipeline.name].result()
    committed = {partition.topic: partition.offset for partition in found.topic_partitions}
    assert committed[pipeline.topic("events")] == 6  # three messages and three markers


def test_compressed_topics_are_read(pipeline):
    pipeline.create()
    messages = pipeline.traffic(400)
    for part, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        sender = traffic.producer(pipeline.bootstrap, compression_type=codec, linger_ms=200)
        pipeline.send(messages[200 * part : 200 * (part + 1)], sender)
    pipeline.drain()
    assert_exactly_once(pipeline, 400)


def test_starting_from_latest_skips_the_past_only_the_first_time(pipeline):
    pipeline.create()
    for name in ("past", "while stopped"):
        pipeline.send([pipeline.message("events", {"id": name, "x": 1})])
        pipeline.drain(start_from="latest")
    assert [answer["id"] for answer in pipeline.read("predictions")] == ["while stopped"]


def test_a_warm_start_serves_the_saved_model_and_then_needs_no_file(pipeline):
    *rows, (first, _), (second, _) = traffic.stream(1_002, 2_000)
    loop = Stealthy(**STEADY, target="y")
    loop.predict([event for event, _ in rows])
    loop.label(range(1_000), [label for _, label in rows])
    loop.save(pipeline.folder / "warm")
    pipeline.create()
    for event, options in [(first, {"warm_start": str(pipeline.folder / "warm")}), (second, {})]:
        pipeline.send([pipeline.message("events", event)])
        pipeline.drain(**options)
    served = [answer["probabilities"]["1"] for answer in pipeline.read("predictions")]
    assert served == [answer.probabilities[1] for answer in loop.predict([first, second])]
