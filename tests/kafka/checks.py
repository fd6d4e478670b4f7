"""What must hold of a pipeline's topics, whatever has befallen its workers."""

import json

import msgspec

from driftline import Stealthy
from tests.kafka.pipeline import STEADY


def assert_exactly_once(pipeline, size, shards=1):
    """One prediction for each event, each label learned once, and state that matches output."""
    predictions = pipeline.read("predictions")
    assert sorted(prediction["id"] for prediction in predictions) == list(range(size))
    assert pipeline.read("dead-letters") == []
    loops = [pipeline.loop(shard) for shard in range(shards)]
    statuses = [loop.status() for loop in loops]
    assert sum(status.predictions for status in statuses) == size
    assert sum(status.labels for status in statuses) == size
    assert {(status.repeated_rows, status.repeated_labels) for status in statuses} == {(0, 0)}
    published = pipeline.read("drift")
    for shard, loop in enumerate(loops):
        remembered = json.loads(msgspec.json.encode(loop.events))
        assert [event | {"shard": shard} for event in remembered] == [
            event for event in published if event["shard"] == shard
        ]
    if shards == 1:  # a repeated id gets the answer that the restored state has on record
        again = loops[0].predict([{}] * size, [prediction["id"] for prediction in predictions])
        assert json.loads(msgspec.json.encode(list(again))) == predictions


def assert_as_if_uninterrupted(pipeline, messages):
    """The answers are those of one loop that was given the messages one at a time."""
    loop, expected = Stealthy(**STEADY), []
    for message in messages:
        fields = json.loads(message.value)
        if message.topic == pipeline.topic("events"):
            expected.append(loop.predict_one(fields))
        else:
            loop.label_one(fields["id"], fields["y"])
    served = sorted(pipeline.read("predictions"), key=lambda prediction: prediction["id"])
    assert served == json.loads(msgspec.json.encode(expected))
