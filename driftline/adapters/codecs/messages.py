"""Turns JSON events and labels into one call of the engine."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from driftline.core.errors import DataError
from driftline.core.limits import MAX_MESSAGE_BYTES, MAX_NESTING, MAX_TEXT

Id = str | int

_decode = msgspec.json.Decoder().decode
_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"


class Rejected(DataError):
    """A message that cannot be used. `field` is None if no one field is at fault."""

    def __init__(self, reason: str, field: str | None = None) -> None:
        super().__init__(reason if field is None else f"field {field!r}: {reason}")
        self.reason, self.field = reason, field


class Batch(Struct, tag="batch"):
    """Rows and labels in order: label j arrives once `after[j]` of the rows are predicted."""

    rows: list[dict[str, Any]] = []
    ids: list[Id] = []
    label_ids: list[Id] = []
    labels: list[Any] = []
    after: list[int] = []

    def extend(self, other: "Batch") -> None:
        served = len(self.rows)
        self.rows += other.rows
        self.ids += other.ids
        self.label_ids += other.label_ids
        self.labels += other.labels
        self.after += [served + count for count in other.after]


class ColumnBatch(Struct, tag="columns"):
    """A batch of flat rows that all have the same fields, held by column."""

    rows: dict[str, Sequence[Any]]
    ids: Sequence[Id]
    label_ids: Sequence[Id]
    labels: Sequence[Any]
    after: list[int]


def parse(data: bytes) -> Any:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Rejected(f"not valid JSON: {error}") from None
    except RecursionError:
        raise Rejected(_TOO_DEEP) from None


def surely_shallow(data: bytes, objects: int = 1) -> bool:
    """Counting brackets clears nearly every message of `check_nesting`, at far less cost."""
    return data.count(b"{") + data.count(b"[") - objects < MAX_NESTING


def check_nesting(message: Any) -> None:
    values = [message]
    for _ in range(MAX_NESTING):
        values = [
            part
            for value in values
            if isinstance(value, dict | list)
            for part in (value.values() if isinstance(value, dict) else value)
            if isinstance(part, dict | list)
        ]
    if values:
        raise Rejected(_TOO_DEEP)


class Decoder:
    """Adds messages to a batch. A rejected message leaves the batch as it was.

    A dot in the name of the id or the target reaches into a nested object. An event with neither
    an id nor a key gets one from `new_id`, if that is given.
    """

    def __init__(self, id_field: str, target: str, new_id: Callable[[], Id] | None = None) -> None:
        self.id_field, self.target, self._new_id = id_field, target, new_id
        self._take: Callable[..., Any] = _take_nested if "." in id_field + target else dict.pop

    def add_event(self, batch: Batch, value: bytes | None, key: bytes | None = None) -> bool:
        """Returns whether the event carried its label. The key stands in for a missing id."""
        return self.add_parsed_event(batch, _message(value), key)

    def add_label(self, batch: Batch, value: bytes | None, key: bytes | None = None) -> None:
        self.add_parsed_label(batch, _message(value), key)

    def add_parsed_event(self, batch: Batch, event: Any, key: bytes | None = None) -> bool:
        row_id, label = self._split(event, key, self._new_id)
        batch.rows.append(event)
        batch.ids.append(row_id)
        if label is None:
            return False
        _append_label(batch, row_id, label)
        return True

    def add_parsed_label(self, batch: Batch, message: Any, key: bytes | None = None) -> None:
        row_id, label = self._split(message, key, None)
        if label is None:
            raise Rejected("is missing or null", self.target)
        _append_label(batch, row_id, label)

    def _split(
        self, message: Any, key: bytes | None, new_id: Callable[[], Id] | None
    ) -> tuple[Id, Any]:
        """Take the id and the label out, so that neither can become a feature."""
        if type(message) is not dict:
            raise Rejected("not a JSON object")
        row_id = self._take(message, self.id_field, None)
        if row_id is None:
            row_id = new_id() if new_id and key is None else self._key_as_id(key)
        if type(row_id) is str:
            if not 0 < len(row_id) <= MAX_TEXT:
                raise Rejected(f"must have 1 to {MAX_TEXT:,} characters", self.id_field)
        elif type(row_id) is not int:
            raise Rejected("must be text or a whole number", self.id_field)
        label = self._take(message, self.target, None)
        if type(label) is dict or type(label) is list:
            raise Rejected("must be text, a number, true or false", self.target)
        return row_id, label

    def _key_as_id(self, key: bytes | None) -> str:
        if key is None:
            raise Rejected("is missing or null", self.id_field)
        try:
            return key.decode()
        except UnicodeDecodeError:
            raise Rejected("is missing, and the key is not UTF-8", self.id_field) from None


def _message(value: bytes | None) -> Any:
    if not value:
        raise Rejected("the message is empty or a tombstone")
    if len(value) > MAX_MESSAGE_BYTES:
        raise Rejected(f"the message has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    message = parse(value)
    if not surely_shallow(value):
        check_nesting(message)
    return message


def _take_nested(message: dict[str, Any], path: str, default: None) -> Any:
    value = message.pop(path, default)
    if value is None and "." in path:
        for name, part in message.items():
            if type(part) is dict and path.startswith(f"{name}."):
                value = _take_nested(part, path[len(name) + 1 :], default)
                if value is not None:
                    break
    return value


def _append_label(batch: Batch, row_id: Id, label: Any) -> None:
    batch.label_ids.append(row_id)
    batch.labels.append(label)
    batch.after.append(len(batch.rows))
