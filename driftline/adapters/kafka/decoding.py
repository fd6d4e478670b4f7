"""A slice of messages as one call of the pipeline."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import astuple

from driftline.adapters.codecs.messages import Batch, ColumnBatch, Decoder, Rejected
from driftline.adapters.kafka.clients.base import Message
from driftline.adapters.kafka.merge import Slice
from driftline.core.limits import MAX_FEATURES, MAX_MESSAGE_BYTES, MAX_TEXT

_ID = int | Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]
_CELL = float | int | str | bool | None


class Decoded(NamedTuple):
    batch: Batch | ColumnBatch
    events: list[Message]  # where each of the batch's rows came from
    labels: list[Message]  # and each of its labels
    rejected: list[tuple[Message, Rejected]]


class _Unusual(Exception):
    """Some message needs a closer look."""


def decode(decoder: Decoder, messages: Slice) -> Decoded:
    try:
        return _by_column(decoder, messages)
    except (_Unusual, ValueError, RecursionError):  # msgspec's errors are ValueErrors
        return one_by_one(decoder, messages)


def one_by_one(decoder: Decoder, messages: Slice) -> Decoded:
    batch = Batch()
    decoded = Decoded(batch, [], [], [])

    def add_events(events: list[Message]) -> None:
        for event in events:
            try:
                if decoder.add_event(batch, event.value, event.key):
                    decoded.labels.append(event)
                decoded.events.append(event)
            except Rejected as error:
                decoded.rejected.append((event, error))

    done = 0
    for after, label in zip(messages.after, messages.labels, strict=True):
        add_events(messages.events[done:after])
        done = after
        try:
            decoder.add_label(batch, label.value, label.key)
            decoded.labels.append(label)
        except Rejected as error:
            decoded.rejected.append((label, error))
    add_events(messages.events[done:])
    return decoded


def _by_column(decoder: Decoder, messages: Slice) -> Decoded:
    """The usual slice, of flat messages with the same fields: no Python code runs for each."""
    id_field, target = decoder.id_field, decoder.target
    rows, answers = _columns(messages.events, id_field), _columns(messages.labels, id_field)
    ids, inline = rows.pop(id_field, []), rows.pop(target, [])
    if inline.count(None) == len(inline):
        label_ids, labels = answers.get(id_field, []), answers.get(target, [])
        after, sources = messages.after, messages.labels
    elif not messages.labels:
        label_ids, labels = ids, inline
        after, sources = list(range(1, len(ids) + 1)), messages.events
    else:
        raise _Unusual
    if not rows or len(labels) != len(label_ids) or None in labels:
        raise _Unusual
    return Decoded(ColumnBatch(rows, ids, label_ids, labels, after), messages.events, sources, [])


def _columns(messages: list[Message], id_field: str) -> dict[str, Any]:
    values = [message.value or b"" for message in messages]
    if not values:
        return {}
    if max(map(len, values)) > MAX_MESSAGE_BYTES:
        raise _Unusual
    names = tuple(msgspec.json.decode(values[0], type=dict))
    if id_field not in names or len(names) > MAX_FEATURES:
        raise _Unusual
    # Each is parsed by itself: joined, two broken messages could pass for two sound ones.
    records = map(astuple, map(_parser(names, id_field), values))
    return dict(zip(names, map(list, zip(*records, strict=True)), strict=True))


@lru_cache(maxsize=16)
def _parser(names: tuple[str, ...], id_field: str) -> Callable[[bytes], Any]:
    """Accepts only an object of exactly these fields, with a sound id and nothing nested."""
    spelling = {f"field{place}": name for place, name in enumerate(names)}
    fields: list[Any] = [(k, _ID if name == id_field else _CELL) for k, name in spelling.items()]
    record = msgspec.defstruct(
        "Record", fields, rename=spelling, forbid_unknown_fields=True, gc=False
    )
    return msgspec.json.Decoder(record).decode
