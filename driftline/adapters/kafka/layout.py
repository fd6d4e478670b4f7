"""A pipeline's topics: making them, and refusing a layout that would lose labels or state."""

import time
from typing import NamedTuple

from driftline.adapters.kafka.clients.base import CALL_SECONDS, Admin, NewTopic, Outage, Partition
from driftline.adapters.settings.kafka import Topics, TopicSettings
from driftline.core.errors import SettingError
from driftline.core.limits import MAX_MESSAGE_BYTES

# Workers trim the journal themselves; any other clean-up would destroy it.
_STATE_CONFIG = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_STATE_TUNING = {"segment.bytes": str(64 << 20), "max.message.bytes": str(2 * MAX_MESSAGE_BYTES)}


class TopicLayout(NamedTuple):
    topics: Topics
    counts: dict[str, int]  # partitions by topic

    @property
    def shards(self) -> int:
        return self.counts[self.topics.state]

    def inputs(self, shard: int) -> list[Partition]:
        """The partitions that a shard reads."""
        topics = self.topics
        return [
            Partition(topic, number)
            for topic in (topics.commands, topics.events, topics.labels)
            for number in range(shard, self.counts[topic], self.shards)
        ]


def ensure_topics(
    admin: Admin, settings: TopicSettings, create_renamed_inputs: bool = False
) -> tuple[TopicLayout, list[str]]:
    """Create the missing topics, once the whole is known to be sound. Also returns their names."""
    topics = settings.topics
    found = admin.partition_counts(topics)
    for role in () if create_renamed_inputs else ("events", "labels"):
        topic = getattr(topics, role)
        if topic not in found and topic != settings.default_topic(role):
            raise SettingError(f"there is no topic {topic}; `driftline topics` can create it")
    planned = TopicLayout(topics, _wanted_counts(settings, found) | found)
    if settings.shards not in (None, planned.shards):
        raise SettingError(
            f"{settings.name} has {planned.shards} shard(s), not {settings.shards}; "
            "a pipeline keeps its number of shards, so choose another --name"
        )
    _check_counts(planned)
    if topics.state in found:
        _check_retention(admin, topics.state)
    missing = [topic for topic in topics if topic not in found]
    for topic in missing:
        config = _STATE_CONFIG | _STATE_TUNING if topic == topics.state else {}
        copies = settings.replication_factor or -1
        admin.create(NewTopic(topic, planned.counts[topic], copies, config))
    deadline = time.monotonic() + CALL_SECONDS
    while len(admin.partition_counts(topics)) < len(topics) and time.monotonic() < deadline:
        time.sleep(0.1)  # the brokers learn of a new topic a moment after it is made
    return read_layout(admin, topics), missing


def read_layout(admin: Admin, topics: Topics) -> TopicLayout:
    layout = TopicLayout(topics, admin.partition_counts(topics))
    for topic in topics:
        if topic not in layout.counts:
            raise Outage(f"the brokers do not know the topic {topic}")
    _check_counts(layout)
    return layout


def _wanted_counts(settings: TopicSettings, found: dict[str, int]) -> dict[str, int]:
    topics = settings.topics
    shards = found.get(topics.state) or settings.shards or 1
    inputs = found.get(topics.events) or found.get(topics.labels) or settings.partitions or shards
    return {
        **dict.fromkeys((topics.events, topics.labels), inputs),
        **dict.fromkeys((topics.state, topics.commands), shards),
        **dict.fromkeys((topics.drift, topics.dead_letters), 1),
        topics.predictions: settings.partitions or shards,
    }


def _check_counts(layout: TopicLayout) -> None:
    topics, shards = layout.topics, layout.shards
    events, labels = layout.counts[topics.events], layout.counts[topics.labels]
    if shards > 1 and events != labels:
        raise SettingError(
            f"{topics.events} has {events} partition(s) and {topics.labels} has {labels}, so with "
            f"{shards} shards labels would miss their events; make them equal, or use one shard"
        )
    for topic in (topics.events, topics.commands):
        if layout.counts[topic] < shards:
            raise SettingError(
                f"{topic} has {layout.counts[topic]} partition(s), too few for {shards} shards"
            )


def _check_retention(admin: Admin, topic: str) -> None:
    config = admin.config(topic)
    for name, needed in _STATE_CONFIG.items():
        if config.get(name, needed) != needed:
            raise SettingError(
                f"{topic} has {name}={config[name]}, which would destroy the journal; "
                f"set it to {needed}"
            )
