"""A shard's journal, kept in its partition of the state topic."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from driftline.adapters.kafka.clients.base import (
    CALL_SECONDS,
    Admin,
    Client,
    Outage,
    Partition,
    Refused,
    Writer,
)
from driftline.adapters.kafka.frames import Assembler, Frame, Position, cut
from driftline.core.errors import StateError

log = logging.getLogger(__name__)

# Of a snapshot, in one transaction: few enough not to hold up the predictions in it.
SNAPSHOT_CHUNKS = 8


class Stopped(Exception):
    """The work was called off."""


class StateReader:
    """Follows a state partition from its start."""

    def __init__(self, client: Client, admin: Admin, partition: Partition) -> None:
        self._partition = partition
        self._assembler = Assembler()
        self._was_written = False

        self._reader = client.reader(admin.offsets([partition], "start"))

    def poll(self, seconds: float) -> list[Frame]:
        messages = self._reader.poll(16, seconds)
        self._was_written |= bool(messages)
        return [frame for message in messages for frame in self._assembler.add(message)]

    def up_to(self, end: int, stop: threading.Event) -> Iterator[Frame]:
        """The frames before this offset. Raises StateError unless they make a whole state."""
        position, moved = -1, time.monotonic()
        while (reached := self._reader.position(self._partition)) < end:
            if stop.is_set():
                raise Stopped
            if reached > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() - moved > CALL_SECONDS:
                raise Outage(f"{self._partition} has sent nothing for {CALL_SECONDS:g} s")
            frames = self.poll(0.1)
            while frames:
                yield frames.pop(0)  # so that nothing here keeps a large snapshot alive
        if self._assembler.sequence is None and self._was_written:
            raise StateError(
                f"{self._partition} has lost the snapshot that its journal starts from"
            )

    def check_complete(self) -> None:
        self._assembler.check_complete()

    def close(self) -> None:
        self._reader.close()


class TopicStore:
    """The learner's store. What it is given reaches the topic in the next transaction."""

    def __init__(
        self, client: Client, admin: Admin, partition: Partition, stop: threading.Event
    ) -> None:
        self._client, self._admin, self._partition, self._stop = client, admin, partition, stop
        self.position = Position([], 0, 0)  # of what is appended next
        self.is_new = True
        self.unsnapshotted = 0  # entries
        self._sequence = 0
        self._due: list[Iterator[tuple[bytes, bytes]]] = []
        self._snapshot: Iterator[tuple[bytes, bytes]] | None = None
        self._trim_at: int | None = None

    def read(self) -> tuple[bytes | None, Iterator[bytes]]:
        """Call it after fencing the last owner, so that the end of the partition is final."""
        bodies = map(self._restored, self._frames())
        return next(bodies, None), bodies

    def append(self, entry: bytes) -> None:
        self._sequence += 1
        self.unsnapshotted += 1
        self._due.append(cut(Frame("entry", self._sequence, self.position, entry)))

    def snapshot(self, state: bytes) -> None:
        chunks = cut(Frame("snapshot", self._sequence, self.position, state))
        self.unsnapshotted = 0
        if self.is_new:  # nothing could be restored without it, so it goes in one piece
            self._due.append(chunks)
            self.is_new = False
        else:
            # A reader starts at the first chunk, so no later entry may come before that one.
            self._due.append(islice(chunks, 1))
            self._snapshot = chunks
            self._trim_at = self._admin.offsets([self._partition], "end")[self._partition]

    @property
    def is_snapshotting(self) -> bool:
        return self._snapshot is not None

    @property
    def has_unwritten(self) -> bool:
        return bool(self._due) or self.is_snapshotting

    def write(self, writer: Writer) -> None:
        """Add the new entries, and the next part of a snapshot, to the open transaction."""
        topic, number = self._partition
        for chunks in self._due:
            writer.send(topic, chunks, number)
        self._due.clear()
        if self._snapshot is not None:
            part = list(islice(self._snapshot, SNAPSHOT_CHUNKS))
            writer.send(topic, part, number)
            if len(part) < SNAPSHOT_CHUNKS:
                self._snapshot = None

    def trim(self) -> None:
        """After a commit: delete what a snapshot, now whole, has replaced."""
        if self._trim_at is None or self.is_snapshotting:
            return
        offset, self._trim_at = self._trim_at, None
        try:
            self._admin.delete_before(self._partition, offset)
        except (Outage, Refused) as error:
            log.warning("could not trim the journal, so a restore will take longer: %s", error)

    def _frames(self) -> Iterator[Frame]:
        end = self._admin.offsets([self._partition], "end")[self._partition]
        with closing(StateReader(self._client, self._admin, self._partition)) as reader:
            yield from reader.up_to(end, self._stop)
            reader.check_complete()

    def _restored(self, frame: Frame) -> bytes:
        self.position, self._sequence, self.is_new = frame.position, frame.sequence, False
        self.unsnapshotted += frame.kind == "entry"
        return frame.body
