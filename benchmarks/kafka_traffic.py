"""The producer and the consumer around a pipeline, for its benchmarks and tests.

They use confluent-kafka directly, and share no code with the worker that they check.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

FEATURES = [f"x{column}" for column in range(10)]
TARGET = "y"


class Sent(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    timestamp: int = 0  # now


def stream(size: int, drift_every: int, seed: int = 0) -> Iterator[tuple[dict[str, Any], int]]:
    """Events with ids from 0, and their labels. The rule changes abruptly every so many rows."""
    rng = np.random.default_rng(seed)
    for start in range(0, size, drift_every):
        x = rng.normal(size=(min(drift_every, size - start), len(FEATURES))).round(4)
        sign = (-1) ** (start // drift_every)
        score = sign * x[:, 0] + 0.4 * x[:, rng.integers(1, 10)] + rng.normal(0, 0.3, len(x))
        for place, (values, label) in enumerate(zip(x.tolist(), score > 0, strict=True)):
            yield {"id": start + place, **dict(zip(FEATURES, values, strict=True))}, int(label)


def interleaved(
    name: str, rows: Iterable[tuple[dict[str, Any], Any]], delay: int
) -> Iterator[Sent]:
    """Each event, then the label of the event `delay` before it; at last the labels left."""
    late: dict[int, Sent] = {}
    for number, (event, label) in enumerate(rows):
        key = str(event["id"]).encode()
        answer = json.dumps({"id": event["id"], TARGET: label}).encode()
        late[number] = Sent(f"{name}.labels", key, answer)
        yield Sent(f"{name}.events", key, json.dumps(event).encode())
        if number >= delay:
            yield late.pop(number - delay)
    yield from late.values()


def producer(bootstrap: str, **settings: Any) -> Producer:
    defaults = {"partitioner": "murmur2_random", "enable.idempotence": True, "log_level": 0}
    given = {name.replace("_", "."): value for name, value in settings.items()}
    return Producer({"bootstrap.servers": bootstrap, **defaults, **given})


def produce(sender: Producer, messages: Iterable[Sent]) -> None:
    failures: list[KafkaError] = []

    def report(error: KafkaError | None, _: object) -> None:
        if error:
            failures.append(error)

    for count, (topic, key, value, timestamp) in enumerate(messages, 1):
        sender.produce(topic, value, key, timestamp=timestamp, on_delivery=report)
        if count % 50_000 == 0:
            sender.flush(120)
    if sender.flush(120) or failures:
        raise RuntimeError(f"could not produce: {failures[:1]}")


def consumer(bootstrap: str, topic: str, **settings: Any) -> Consumer:
    """A read_committed consumer at the start of each of the topic's partitions."""
    defaults = {"group.id": "checker", "enable.auto.commit": False, "log_level": 0}
    given = {name.replace("_", "."): value for name, value in settings.items()}
    quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    reader = Consumer({"bootstrap.servers": bootstrap, **defaults, **quick, **given})
    numbers = reader.list_topics(topic, timeout=60).topics[topic].partitions
    reader.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers])
    return reader


def read_to_end(bootstrap: str, topic: str, **settings: Any) -> Iterator[Any]:
    """The committed messages, up to any transaction that is still open."""
    reader = consumer(bootstrap, topic, enable_partition_eof=True, **settings)
    try:
        unfinished = set(reader.list_topics(topic, timeout=60).topics[topic].partitions)
        while unfinished:
            for message in reader.consume(10_000, 0.02):
                if not message.error():
                    yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
    finally:
        reader.close()
