"""Turns the text of a flag or a variable into a setting's value."""

from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from driftline.core.errors import SettingError, unknown


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return "DRIFTLINE_" + name.upper()


def alternatives(hint: Any) -> list[Any]:
    """The types that a hint allows, without None and without constraints."""
    if get_origin(hint) is Annotated:
        return alternatives(get_args(hint)[0])
    if get_origin(hint) in (Union, UnionType):
        return [kind for part in get_args(hint) for kind in alternatives(part)]
    return [] if hint is NoneType else [hint]


def is_collection(hint: Any) -> bool:
    return get_origin(alternatives(hint)[0]) in (dict, list, tuple)


def from_text(name: str, text: str | Sequence[str], hint: Any) -> Any:
    """`text` is one string, or one for each time that a collection's flag was given."""
    kind = alternatives(hint)[0]
    parts = [text] if isinstance(text, str) else text
    if get_origin(kind) is dict:
        pairs = (pair for part in parts for pair in _pairs(name, part, get_args(kind)[1]))
        return dict(pairs)
    if is_collection(hint):
        items = (item.strip() for part in parts for item in part.split(","))
        return [_scalar(name, item, get_args(kind)[0]) for item in items if item]
    return _scalar(name, parts[0], hint)


def _scalar(name: str, text: str, hint: Any) -> Any:
    kinds = alternatives(hint)
    if kinds == [int, str] and text.isdecimal():
        return int(text)
    if get_origin(kinds[0]) is Literal and text not in get_args(kinds[0]):
        raise unknown(name, text, get_args(kinds[0]))
    if str in kinds or kinds == [Any] or get_origin(kinds[0]) is Literal:
        return text
    try:
        return msgspec.convert(text, hint, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).partition(", got")[0]
        raise SettingError(f"invalid {name} {text!r}: {problem}") from None


def _pairs(name: str, text: str, hint: Any) -> list[tuple[str, Any]]:
    """One NAME=VALUE, or any number of them as a JSON object."""
    if isinstance(whole := _json_or_text(text), dict):
        return list(whole.items())
    # A column's name may hold "=", which a kind never does.
    split = text.rpartition if get_origin(hint) is Literal else text.partition
    key, equals, value = split("=")
    if not equals:
        raise SettingError(f"invalid {name} {text!r}: write NAME=VALUE")
    return [(key, _json_or_text(value) if hint is Any else _scalar(name, value, hint))]


def _json_or_text(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text
