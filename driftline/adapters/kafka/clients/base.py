"""What driftline needs of a Kafka client. No call blocks for long, and none raises a client's
own exception: a failure is `Outage`, `OffsetLost` or `Refused`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from driftline.adapters.settings.kafka import Connection
from driftline.core.errors import DriftlineError, SettingError
from driftline.core.spans import parse_seconds

CALL_SECONDS = 30.0  # the longest wait for an answer from the brokers
POLL_INTERVAL_SECONDS = 300.0  # a worker that stops polling for this long loses its shards
FETCH_WAIT_MS = 50
NOT_A_MEMBER = "the worker has lost its place in the group"

# Exactly-once rests on these, or they have options of their own.
_RESERVED = {
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.idempotence",
    "group.id",
    "isolation.level",
    "partitioner",
    "request.required.acks",
    "session.timeout.ms",
    "transactional.id",
}
_CONSUMER = {"enable.auto.commit": False, "isolation.level": "read_committed"}
_SECRET_NAMES = ("password", "secret", "key", "token", "jaas", "config", "passphrase", "proxy")


class Outage(DriftlineError):
    """A failure that may pass: a lost broker, a timeout, a transaction that was aborted."""


class OffsetLost(DriftlineError):
    """A partition no longer holds the offset that was to be read next."""


class Refused(DriftlineError):
    """The brokers refuse, and will do so again: access is denied or a request is invalid."""


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic} partition {self.number}"


class Message(Struct, gc=False):
    partition: Partition
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None


class NewTopic(NamedTuple):
    name: str
    partitions: int
    replication_factor: int  # -1 for the brokers' default
    config: dict[str, str]


Config = dict[str, Any]  # a library's settings, under their dotted names
Offsets = dict[Partition, int]
Records = Iterable[tuple[bytes, bytes]]  # keys and values
# "stable" is the end as a read_committed consumer sees it: before any open transaction.
Edge = Literal["start", "stable", "end"]


class Admin(Protocol):
    def partition_counts(self, topics: Collection[str]) -> dict[str, int]:
        """Topics that do not exist are left out."""

    def create(self, topic: NewTopic) -> None:
        """It is no error if the topic exists."""

    def config(self, topic: str) -> dict[str, str]: ...

    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets: ...

    def committed(self, group: str) -> Offsets: ...

    def delete_before(self, partition: Partition, offset: int) -> None: ...

    def close(self) -> None: ...


class Reader(Protocol):
    """Reads committed messages from fixed partitions, outside any group."""

    def poll(self, limit: int, seconds: float) -> list[Message]:
        """Returns as soon as there are any."""

    def position(self, partition: Partition) -> int:
        """The next offset to read. It moves past transaction markers and aborted messages."""

    def set_paused(self, partition: Partition, paused: bool) -> None: ...

    def close(self) -> None: ...


class Writer(Protocol):
    def send(
        self, topic: str, records: Records, partition: int | None = None, timestamp: int = 0
    ) -> None:
        """Without a partition the key picks it, as in Java's client. Timestamp 0 is now."""

    def flush(self) -> None:
        """Wait until the brokers hold everything sent."""

    def begin(self) -> None: ...

    def send_offsets(self, offsets: Offsets, membership: Any) -> None: ...

    def commit(self) -> None: ...

    def close(self) -> None: ...


class GroupMember(Protocol):
    """A member of a consumer group that is handed partitions and reads none of them."""

    def poll(self, seconds: float) -> set[int]:
        """Keep up with the group, and return the partitions owned now."""

    def has_joined(self) -> bool: ...

    def membership(self) -> Any:
        """Proof of membership for `Writer.send_offsets`. Any thread may ask.

        Without a place in the group it raises, since the brokers do not check an empty proof.
        """

    def close(self) -> None: ...


class Client(ABC):
    """Holds the settings that both libraries share. A subclass names its library's parts."""

    error_type: type[Exception]
    admin_type: Callable[..., Admin]
    reader_type: Callable[..., Reader]
    writer_type: Callable[..., Writer]
    member_type: Callable[..., GroupMember]

    def __init__(self, connection: Connection) -> None:
        self.bootstrap = str(connection.bootstrap).replace(" ", "")
        self.name = connection.name
        self.connect_seconds = parse_seconds(connection.connect_timeout, "--connect-timeout")
        self.passed = {k.replace("_", "."): v for k, v in connection.client_settings.items()}
        for name in self.passed.keys() & _RESERVED:
            raise SettingError(f"--client-settings: driftline sets {name} itself")
        self.common = {"bootstrap.servers": self.bootstrap, "allow.auto.create.topics": False}

    @abstractmethod
    def failure(self, error: Any) -> DriftlineError:
        """Our error for one of the library's."""

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except self.error_type as error:
            raise self.failure(error) from None

    def admin(self) -> Admin:
        """Connected, or else an error after `connect_seconds`."""
        return self.admin_type(self)

    def reader(self, offsets: Mapping[Partition, int]) -> Reader:
        # At the clients' default of 1 MB, a snapshot would come one chunk to a request.
        fetch = {"max.partition.fetch.bytes": max((8 << 20) // len(offsets), 1 << 20)}
        return self.reader_type(self, offsets, _CONSUMER | fetch)

    def writer(self, transactional_id: str | None = None) -> Writer:
        """With an id, it fences the id's last writer and settles its open transaction."""
        transactional = {"transactional.id": transactional_id} if transactional_id else {}
        settings = {"enable.idempotence": True, "retry.backoff.ms": 20, **transactional}
        return self.writer_type(self, settings)

    def member(self, group: str, topic: str, session_seconds: float) -> GroupMember:
        settings = {
            "group.id": group,
            "session.timeout.ms": round(session_seconds * 1000),
            # A rebalance is noticed at the next heartbeat, so this also bounds a handover.
            "heartbeat.interval.ms": round(min(session_seconds / 5, 1) * 1000),
            "max.poll.interval.ms": round(max(POLL_INTERVAL_SECONDS, session_seconds) * 1000),
            "auto.offset.reset": "latest",
        }
        return self.member_type(self, topic, _CONSUMER | settings)

    def unreachable(self, cause: object) -> str:
        return self.redacted(f"cannot reach Kafka at {self.bootstrap}: {cause}")

    def silence(self) -> Outage:
        return Outage(self.unreachable(f"no answer in {CALL_SECONDS:g} s"))

    def redacted(self, text: object) -> str:
        """A client's message without the secrets that it was given."""
        text = str(text)
        for name, value in self.passed.items():
            if value and any(word in name for word in _SECRET_NAMES):
                text = text.replace(str(value), "[hidden]")
        return text
