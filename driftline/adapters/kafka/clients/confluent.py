"""The client interface on confluent-kafka."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
    admin,
)

from driftline.adapters.kafka.clients.base import (
    CALL_SECONDS,
    FETCH_WAIT_MS,
    NOT_A_MEMBER,
    Client,
    Config,
    Edge,
    Message,
    NewTopic,
    OffsetLost,
    Offsets,
    Outage,
    Partition,
    Records,
    Refused,
)
from driftline.core.errors import DriftlineError, SettingError

log = logging.getLogger("kafka.librdkafka")
log.addHandler(logging.NullHandler())

_REFUSALS = ("AUTHORIZATION", "AUTHENTICATION", "TOO_LARGE", "POLICY_VIOLATION", "NOT_IMPLEMENTED")
_INVALID = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.TOPIC_EXCEPTION,
}
_CONSUMER = {
    "enable.auto.offset.store": False,
    "check.crcs": True,
    "fetch.wait.max.ms": FETCH_WAIT_MS,
    "fetch.queue.backoff.ms": 10,
}


class ConfluentAdmin:
    def __init__(self, client: "Confluent") -> None:
        self._translated = client.translated
        causes: dict[int, str] = {}
        settings = {"error_cb": lambda error: causes.update({error.code(): error.str()})}
        self._admin = client.build(admin.AdminClient, settings)
        try:
            self._admin.describe_cluster(request_timeout=client.connect_seconds).result()
        except KafkaException as error:
            self._admin.poll(0)
            causes.pop(KafkaError._ALL_BROKERS_DOWN, None)
            cause = next(iter(causes.values()), error.args[0].str())
            raise Outage(client.unreachable(cause)) from None

    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        asked = TopicCollection(list(topics))
        futures = self._admin.describe_topics(asked, request_timeout=CALL_SECONDS)
        found = {t: self._result(f, KafkaError.UNKNOWN_TOPIC_OR_PART) for t, f in futures.items()}
        return {topic: len(answer.partitions) for topic, answer in found.items() if answer}

    def create(self, topic: NewTopic) -> None:
        new = admin.NewTopic(
            topic.name, topic.partitions, topic.replication_factor, config=topic.config
        )
        futures = self._admin.create_topics([new], request_timeout=CALL_SECONDS)
        self._result(futures[topic.name], KafkaError.TOPIC_ALREADY_EXISTS)

    def config(self, topic: str) -> dict[str, str]:
        resource = admin.ConfigResource(admin.ResourceType.TOPIC, topic)
        futures = self._admin.describe_configs([resource], request_timeout=CALL_SECONDS)
        return {name: entry.value for name, entry in self._result(futures[resource]).items()}

    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets:
        spec = admin.OffsetSpec.earliest() if edge == "start" else admin.OffsetSpec.latest()
        stable = edge == "stable"
        futures = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=(
                IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
            ),
            request_timeout=CALL_SECONDS,
        )
        return {Partition(p.topic, p.partition): self._result(f).offset for p, f in futures.items()}

    def committed(self, group: str) -> Offsets:
        asked = [ConsumerGroupTopicPartitions(group)]
        futures = self._admin.list_consumer_group_offsets(asked, request_timeout=CALL_SECONDS)
        found = self._result(futures[group]).topic_partitions
        return {Partition(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def delete_before(self, partition: Partition, offset: int) -> None:
        asked = [TopicPartition(*partition, offset)]
        for future in self._admin.delete_records(asked, request_timeout=CALL_SECONDS).values():
            self._result(future)

    def close(self) -> None:
        del self._admin

    def _result(self, future: Any, harmless: int | None = None) -> Any:
        error = future.exception()
        self._admin.poll(0)  # or its log lines would pile up
        with self._translated():
            return None if error and error.args[0].code() == harmless else future.result()


class ConfluentReader:
    def __init__(self, client: "Confluent", offsets: Offsets, settings: Config) -> None:
        self._client, self._starts = client, dict(offsets)
        self._partitions: dict[tuple[str, int], Partition] = {p: p for p in offsets}
        # librdkafka demands a group's name, but this consumer never joins or commits.
        unused = {"group.id": client.name, "auto.offset.reset": "error"}
        self._consumer = client.build(Consumer, _CONSUMER | unused | settings)
        self._consumer.assign([TopicPartition(*p, offset) for p, offset in offsets.items()])

    def poll(self, limit: int, seconds: float) -> list[Message]:
        with self._client.translated():
            # consume() would wait for the whole batch.
            fetched = self._consumer.consume(limit, 0) or self._consumer.consume(1, seconds)
        for error in filter(None, (message.error() for message in fetched)):
            raise self._client.failure(error)
        known = self._partitions
        return [
            Message(
                known[m.topic(), m.partition()], m.offset(), m.timestamp()[1], m.key(), m.value()
            )
            for m in fetched
        ]

    def position(self, partition: Partition) -> int:
        (found,) = self._consumer.position([TopicPartition(*partition)])
        return max(found.offset, self._starts[partition])

    def set_paused(self, partition: Partition, paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change([TopicPartition(*partition)])

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


class ConfluentWriter:
    def __init__(self, client: "Confluent", settings: Config) -> None:
        self._client = client
        self._errors = errors = list[KafkaError]()
        own = {
            "partitioner": "murmur2_random",
            "linger.ms": 20,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
        self._producer = client.build(Producer, settings | own)
        if "transactional.id" in settings:
            with client.translated():
                self._producer.init_transactions(CALL_SECONDS)

    def send(
        self, topic: str, records: Records, partition: int | None = None, timestamp: int = 0
    ) -> None:
        produce, number = self._producer.produce, -1 if partition is None else partition
        with self._client.translated():
            for key, value in records:
                try:
                    produce(topic, value, key, number, timestamp=timestamp)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, number, timestamp=timestamp)

    def flush(self) -> None:
        with self._client.translated():
            unsent = self._producer.flush(CALL_SECONDS)
        if self._errors:
            raise self._client.failure(self._errors[0])
        if unsent:
            raise self._client.silence()

    def begin(self) -> None:
        with self._client.translated():
            self._producer.begin_transaction()

    def send_offsets(self, offsets: Offsets, membership: Any) -> None:
        positions = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        with self._client.translated():
            self._producer.send_offsets_to_transaction(positions, membership, CALL_SECONDS)

    def commit(self) -> None:
        with self._client.translated():
            self._producer.commit_transaction(CALL_SECONDS)

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
        del self._producer


class ConfluentMember:
    def __init__(self, client: "Confluent", topic: str, settings: Config) -> None:
        self._client = client
        assignor = {"partition.assignment.strategy": "cooperative-sticky"}
        self._consumer = client.build(Consumer, _CONSUMER | assignor | settings)
        self._consumer.subscribe([topic])
        self._lock, self._closed = threading.Lock(), False

    def poll(self, seconds: float) -> set[int]:
        time.sleep(seconds)  # not inside the consumer, which admits one thread at a time
        with self._client.translated():
            message = self._consumer.poll(0)
            owned = self._consumer.assignment()
            self._consumer.pause(owned)
        if message is not None and message.error():
            raise self._client.failure(message.error())
        return {partition.partition for partition in owned}

    def has_joined(self) -> bool:
        return bool(self._consumer.memberid())

    def membership(self) -> Any:
        with self._lock:
            if self._closed or not self.has_joined():
                raise Outage(NOT_A_MEMBER)
            return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        with suppress(KafkaException):
            self._consumer.close()


class Confluent(Client):
    error_type = KafkaException
    admin_type, member_type = ConfluentAdmin, ConfluentMember
    reader_type, writer_type = ConfluentReader, ConfluentWriter

    def build(self, kind: Any, settings: Config) -> Any:
        try:
            return kind(self.common | settings | self.passed, logger=log)
        except KafkaException as error:
            raise SettingError(f"--client-settings: {self.redacted(error.args[0].str())}") from None

    def failure(self, error: KafkaException | KafkaError) -> DriftlineError:
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = self.redacted(f"Kafka: {cause.str()} ({cause.name()})")
        if cause.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            return OffsetLost(text)
        refused = cause.code() in _INVALID or any(word in cause.name() for word in _REFUSALS)
        return Refused(text) if refused else Outage(text)
