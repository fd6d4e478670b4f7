"""A shard's input partitions, merged into one stream in the order in which they were produced."""

import heapq
import time
from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby, islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from driftline.adapters.kafka.clients.base import (
    Admin,
    Client,
    Message,
    Offsets,
)
from driftline.adapters.settings.kafka import Topics

BUFFER_BYTES = 64 << 20  # for all partitions together; a partition past its share is paused
MESSAGE_OVERHEAD = 200
POLL_MESSAGES = 4_000
PATIENCE_SECONDS = 10.0  # for a partition that has messages and does not send them

_BEHIND = -1  # in place of an offset: more of this partition is on its way


class Room(NamedTuple):
    """Whether the loop can take that many more without dropping one that waits."""

    size: int
    for_events: bool
    for_labels: bool


class Lane:
    """One partition's fetched messages."""

    def __init__(self, offset: int) -> None:
        self.messages: list[Message] = []
        self.bytes = 0
        self.fetched = self.end = offset
        self.is_paused = self.is_stalled = False

    @property
    def offset(self) -> int:
        """The next to be processed."""
        return self.messages[0].offset if self.messages else self.fetched

    @property
    def is_behind(self) -> bool:
        return self.fetched < self.end and not self.is_stalled

    def extend(self, messages: list[Message]) -> None:
        self.messages += messages
        self.bytes += _weight(messages)
        self.fetched, self.is_stalled = messages[-1].offset + 1, False

    def drop(self, count: int) -> None:
        self.bytes -= _weight(self.messages[:count])
        del self.messages[:count]

    def stream(self) -> Iterable[Message]:
        """The messages, then a mark that no other lane may pass if more are to come."""
        if not self.is_behind:
            return self.messages
        last = self.messages[-1]
        return chain(self.messages, [Message(last.partition, _BEHIND, last.timestamp, None, None)])


class Intake:
    """`offsets` is in the order that settles equal timestamps: an event before a label."""

    def __init__(self, client: Client, admin: Admin, topics: Topics, offsets: Offsets) -> None:
        self._admin, self._topics = admin, topics
        self._lanes = {partition: Lane(offset) for partition, offset in offsets.items()}
        self._share = BUFFER_BYTES // len(offsets)
        self._reader = client.reader(offsets)

    @property
    def offsets(self) -> Offsets:
        return {partition: lane.offset for partition, lane in self._lanes.items()}

    @property
    def lag(self) -> Counter[str]:
        """Offsets still to be processed, by topic, as of the last `look_ahead`."""
        lag: Counter[str] = Counter()
        for partition, lane in self._lanes.items():
            lag[partition.topic] += max(lane.end - lane.offset, 0)
        return lag

    def wait(self, seconds: float) -> bool:
        """Returns whether any message is at hand, as soon as one is."""
        if not any(lane.messages for lane in self._lanes.values()):
            self._poll(seconds)
        return any(lane.messages for lane in self._lanes.values())

    def look_ahead(self) -> None:
        """Ask where the partitions end, which tells an idle one from one that is yet to send."""
        for partition, end in self._admin.offsets(self._lanes, "stable").items():
            self._lanes[partition].end = end

    def take(self, room: Room) -> list[Message]:
        """The next commands, or else the next events and labels."""
        lanes = self._lanes_to_take(room)
        self._fetch_for(lanes)
        streams = [lane.stream() for lane in lanes if lane.messages]
        merged = islice(heapq.merge(*streams, key=attrgetter("timestamp")), room.size)
        taken = list(takewhile(lambda message: message.offset != _BEHIND, merged))
        for partition, count in Counter(map(attrgetter("partition"), taken)).items():
            self._lanes[partition].drop(count)
        self._regulate()
        return taken

    def close(self) -> None:
        self._reader.close()

    def _lanes_to_take(self, room: Room) -> list[Lane]:
        """Commands go first. A topic that would overflow the loop lets the other one catch up."""
        topics = self._topics
        commands, events, labels = (
            [
                lane
                for partition, lane in self._lanes.items()
                if partition.topic == topic and (lane.messages or lane.is_behind)
            ]
            for topic in (topics.commands, topics.events, topics.labels)
        )
        if commands:
            return commands
        if events and labels and room.for_events != room.for_labels:
            return events if room.for_events else labels
        return events + labels

    def _fetch_for(self, lanes: list[Lane]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while awaited := [lane for lane in lanes if lane.is_behind and not lane.messages]:
            if time.monotonic() > deadline:
                for lane in awaited:
                    lane.is_stalled = True
            self._poll(0.02)

    def _poll(self, seconds: float) -> None:
        fetched = self._reader.poll(POLL_MESSAGES, seconds)
        for partition, messages in groupby(fetched, attrgetter("partition")):
            self._lanes[partition].extend(list(messages))
        for partition, lane in self._lanes.items():
            if lane.fetched < lane.end:  # only a transaction's marker may be left
                lane.fetched = max(lane.fetched, self._reader.position(partition))
        self._regulate()

    def _regulate(self) -> None:
        for partition, lane in self._lanes.items():
            is_full = lane.bytes > (self._share // 2 if lane.is_paused else self._share)
            if is_full != lane.is_paused:
                lane.is_paused = is_full
                self._reader.set_paused(partition, is_full)


def _weight(messages: list[Message]) -> int:
    values = filter(None, map(attrgetter("value"), messages))
    return sum(map(len, values)) + MESSAGE_OVERHEAD * len(messages)
