"""The client interface on kafka-python."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.structs import OffsetAndMetadata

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
from driftline.adapters.settings.kafka import Connection
from driftline.core.errors import DriftlineError, SettingError, unknown

# It warns whenever another thread has held the interpreter for a tenth of a second.
logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)

_REFUSALS = (
    errors.AuthorizationError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidPartitionsError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.UnsupportedCodecError,
)
_DEFAULTS = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG
_CONSUMER = {"fetch.max.wait.ms": FETCH_WAIT_MS}


class KafkaPythonAdmin:
    def __init__(self, client: "KafkaPython") -> None:
        self._call, self._admin = client.call, client.build(KafkaAdminClient, {})

    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        described = self._call(self._admin.describe_topics, list(topics))
        for topic in described:
            if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
                raise Refused(f"Kafka denies access to the topic {topic['name']}")
        return {t["name"]: len(t["partitions"]) for t in described if t["partitions"]}

    def create(self, topic: NewTopic) -> None:
        layout = {
            "num_partitions": topic.partitions,
            "replication_factor": topic.replication_factor,
            "configs": topic.config,
        }
        answer = self._call(self._admin.create_topics, {topic.name: layout}, raise_errors=False)
        (outcome,) = answer["topics"]
        if outcome["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
            raise Refused(f"Kafka cannot create {topic.name}: {outcome['error_message']}")

    def config(self, topic: str) -> dict[str, str]:
        asked = [ConfigResource("topic", topic)]
        answer = self._call(self._admin.describe_configs, asked, config_filter="all")
        return {name: entry["value"] for name, entry in answer["topic"][topic].items()}

    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets:
        spec = OffsetSpec.EARLIEST if edge == "start" else OffsetSpec.LATEST
        isolation = "read_committed" if edge == "stable" else "read_uncommitted"
        asked = {TopicPartition(*partition): spec for partition in partitions}
        found = self._call(self._admin.list_partition_offsets, asked, isolation)
        return {Partition(*partition): answer.offset for partition, answer in found.items()}

    def committed(self, group: str) -> Offsets:
        found = self._call(self._admin.list_group_offsets, group)[group]
        return {Partition(*p): answer.offset for p, answer in found.items() if answer.offset >= 0}

    def delete_before(self, partition: Partition, offset: int) -> None:
        self._call(self._admin.delete_records, {TopicPartition(*partition): offset})

    def close(self) -> None:
        with suppress(Outage):
            self._call(self._admin.close)


class KafkaPythonReader:
    def __init__(self, client: "KafkaPython", offsets: Offsets, settings: Config) -> None:
        self._client = client
        settings = settings | {"auto.offset.reset": "none"}
        self._consumer = client.build(KafkaConsumer, _CONSUMER | settings)
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def poll(self, limit: int, seconds: float) -> list[Message]:
        with self._client.translated():
            fetched = self._consumer.poll(seconds * 1000, limit)
        messages = []
        for origin, records in fetched.items():
            partition = Partition(*origin)
            messages += [Message(partition, r.offset, r.timestamp, r.key, r.value) for r in records]
        return messages

    def position(self, partition: Partition) -> int:
        with self._client.translated():
            return self._consumer.position(TopicPartition(*partition), timeout_ms=0) or 0

    def set_paused(self, partition: Partition, paused: bool) -> None:
        change = self._consumer.pause if paused else self._consumer.resume
        change(TopicPartition(*partition))

    def close(self) -> None:
        with suppress(Outage):
            self._client.call(self._consumer.close, timeout_ms=1000)


class KafkaPythonWriter:
    def __init__(self, client: "KafkaPython", settings: Config) -> None:
        self._client = client
        self._sent: list[Any] = []
        own = {
            "batch.size": 256 << 10,
            "linger.ms": 200,  # a flush ends it; until then the sender's thread leaves ours alone
            "max.block.ms": CALL_SECONDS * 1000,
        }
        self._producer = client.build(KafkaProducer, settings | own)
        if "transactional.id" in settings:
            try:
                client.call(self._producer.init_transactions)
            except Exception:
                self.close()
                raise

    def send(
        self, topic: str, records: Records, partition: int | None = None, timestamp: int = 0
    ) -> None:
        send, when = self._producer.send, timestamp or None
        with self._client.translated():
            if partition is None and len(self._producer.partitions_for(topic)) == 1:
                partition = 0  # spares hashing each key in Python
            self._sent += [send(topic, value, key, None, partition, when) for key, value in records]

    def flush(self) -> None:
        self._client.call(self._producer.flush)
        sent, self._sent = self._sent, []
        with self._client.translated():
            for future in sent:
                if not future.succeeded():
                    future.get(CALL_SECONDS)

    def begin(self) -> None:
        with self._client.translated():
            self._producer.begin_transaction()

    def send_offsets(self, offsets: Offsets, membership: Any) -> None:
        positions = {TopicPartition(*p): OffsetAndMetadata(at, "", -1) for p, at in offsets.items()}
        self._client.call(self._producer.send_offsets_to_transaction, positions, membership)

    def commit(self) -> None:
        self.flush()
        self._client.call(self._producer.commit_transaction)

    def close(self) -> None:
        # close() gives up, with its sender still running, if a message cannot be flushed.
        self._producer._sender.force_close()
        with suppress(errors.KafkaError):
            self._producer.close(timeout=1)


class KafkaPythonMember:
    def __init__(self, client: "KafkaPython", topic: str, settings: Config) -> None:
        self._client = client
        assignor = {"partition.assignment.strategy": (CooperativeStickyAssignor,)}
        self._consumer = client.build(KafkaConsumer, _CONSUMER | assignor | settings)
        self._consumer.subscribe([topic])
        # Or the first assignment may be made before the topic is known, and be empty.
        client.call(self._consumer.partitions_for_topic, topic)
        self._polling: Future[Any] | None = None
        self._began = 0.0

    def poll(self, seconds: float) -> set[int]:
        # If the consumer's poll() times out in mid-join, it can drop the result and never send a
        # heartbeat again. So the group's half of it is left to run for as long as it takes.
        if self._polling is None:
            self._polling = _in_background(self._consumer._coordinator.poll)
            self._began = time.monotonic()
        time.sleep(seconds)
        if self._polling.done():
            polled, self._polling = self._polling, None
            with self._client.translated():
                polled.result()
        elif time.monotonic() - self._began > CALL_SECONDS:
            raise self._client.silence()
        return {partition.partition for partition in self._consumer.assignment()}

    def has_joined(self) -> bool:
        return bool(self._consumer.group_metadata().member_id)

    def membership(self) -> Any:
        membership = self._consumer.group_metadata()
        if not membership.member_id:
            raise Outage(NOT_A_MEMBER)
        return membership

    def close(self) -> None:
        with suppress(Outage):
            self._client.call(self._consumer.close, timeout_ms=3000)


class KafkaPython(Client):
    error_type = errors.KafkaError
    admin_type, member_type = KafkaPythonAdmin, KafkaPythonMember
    reader_type, writer_type = KafkaPythonReader, KafkaPythonWriter

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._typed = {name: _typed(name, value) for name, value in self.passed.items()}

    def build(self, kind: Any, settings: Config) -> Any:
        common = self.common | {
            "bootstrap.timeout.ms": self.connect_seconds * 1000,
            "metrics.enabled": False,
            "reconnect.backoff.max.ms": 5_000,
        }
        config = {k.replace(".", "_"): v for k, v in (common | settings | self._typed).items()}
        with _connection_failures() as causes:
            try:
                return kind(**{k: v for k, v in config.items() if k in kind.DEFAULT_CONFIG})
            except (errors.KafkaConfigurationError, ValueError, OSError, AssertionError) as error:
                raise SettingError(f"--client-settings: {self.redacted(error)}") from None
            except errors.KafkaError as error:
                raise Outage(self.unreachable(causes[0] if causes else error)) from None

    def failure(self, error: Exception) -> DriftlineError:
        text = self.redacted(f"Kafka: {error}")
        if isinstance(error, errors.OffsetOutOfRangeError):
            return OffsetLost(text)
        return Refused(text) if isinstance(error, _REFUSALS) else Outage(text)

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Many of the client's own waits have no limit."""
        result = _in_background(partial(function, *arguments, **options))
        if wait([result], CALL_SECONDS).not_done:
            raise self.silence()
        with self.translated():
            return result.result()


def _in_background(function: Callable[[], Any]) -> Future[Any]:
    """Runs in a thread that can be left behind, which those of an executor cannot."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="kafka-call", daemon=True).start()
    return result


def _typed(name: str, value: Any) -> Any:
    """A passed setting as the type of the client's default, since flags can only give text."""
    key = name.replace(".", "_")
    if key not in _DEFAULTS:
        raise unknown("kafka-python setting", key, sorted(_DEFAULTS))
    kind = type(_DEFAULTS[key])
    try:
        return msgspec.convert(value, kind, strict=False) if kind in (bool, int, float) else value
    except msgspec.ValidationError as error:
        raise SettingError(f"--client-settings: {key}: {error}") from None


@contextmanager
def _connection_failures() -> Iterator[list[Exception]]:
    """Why connections fail. The client logs the causes, and raises only a timeout."""
    causes: list[Exception] = []

    def collect(record: logging.LogRecord) -> bool:
        causes.extend(part for part in record.args or () if isinstance(part, Exception))
        return True

    logger = logging.getLogger("kafka.net.manager")
    logger.addFilter(collect)
    try:
        yield causes
    finally:
        logger.removeFilter(collect)
