"""The journal: every call that changed the loop, so that replaying them rebuilds it."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from driftline.adapters.codecs.messages import Batch, ColumnBatch
from driftline.core.errors import DataError, StateError
from driftline.pipeline.output import Predictions
from driftline.pipeline.stealthy import Stealthy
from driftline.pipeline.training.fit import FitResult
from driftline.state.archive import refusing_damage

Action = Literal["rollback", "pin", "unpin", "retrain"]

_MSGPACK, _JSON, _FIT = b"M", b"J", b"F"


class Command(Struct, tag="command", forbid_unknown_fields=True):
    """An operator's order. A rollback or a pin without a version picks the obvious one."""

    action: Action
    version: int | None = None


class Adjust(Struct, tag="adjust"):
    """New values for options that a running loop can change."""

    options: dict[str, Any]


class Install(Struct):
    """A finished fit, at the place in the stream where it took over."""

    packed: bytes

    @classmethod
    def of(cls, result: FitResult) -> "Install":
        # A new model is mostly empty room, which compresses to nothing.
        return cls(zlib.compress(result.to_bytes(), level=1))

    def result(self) -> FitResult:
        with refusing_damage():
            return FitResult.from_bytes(zlib.decompress(self.packed))


Entry = Batch | ColumnBatch | Command | Adjust | Install

_encode = msgspec.msgpack.Encoder().encode
_DECODERS: dict[bytes, Callable[[bytes], Entry]] = {
    _MSGPACK: msgspec.msgpack.Decoder(Batch | ColumnBatch | Command | Adjust).decode,
    _JSON: msgspec.json.Decoder(Batch | ColumnBatch | Command | Adjust).decode,
    _FIT: Install,
}


class Store(Protocol):
    """Where the journal is kept."""

    def read(self) -> tuple[bytes | None, Iterable[bytes]]:
        """The last snapshot, if there is one, and the entries after it."""

    def append(self, entry: bytes) -> None: ...

    def snapshot(self, state: bytes) -> None:
        """Keep this state in place of everything before it."""


def pack(entry: Entry) -> bytes:
    if isinstance(entry, Install):
        return _FIT + entry.packed
    try:
        return _MSGPACK + _encode(entry)
    except OverflowError:  # an integer beyond 64 bits, which only JSON holds
        return _JSON + msgspec.json.encode(entry)


def unpack(data: bytes) -> Entry:
    try:
        return _DECODERS[data[:1]](data[1:])
    except (KeyError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise StateError(f"the journal is damaged, or of a later release: {error}") from None


def process(loop: Stealthy, batch: Batch | ColumnBatch, skip_bad: bool) -> Predictions:
    return loop.process(batch.rows, batch.ids, batch.label_ids, batch.labels, batch.after, skip_bad)


def apply(loop: Stealthy, entry: Entry) -> None:
    """Make an entry's call. It never fits: a fit's result is an entry of its own."""
    match entry:
        case Batch() | ColumnBatch():
            process(loop, entry, skip_bad=True)
        case Adjust(options):
            loop.adjust(**options)
        case Install():
            loop.install(entry.result())
        case Command("rollback", version):
            loop.rollback(version)
        case Command("pin", version):
            loop.pin(version)
        case Command("unpin"):
            loop.unpin()
        case Command("retrain"):
            loop.request_fit()


def replay(loop: Stealthy, data: bytes) -> None:
    try:
        apply(loop, unpack(data))
    except DataError as error:
        raise StateError(f"the journal does not fit its snapshot: {error}") from None
