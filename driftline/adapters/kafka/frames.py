"""The format of the state topic: journal entries and snapshots, cut into checksummed chunks.

A chunk's key is a JSON header and its value is a piece of the body. A large snapshot is spread
over several transactions, so its chunks may have later entries between them.
"""

import io
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from driftline.adapters.kafka.clients.base import Message, Offsets, Partition
from driftline.core.errors import StateError

FORMAT = 1
CHUNK_BYTES = 512 << 10

Kind = Literal["entry", "snapshot"]


class Position(Struct):
    """How far a shard has read, and the layout in which it read."""

    offsets: list[tuple[str, int, int]]
    shards: int
    partitions: int  # of the events topic

    @property
    def by_partition(self) -> Offsets:
        return {Partition(topic, number): offset for topic, number, offset in self.offsets}


class Header(Struct, omit_defaults=True):
    format: int
    kind: Kind
    sequence: int  # an entry's number; a snapshot has that of the last entry in it
    part: int
    checksum: int  # of the body up to the end of this chunk
    position: Position | None = None  # marks the last part


class Frame(NamedTuple):
    kind: Kind
    sequence: int
    position: Position
    body: bytes


class _Version(Struct):
    format: int


def cut(frame: Frame) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of a frame's messages."""
    starts, checksum = range(0, len(frame.body), CHUNK_BYTES), 0
    for part, start in enumerate(starts):
        chunk = frame.body[start : start + CHUNK_BYTES]
        checksum = zlib.crc32(chunk, checksum)
        position = frame.position if start == starts[-1] else None
        header = Header(FORMAT, frame.kind, frame.sequence, part, checksum, position)
        yield msgspec.json.encode(header), chunk


class Assembler:
    """Turns a state partition's messages into its first whole snapshot and the entries since."""

    def __init__(self) -> None:
        self.sequence: int | None = None  # of the last frame given out
        self._partial: dict[Kind, tuple[Header, io.BytesIO]] = {}
        self._held: list[Frame] = []  # entries that came amid the first snapshot

    def add(self, message: Message) -> list[Frame]:
        try:
            return self._add(_header(message.key or b""), message.value or b"")
        except StateError as error:
            raise StateError(f"{message.partition}, offset {message.offset}: {error}") from None

    def _add(self, header: Header, chunk: bytes) -> list[Frame]:
        if self.sequence is not None:
            # Later snapshots hold nothing that the entries do not.
            frame = self._join(header, chunk) if header.kind == "entry" else None
            return [self._in_sequence(frame)] if frame else []
        if header.kind == "snapshot" and header.part == 0:
            self._partial.clear()
            self._held.clear()
        elif "snapshot" not in self._partial:
            return []  # left over from before the snapshot
        frame = self._join(header, chunk)
        if frame and frame.kind == "snapshot":
            self.sequence = frame.sequence
            held, self._held = self._held, []
            return [frame, *map(self._in_sequence, held)]
        self._held += [frame] if frame else []
        return []

    def check_complete(self) -> None:
        """At the end of the partition: an entry is always committed whole."""
        if "entry" in self._partial:
            raise StateError("the last journal entry lacks a chunk")

    def _join(self, header: Header, chunk: bytes) -> Frame | None:
        before, body = self._partial.pop(header.kind, None) or (None, io.BytesIO())
        expected = (before.sequence, before.part + 1) if before else (header.sequence, 0)
        if (header.sequence, header.part) != expected:
            raise StateError(f"a chunk of the {header.kind} is missing")
        if zlib.crc32(chunk, before.checksum if before else 0) != header.checksum:
            raise StateError(f"a chunk of the {header.kind} fails its checksum")
        body.write(chunk)
        if header.position is None:
            self._partial[header.kind] = header, body
            return None
        return Frame(header.kind, header.sequence, header.position, body.getvalue())

    def _in_sequence(self, entry: Frame) -> Frame:
        if entry.sequence - 1 != self.sequence:
            raise StateError(f"journal entry {entry.sequence} follows entry {self.sequence}")
        self.sequence = entry.sequence
        return entry


def _header(key: bytes) -> Header:
    try:
        found = msgspec.json.decode(key, type=_Version).format
        if found != FORMAT:
            raise StateError(f"the state has format {found}, and this driftline reads {FORMAT}")
        return msgspec.json.decode(key, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise StateError("this message was not written by a driftline worker") from None
