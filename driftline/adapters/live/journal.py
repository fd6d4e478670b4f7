"""The journal: every call that changed the pipeline, with the answers and events that came of it.

A replay makes each call again, but what was served and reported then stands. So nothing is lost
when the code that replays is not the code that wrote.
"""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, Literal, Protocol

import msgspec
import numpy as np
from msgspec import Struct

from driftline.adapters.codecs.messages import Batch, ColumnBatch
from driftline.core.errors import DataError, SettingError, StateError
from driftline.inputs.calls import SKIP
from driftline.pipeline.events import Event
from driftline.pipeline.output import Answers, Predictions
from driftline.pipeline.stealthy import Stealthy
from driftline.pipeline.training.fit import FitResult
from driftline.state.archive import refusing_damage

Action = Literal["rollback", "pin", "unpin", "retrain"]

# An entry is a call, after a letter that says how it is encoded. From format 2 on, its outcome
# comes first: `_OUTCOME`, four bytes for its length, and MessagePack.
_MSGPACK, _JSON, _FIT, _OUTCOME = b"M", b"J", b"F", b"2"


class Command(Struct, tag="command", forbid_unknown_fields=True):
    """An operator's order. A rollback or a pin without a version picks the obvious one."""

    action: Action
    version: int | None = None


class Adjust(Struct, tag="adjust"):
    """New values for options."""

    options: dict[str, Any]


class Observe(Struct, tag="observe"):
    """The detectors were shown the rows so far, and reported something."""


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


Entry = Batch | ColumnBatch | Command | Adjust | Observe | Install


class Outcome(Struct, array_like=True):
    events: list[Event]
    rejected_rows: list[int] = []
    answers: list[bytes] = []  # the arrays of `Answers`, little-endian


_encode = msgspec.msgpack.Encoder().encode
_decode_outcome = msgspec.msgpack.Decoder(Outcome).decode
_DECODERS: dict[bytes, Callable[[bytes], Entry]] = {
    _MSGPACK: msgspec.msgpack.Decoder(Batch | ColumnBatch | Command | Adjust | Observe).decode,
    _JSON: msgspec.json.Decoder(Batch | ColumnBatch | Command | Adjust | Observe).decode,
    _FIT: Install,
}


class Store(Protocol):
    """Where the journal is kept."""

    def read(self) -> tuple[bytes | None, Iterable[bytes]]:
        """The last snapshot, if there is one, and the entries after it."""

    def append(self, entry: bytes) -> None: ...

    def snapshot(self, state: bytes) -> None:
        """Keep this state in place of everything before it."""


def pack(entry: Entry, events: list[Event], predictions: Predictions | None = None) -> bytes:
    outcome = Outcome(events)
    if predictions is not None:
        outcome.rejected_rows = [e.index for e in predictions.rejected if not e.is_label]
        outcome.answers = [field.tobytes() for field in predictions.served] if predictions else []
    try:
        call = (_FIT, entry.packed) if isinstance(entry, Install) else (_MSGPACK, _encode(entry))
    except OverflowError:  # an integer beyond 64 bits, which only JSON holds
        call = _JSON, msgspec.json.encode(entry)
    head = _encode(outcome)
    return b"".join((_OUTCOME, len(head).to_bytes(4), head, *call))


def unpack(data: bytes) -> tuple[Entry, Outcome | None]:
    try:
        start, outcome = 0, None
        if data[:1] == _OUTCOME:
            start = 5 + int.from_bytes(data[1:5])
            outcome = _decode_outcome(data[5:start])
        return _DECODERS[data[start : start + 1]](data[start + 1 :]), outcome
    except (KeyError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise StateError(f"the journal is damaged, or of a later release: {error}") from None


def process(
    stealthy: Stealthy, batch: Batch | ColumnBatch, skip_bad: bool, outcome: Outcome | None = None
) -> Predictions:
    with stealthy.guard:
        engine, labels = stealthy.engine, (batch.label_ids, batch.labels, batch.after)
        call = engine.converter.read(batch.rows, batch.ids, *labels, skip_bad)
        if outcome is None:
            return engine.process(call)
        call = call.without(set(outcome.rejected_rows))
        return engine.process(call, recorded=_recorded(outcome, call.keys))


def obey(stealthy: Stealthy, order: Command | Adjust) -> None:
    match order:
        case Adjust(options):
            stealthy.adjust(**options)
        case Command("rollback", version):
            stealthy.rollback(version)
        case Command("pin", version):
            stealthy.pin(version)
        case Command("unpin"):
            stealthy.unpin()
        case Command("retrain"):
            stealthy.request_fit()


def reopened(snapshot: bytes, entries: Iterable[bytes] = ()) -> Stealthy:
    stealthy = Stealthy.from_bytes(snapshot, background_fits=True)
    stealthy.engine.log.collect()
    for entry in entries:
        replay(stealthy, entry)
    return stealthy


def replay(stealthy: Stealthy, data: bytes) -> None:
    """Fits are not run again: their results are entries of their own."""
    entry, outcome = unpack(data)
    stealthy.engine.reviews = outcome is not None
    try:
        with stealthy.guard:
            match entry:
                case Batch() | ColumnBatch():
                    process(stealthy, entry, True, outcome)
                case Observe():
                    stealthy.engine.observe()
                case Install():
                    stealthy.engine.install(entry.result())
                case _:
                    obey(stealthy, entry)
    except (DataError, SettingError) as error:
        raise StateError(f"the journal does not fit its snapshot: {error}") from None
    stealthy.engine.reviews = True
    log = stealthy.engine.log
    if outcome is None:
        log.collect()
    else:
        log.replace_uncollected(outcome.events)


def _recorded(outcome: Outcome, keys: list[Any]) -> Answers | None:
    """The answers that were served, each at its row's place in the call."""
    served = np.array([key is not SKIP for key in keys], bool)
    if not outcome.answers:
        return None
    count = len(outcome.answers[1]) // 8
    if count != served.sum():
        raise DataError("a row that was answered is now refused")
    answers = Answers.blank(len(keys), len(outcome.answers[0]) // 8 // count)
    for field, data in zip(answers, outcome.answers, strict=True):
        field[served] = np.frombuffer(data, field.dtype).reshape(count, *field.shape[1:])
    return answers
