"""Rows become one float matrix under the schema, or are refused with a reason."""

import math
from array import array
from collections.abc import Mapping
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from driftline.core.errors import DataError, RowError
from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE, MAX_NESTING
from driftline.core.rows import CLOCK
from driftline.features.calendar import Zone, hour_and_weekday, local_time, zone
from driftline.features.words import MAX_WORDS, hashed_words
from driftline.inputs.schema import Schema
from driftline.inputs.tables import Columns, Records, Text, Unnamed, as_records, row_count
from driftline.inputs.values import (
    BadValue,
    as_number,
    as_seconds,
    epoch_seconds,
    kind_of,
    plain,
)

_NAN = math.nan
_EXACT = 2**53
_MANY = 24
_PLAIN_NUMBERS = {float, int, bool, type(None)}


class Batch(NamedTuple):
    x: np.ndarray  # [rows, the schema's width after the last of them]
    time: np.ndarray
    widths: np.ndarray  # the schema's width once each row was read, so that no column shows early
    rejected: list[RowError]  # their rows are blank
    words: np.ndarray = np.zeros((0, 0), np.uint16)  # as in `Rows`; empty if no row has any


NO_ROWS = Batch(np.empty((0, 0)), np.empty(0), np.empty(0, np.int64), [])


def encode(schema: Schema, table: Records | Columns) -> Batch:
    """Rejected rows leave the schema as it was; the caller commits or rolls back the rest."""
    if isinstance(table, Unnamed):
        _refuse_misfit(schema, len(table))
    columns = table if isinstance(table, dict) else _known_columns(schema, table)
    batch, mark = None, schema.mark()
    try:
        batch = None if columns is None else _encode_columns(schema, columns)
    except (BadValue, OverflowError):  # a bad or nested cell: go row by row
        schema.roll_back(mark)
    if batch is None:
        batch = _encode_records(schema, as_records(table) if isinstance(table, dict) else table)
    finish(schema, batch.x, batch.time)
    return batch._replace(words=words_in(schema, batch.x)) if schema.has_text else batch


def words_in(schema: Schema, x: np.ndarray) -> np.ndarray:
    """The hashed words of each row. Columns of text share its room."""
    bags: list[list[int]] = [[] for _ in x]
    for name in schema.wordy:
        cells = x[:, schema.coded[name][0]].tolist()
        known = {
            code: hashed_words(name, schema.text(name, code)) for code in {*cells} if code >= 0
        }
        for bag, code in zip(bags, cells, strict=True):
            if found := known.get(code):
                kept = max(MAX_WORDS - len(found), MAX_WORDS // 2)
                bag[kept:] = []
                bag += found[: MAX_WORDS - len(bag)]
    words = np.zeros((len(x), MAX_WORDS * any(bags)), np.uint16)
    for row, bag in zip(words, bags, strict=True):
        row[: len(bag)] = bag
    return words


def finish(schema: Schema, x: np.ndarray, time: np.ndarray) -> None:
    """Make infinite cells missing, clip huge ones, and derive the clock columns."""
    clock = schema.kinds.index(CLOCK) if schema.time is not None else -1
    _finish(x, time, clock, *zone(schema.timezone))


def _refuse_misfit(schema: Schema, width: int) -> None:
    """Otherwise the model's columns would all be missing, or shifted, and it would still answer."""
    if schema.names and not schema.has_seen("x0"):
        raise DataError(
            f"earlier rows had named columns ({', '.join(schema.names[:3])}), which an array "
            "lacks; pass dicts or a data frame"
        )
    if schema.has_seen(f"x{width}"):
        raise DataError(f"the array has {width} columns, fewer than earlier rows had")


def _known_columns(schema: Schema, records: Records) -> Columns | None:
    """Many flat records with the same, known fields are quicker to read column by column."""
    if len(records) < _MANY or set(map(type, records)) != {dict} or len(set(map(len, records))) > 1:
        return None
    if not records[0] or not all(map(schema.knows, records[0])):
        return None
    numeric = [name for name in records[0] if name in schema.numeric]
    try:
        columns: Columns = _numeric_block(records, numeric)
        for name in records[0].keys() - columns.keys():
            columns[name] = list(map(itemgetter(name), records))
    except KeyError:
        return None
    return columns


def _numeric_block(records: Records, names: list[str]) -> Columns:
    """These fields in one go, or none of them unless every cell is a plain number."""
    if len(names) < 2:  # itemgetter would give bare values
        return {}
    try:
        cells = array("d", list(chain.from_iterable(map(itemgetter(*names), records))))
    except (TypeError, ValueError, OverflowError):
        return {}
    return dict(zip(names, np.frombuffer(cells).reshape(len(records), -1).T, strict=True))


def _encode_records(schema: Schema, records: Records) -> Batch:
    rows, rejected = [], []
    numeric, ignored = schema.numeric, schema.ignored
    for index, record in enumerate(records):
        mark = schema.mark()
        cells = [_NAN] * (len(schema.names) + 1)  # the last is the time
        try:
            if type(record) is not dict and not isinstance(record, Mapping):
                raise RowError(index, "", f"expected an object, got {type(record).__name__}")
            for name, value in record.items():
                kind = type(value)
                if name in numeric and (kind is float or (kind is int and abs(value) < _EXACT)):
                    cells[numeric[name]] = value
                elif name not in ignored:
                    _put(schema, cells, index, str(name), value)
        except RowError as error:
            schema.roll_back(mark)
            rejected.append(error)
            cells = [_NAN] * (len(schema.names) + 1)
        rows.append(cells)
    size = len(schema.names) + 1
    widths = np.array([len(cells) - 1 for cells in rows], np.int64)
    for cells in rows:
        if len(cells) == size:
            break
        cells[-1:-1] = [_NAN] * (size - len(cells))
    matrix = np.array(rows, np.float64).reshape(len(rows), size)
    x, time = np.ascontiguousarray(matrix[:, :-1]), np.ascontiguousarray(matrix[:, -1])
    return Batch(x, time, widths, rejected)


def _put(
    schema: Schema, cells: list[float], index: int, name: str, value: Any, depth: int = 1
) -> None:
    if name in schema.ignored:
        return
    if type(value) is str and name in schema.coded:
        place, codes = schema.coded[name]
        if value in codes:
            cells[place] = codes[value]
            return
    if isinstance(value, dict | list | tuple | np.ndarray):
        if depth >= MAX_NESTING:
            raise RowError(index, name[:100], f"nested deeper than the limit of {MAX_NESTING}")
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            _put(schema, cells, index, f"{name}.{key}", part, depth + 1)
        return
    try:
        value = plain(value)
        if value is None:
            if not schema.knows(name):
                schema.note_empty(name)
            return
        if not schema.knows(name):
            schema.add(name, kind_of(value))
            cells[-1:-1] = [_NAN] * (len(schema.names) + 1 - len(cells))
        if name in schema.numeric:
            cells[schema.numeric[name]] = as_number(value)
        elif name in schema.coded:
            cells[schema.coded[name][0]] = schema.code(name, value)
        elif name == schema.time:
            cells[-1] = as_seconds(value)
    except BadValue as error:
        raise RowError(index, name[:100], str(error)) from None


def _encode_columns(schema: Schema, columns: Columns) -> Batch:
    size = row_count(columns)
    widths = np.full(size, len(schema.names), np.int64)
    new = [name for name in columns if size and not schema.knows(name)]
    starts = {name: _first_value(columns[name]) for name in new}
    for name in new:
        if starts[name][0] > 0:
            schema.note_empty(name)
    for name in sorted(new, key=lambda name: starts[name][0]):
        first, kind = starts[name]
        if first < size:
            schema.add(name, kind)
            widths[first:] = len(schema.names)
    x = np.full((size, len(schema.names)), np.nan)
    time = np.full(size, np.nan)
    for name, values in columns.items():
        if name in schema.numeric:
            x[:, schema.numeric[name]] = _numbers(values, as_number)
        elif name in schema.coded:
            x[:, schema.coded[name][0]] = _codes(schema, name, values)
        elif name == schema.time:
            time[:] = _seconds(values)
    return Batch(x, time, widths, [])


def _first_value(values: np.ndarray | list[Any]) -> tuple[int, str]:
    """Where a column's values begin (its length if they never do), and their kind."""
    if isinstance(values, np.ndarray):
        present = np.isfinite(values)
        first = int(present.argmax()) if present.any() else len(values)
        return first, "time" if values.dtype.kind == "M" else "numeric"
    for index, value in enumerate(map(plain, values)):
        if value is not None:
            kind = kind_of(value)
            return index, "categorical" if kind == "numeric" and isinstance(values, Text) else kind
    return len(values), "numeric"


def _numbers(values: np.ndarray | list[Any], convert: Any) -> np.ndarray | list[float]:
    if isinstance(values, np.ndarray) and values.dtype.kind != "M":
        return values
    if set(map(type, values)) <= _PLAIN_NUMBERS:
        return np.array(values, np.float64)
    return [_NAN if value is None else convert(value) for value in map(plain, values)]


def _seconds(values: np.ndarray | list[Any]) -> np.ndarray | list[float]:
    if not isinstance(values, np.ndarray) or values.dtype.kind != "M":
        numbers = _numbers(values, as_seconds)  # an array only if nothing needed converting
        return numbers if isinstance(numbers, list) else epoch_seconds(numbers.astype(np.float64))
    return (values.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _codes(schema: Schema, name: str, values: np.ndarray | list[Any]) -> list[float]:
    cells = values.tolist() if isinstance(values, np.ndarray) else values
    try:
        distinct = dict.fromkeys(cells)
    except TypeError:
        raise BadValue("nested") from None
    codes = {
        cell: _NAN if (value := plain(cell)) is None else schema.code(name, value)
        for cell in distinct
    }
    return list(map(codes.__getitem__, cells))


@kernel
def _finish(
    x: np.ndarray, time: np.ndarray, clock: int, changes: np.ndarray, offsets: np.ndarray
) -> None:
    for row in range(len(x)):
        for column in range(x.shape[1]):
            size = abs(x[row, column])
            if size > MAX_MAGNITUDE:
                x[row, column] = (
                    np.nan if size == np.inf else np.sign(x[row, column]) * MAX_MAGNITUDE
                )
        if not np.isfinite(time[row]):
            time[row] = np.nan
        elif clock >= 0:
            x[row, clock], x[row, clock + 1] = hour_and_weekday(
                local_time(Zone(changes, offsets), time[row])
            )
