"""A worker resumes from the state topic that a killed worker of release 0.1.0 left."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.fixtures import release_0_1 as release
from tests.fixtures.release_0_1 import NEXT_ROWS, STORED_ROWS, assert_holds, plain
from tests.kafka.pipeline import PATIENCE, Pipeline


def lay_out(pipeline, case):
    """Fills the topics, and sets the group's offsets, as they were at the kill."""
    pipeline.create()
    topics = json.loads((case / "topics.json").read_text())
    for role, records in topics.items():
        pipeline.send(pipeline.message(role, v.encode(), k.encode()) for k, v in records)
    keys = json.loads((case / "state-keys.json").read_text())
    pipeline.send(
        pipeline.message("state", (case / "state" / str(number)).read_bytes(), key.encode())
        for number, key in enumerate(keys)
    )
    inputs = ("events", "labels", "commands")
    offsets = [TopicPartition(pipeline.topic(role), 0, len(topics[role])) for role in inputs]
    group = {"bootstrap.servers": pipeline.bootstrap, "group.id": pipeline.name, "log_level": 0}
    with closing(Consumer(group)) as consumer:
        consumer.commit(offsets=offsets, asynchronous=False)


def run_to_end(pipeline, old):
    worker = pipeline.spawn(**old["options"], stop_at_end=True)
    assert worker.wait(PATIENCE) == 0, worker.output


@pytest.mark.parametrize(
    ("name", "client"), [("auto-binary", "kafka-python"), ("linear-number", "confluent-kafka")]
)
def test_a_worker_resumes_with_no_prediction_lost_or_repeated(bootstrap, tmp_path, name, client):
    case = release.unpack("kafka", tmp_path) / name
    old = release.report(case)
    with closing(Pipeline(bootstrap, client, tmp_path)) as pipeline:
        pipeline.name = pipeline.address["name"] = old["name"]  # the state names its input topics
        lay_out(pipeline, case)
        predicted, published = pipeline.read("predictions"), pipeline.read("drift")
        release.assert_whole(pipeline.loop(), old)

        pipeline.send(release.kafka_traffic(pipeline, release.next_batches(old)))
        run_to_end(pipeline, old)
        stealthy, predictions = pipeline.loop(), pipeline.read("predictions")
        assert predictions[:STORED_ROWS] == predicted
        assert_holds(predictions[STORED_ROWS:-NEXT_ROWS], old["answers"], "answers")
        answers, rows = predictions[-NEXT_ROWS:], release.stream()["rows"][STORED_ROWS:]
        assert [answer["id"] for answer in answers] == [row["id"] for row in rows]
        release.assert_carried_on(plain(stealthy.status()), answers, old)
        release.assert_events_kept(stealthy, old)
        new_events = plain(stealthy.events)[len(old["events"]) :]
        assert_holds(pipeline.read("drift")[len(published) :], new_events, "published events")

        # The second start is from what the present worker wrote.
        oldest = stealthy.versions()[0].version
        pipeline.send(
            [
                pipeline.message("commands", {"action": "pin", "version": oldest}),
                pipeline.message("events", rows[-1] | {"id": "last"}),
                *release.kafka_labels(pipeline, release.stray_labels(old["target"])),
            ]
        )
        run_to_end(pipeline, old)
        (last,) = pipeline.read("predictions")[len(predictions) :]
        assert (last["id"], last["model_version"]) == ("last", oldest)
        assert pipeline.loop().status().early_labels == release.MAX_EARLY_LABELS

        orders = [{"action": "unpin"}, {"action": "retrain"}]
        pipeline.send(pipeline.message("commands", order) for order in orders)
        run_to_end(pipeline, old)
        newest = pipeline.loop().versions()[-1]
        assert (newest.version, newest.serving) == (old["versions"][-1]["version"] + 1, True)
        assert pipeline.read("dead-letters") == []
