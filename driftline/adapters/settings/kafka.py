"""The settings of the Kafka commands."""

import re
from typing import Literal, NamedTuple

from driftline.core.errors import SettingError
from driftline.core.settings import Configured, Count, NonNegativeInt, Positive, option
from driftline.core.spans import parse_seconds

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>\d{1,5}))?")


class Topics(NamedTuple):
    events: str
    labels: str
    predictions: str
    drift: str
    dead_letters: str
    state: str
    commands: str


class Connection(Configured):
    """What it takes to find a pipeline."""

    bootstrap: str | None = option(None, "The Kafka brokers, as HOST:PORT,HOST:PORT.")
    name: str = option("driftline", "The pipeline's name: its consumer group and topic prefix.")
    client: Literal["kafka-python", "confluent-kafka"] = option("kafka-python", "The Kafka client.")
    client_settings: dict[str, str | int | float | bool] = option(
        {}, "A setting of the Kafka client (TLS, SASL), as NAME=VALUE.", secret=True
    )
    connect_timeout: str = option("10s", "How long a command tries to reach the brokers at first.")
    state_topic: str | None = option(None, "The topic of the journal, if not NAME.state.")
    commands_topic: str | None = option(None, "The topic of model commands, if not NAME.commands.")
    shard: NonNegativeInt = option(0, "The shard whose model is meant.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_seconds(self.connect_timeout, "--connect-timeout")
        for address in self.bootstrap.split(",") if self.bootstrap else ():
            match = _ADDRESS.fullmatch(address.strip())
            if not match or int(match["port"] or 0) > 65_535:
                # The text is not repeated: it may be a URL that holds a password.
                raise SettingError("--bootstrap takes HOST:PORT, or several with commas between")
        roles: dict[str, str] = {}
        for role, topic in self.topics._asdict().items():
            if not _TOPIC.fullmatch(topic):
                raise SettingError(
                    f"{topic!r} is not a topic name: use up to 249 letters, digits, '.', '_' or '-'"
                )
            if roles.setdefault(topic, role) != role:
                raise SettingError(f"{topic} cannot be both the {roles[topic]} and {role} topic")

    def default_topic(self, role: str) -> str:
        return f"{self.name}.{role.replace('_', '-')}"

    @property
    def topics(self) -> Topics:
        roles = Topics._fields
        return Topics(*(getattr(self, f"{r}_topic", None) or self.default_topic(r) for r in roles))


class TopicSettings(Connection):
    events_topic: str | None = option(None, "The topic of events, if not NAME.events.")
    labels_topic: str | None = option(None, "The topic of labels, if not NAME.labels.")
    predictions_topic: str | None = option(
        None, "The topic of predictions, if not NAME.predictions."
    )
    drift_topic: str | None = option(None, "The topic of drifts and fits, if not NAME.drift.")
    dead_letters_topic: str | None = option(
        None, "The topic of rejected messages, if not NAME.dead-letters."
    )
    shards: Count | None = option(
        None, "How many separate models share the input partitions (1 for a new pipeline)."
    )
    partitions: Count | None = option(
        None, "Partitions of new event, label and prediction topics (one per shard if not given)."
    )
    replication_factor: Count | None = option(
        None, "Copies of each new topic (the brokers' default if not given)."
    )


class WorkerSettings(TopicSettings):
    start_from: Literal["earliest", "latest"] = option(
        "earliest", "Where a new pipeline begins to read."
    )
    session_timeout: str = option("15s", "How soon a dead worker's shards move to another.")
    fit_wait: str = option(
        "5s", "How long a worker that is gaining on a backlog waits for each fit."
    )
    accept_loss: bool = option(
        False, "Go on although unread input or the state is gone, or keys have moved."
    )
    stop_at_end: bool = option(False, "Exit when the topics have been read to their ends.")

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_seconds(self.fit_wait, "--fit-wait")
        if not 1 <= self.session_seconds <= 3_600:
            raise SettingError("--session-timeout must be between 1s and 1h")

    @property
    def session_seconds(self) -> float:
        return parse_seconds(self.session_timeout, "--session-timeout")


class KafkaSettings(WorkerSettings):
    rate: Positive | None = option(None, "Replay this many rows a second, instead of all at once.")
    id_prefix: str = option("", "Put this before each replayed row's id.")
