"""A shard's input partitions, merged into one stream in the order in which they were produced."""

import time
from collections import Counter
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from driftline.adapters.kafka.clients.base import Admin, Client, Message, Offsets
from driftline.adapters.settings.kafka import Topics

BUFFER_BYTES = 64 << 20  # for all partitions together; a partition past its share is paused
MESSAGE_OVERHEAD = 200
POLL_MESSAGES = 4_000
STALL_SECONDS = 10.0  # for a partition that has messages and does not send them


class Capacity(NamedTuple):
    """Whether the engine can take that many more without dropping one that waits."""

    size: int
    for_events: bool
    for_labels: bool


class Slice(NamedTuple):
    """Messages in order: label j comes once `after[j]` of the events have."""

    commands: list[Message]
    events: list[Message]
    labels: list[Message]
    after: list[int]


class FetchBuffer:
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


class MergedReader:
    def __init__(self, client: Client, admin: Admin, topics: Topics, offsets: Offsets) -> None:
        self._admin, self._topics = admin, topics
        self._buffers = {partition: FetchBuffer(offset) for partition, offset in offsets.items()}
        self._max_bytes = BUFFER_BYTES // len(offsets)
        self._reader = client.reader(offsets)

    @property
    def offsets(self) -> Offsets:
        return {partition: buffer.offset for partition, buffer in self._buffers.items()}

    @property
    def lag(self) -> Counter[str]:
        """Offsets still to be processed, by topic, as of the last `refresh_ends`."""
        lag: Counter[str] = Counter()
        for partition, buffer in self._buffers.items():
            lag[partition.topic] += max(buffer.end - buffer.offset, 0)
        return lag

    def wait(self, seconds: float) -> bool:
        """Returns whether any message is at hand, as soon as one is."""
        if not any(buffer.messages for buffer in self._buffers.values()):
            self._poll(seconds)
        return any(buffer.messages for buffer in self._buffers.values())

    def refresh_ends(self) -> None:
        """Ask where the partitions end, which tells an idle one from one that is yet to send."""
        for partition, end in self._admin.offsets(self._buffers, "stable").items():
            self._buffers[partition].end = end

    def take(self, capacity: Capacity) -> Slice:
        """The next commands, or else the next events and labels."""
        commands, events, labels = self._buffers_to_take(capacity)
        buffers = commands + events + labels
        self._fetch_for(buffers)
        order = _merged(buffers, capacity.size)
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

    def _buffers_to_take(self, capacity: Capacity) -> tuple[list[FetchBuffer], ...]:
        """Commands go first. A topic that would overflow the engine lets the other one catch up."""
        topics = self._topics
        commands, events, labels = (
            [
                buffer
                for partition, buffer in self._buffers.items()
                if partition.topic == topic and (buffer.messages or buffer.is_behind)
            ]
            for topic in (topics.commands, topics.events, topics.labels)
        )
        if commands:
            return commands, [], []
        if events and labels and capacity.for_events != capacity.for_labels:
            return ([], events, []) if capacity.for_events else ([], [], labels)
        return [], events, labels

    def _fetch_for(self, buffers: list[FetchBuffer]) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while awaited := [buffer for buffer in buffers if buffer.is_behind and not buffer.messages]:
            if time.monotonic() > deadline:
                for buffer in awaited:
                    buffer.is_stalled = True
            self._poll(0.02)

    def _poll(self, seconds: float) -> None:
        self._pause_full_buffers()
        fetched = self._reader.poll(POLL_MESSAGES, seconds)
        for partition, messages in groupby(fetched, attrgetter("partition")):
            self._buffers[partition].extend(list(messages))
        for partition, buffer in self._buffers.items():
            if buffer.fetched < buffer.end:  # only a transaction's marker may be left
                buffer.fetched = max(buffer.fetched, self._reader.position(partition))

    def _pause_full_buffers(self) -> None:
        for partition, buffer in self._buffers.items():
            is_full = buffer.bytes > (self._max_bytes // 2 if buffer.is_paused else self._max_bytes)
            if is_full != buffer.is_paused:
                buffer.is_paused = is_full
                self._reader.set_paused(partition, is_full)


def _merged(buffers: list[FetchBuffer], size: int) -> np.ndarray:
    """Which buffer each of the next messages comes from. Ties go in the buffers' order."""
    # A partition's own order stands, so a timestamp counts as no less than those before it.
    heads = [np.maximum.accumulate(buffer.timestamps[:size]) for buffer in buffers]
    if not heads:
        return np.zeros(0, np.int64)
    sources = np.repeat(np.arange(len(buffers)), [len(head) for head in heads])
    order = sources[np.argsort(np.concatenate(heads), kind="stable")][:size]
    for number, buffer in enumerate(buffers):
        if buffer.is_behind and 0 < len(buffer.messages) < size:
            # What it has yet to send may come before anything that follows its last message.
            places = np.flatnonzero(order == number)
            if len(places) == len(buffer.messages):
                order = order[: places[-1] + 1]
    return order


def _gathered(buffers: list[FetchBuffer], order: np.ndarray) -> list[Message]:
    counts = np.bincount(order, minlength=len(buffers)).tolist()
    parts = [buffer.take(count) for buffer, count in zip(buffers, counts, strict=True)]
    if len(parts) == 1:
        return parts[0]
    sources = list(map(iter, parts))
    return [next(sources[number]) for number in order.tolist()]
