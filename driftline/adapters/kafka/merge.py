"""A shard's input partitions, merged into one stream in the order in which they were produced."""

import time
from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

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


class Room(NamedTuple):
    """Whether the loop can take that many more without dropping one that waits."""

    size: int
    for_events: bool
    for_labels: bool


class Slice(NamedTuple):
    """Messages in order: label j comes once `after[j]` of the events have."""

    commands: list[Message]
    events: list[Message]
    labels: list[Message]
    after: list[int]


class Lane:
    """One partition's fetched messages."""

    def __init__(self, offset: int) -> None:
        self.messages: list[Message] = []
        self.timestamps = self._sizes = np.zeros(0, np.int64)
        self.fetched = self.end = offset
        self.is_paused = self.is_stalled = False

    @property
    def offset(self) -> int:
        """The next to be processed."""
        return self.messages[0].offset if self.messages else self.fetched

    @property
    def is_behind(self) -> bool:
        return self.fetched < self.end and not self.is_stalled

    @property
    def bytes(self) -> int:
        return int(self._sizes.sum()) + MESSAGE_OVERHEAD * len(self.messages)

    def extend(self, messages: list[Message]) -> None:
        self.messages += messages
        self.timestamps = np.append(self.timestamps, [message.timestamp for message in messages])
        self._sizes = np.append(self._sizes, [len(message.value or b"") for message in messages])
        self.fetched, self.is_stalled = messages[-1].offset + 1, False

    def take(self, count: int) -> list[Message]:
        taken = self.messages[:count]
        del self.messages[:count]
        self.timestamps, self._sizes = self.timestamps[count:], self._sizes[count:]
        return taken


class Intake:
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

    def take(self, room: Room) -> Slice:
        """The next commands, or else the next events and labels."""
        commands, events, labels = self._lanes_to_take(room)
        lanes = commands + events + labels
        self._fetch_for(lanes)
        order = _merged(lanes, room.size)
        if commands:
            return Slice(_gathered(commands, order), [], [], [])
        is_label = order >= len(events)
        return Slice(
            [],
            _gathered(events, order[~is_label]),
            _gathered(labels, order[is_label] - len(events)),
            np.cumsum(~is_label)[is_label].tolist(),
        )

    def close(self) -> None:
        self._reader.close()

    def _lanes_to_take(self, room: Room) -> tuple[list[Lane], list[Lane], list[Lane]]:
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
            return commands, [], []
        if events and labels and room.for_events != room.for_labels:
            return ([], events, []) if room.for_events else ([], [], labels)
        return [], events, labels

    def _fetch_for(self, lanes: list[Lane]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while awaited := [lane for lane in lanes if lane.is_behind and not lane.messages]:
            if time.monotonic() > deadline:
                for lane in awaited:
                    lane.is_stalled = True
            self._poll(0.02)

    def _poll(self, seconds: float) -> None:
        self._regulate()
        fetched = self._reader.poll(POLL_MESSAGES, seconds)
        for partition, messages in groupby(fetched, attrgetter("partition")):
            self._lanes[partition].extend(list(messages))
        for partition, lane in self._lanes.items():
            if lane.fetched < lane.end:  # only a transaction's marker may be left
                lane.fetched = max(lane.fetched, self._reader.position(partition))

    def _regulate(self) -> None:
        for partition, lane in self._lanes.items():
            is_full = lane.bytes > (self._share // 2 if lane.is_paused else self._share)
            if is_full != lane.is_paused:
                lane.is_paused = is_full
                self._reader.set_paused(partition, is_full)


def _merged(lanes: list[Lane], size: int) -> np.ndarray:
    """Which lane each of the next messages comes from. Equal timestamps go in the lanes' order."""
    # A partition's own order stands, so a timestamp counts as no less than those before it.
    heads = [np.maximum.accumulate(lane.timestamps[:size]) for lane in lanes]
    if not heads:
        return np.zeros(0, np.int64)
    sources = np.repeat(np.arange(len(lanes)), [len(head) for head in heads])
    order = sources[np.argsort(np.concatenate(heads), kind="stable")][:size]
    for number, lane in enumerate(lanes):
        if lane.is_behind and 0 < len(lane.messages) < size:
            # What it has yet to send may come before anything that follows its last message.
            places = np.flatnonzero(order == number)
            if len(places) == len(lane.messages):
                order = order[: places[-1] + 1]
    return order


def _gathered(lanes: list[Lane], order: np.ndarray) -> list[Message]:
    counts = np.bincount(order, minlength=len(lanes)).tolist()
    parts = [lane.take(count) for lane, count in zip(lanes, counts, strict=True)]
    if len(parts) == 1:
        return parts[0]
    sources = list(map(iter, parts))
    return [next(sources[number]) for number in order.tolist()]
