"""Converts and checks a whole call before any of it is run, so a refusal changes nothing."""

from collections.abc import Collection
from typing import Any

import numpy as np
from msgspec import Struct

from driftline.core.errors import DataError, RowError
from driftline.core.limits import MAX_TEXT
from driftline.core.options import Options
from driftline.inputs.convert import NO_ROWS, Batch, encode
from driftline.inputs.schema import Schema
from driftline.inputs.tables import as_column, as_list, as_table, field_values, row_count
from driftline.inputs.targets import Targets
from driftline.inputs.values import BadValue, as_text, plain

SKIP: Any = object()  # in place of the id of a rejected row
ROW_BY_ROW: Any = object()  # in place of the labels' ids: each row has its own label, or none


class Labels(Struct, gc=False):
    keys: list[Any]  # their ids as text
    values: np.ndarray  # a class's index or a quantity; NaN if missing or rejected
    after: list[int]  # how many of the call's rows come before each


NO_LABELS = Labels([], np.zeros(0), [])


class Call(Struct, gc=False):
    batch: Batch
    keys: list[Any]  # per row: its id as text, None, or SKIP
    ids: list[Any] | None  # per row, as given
    labels: Labels
    rejected: list[RowError]

    def without(self, places: Collection[int]) -> "Call":
        keys = [SKIP if place in places else key for place, key in enumerate(self.keys)]
        return Call(self.batch, keys, self.ids, self.labels, self.rejected)


class Converter:
    """Owns the columns and the classes."""

    def __init__(self, options: Options, tasks: tuple[str, ...]) -> None:
        self._id_field = options.id_field
        self.schema, self.targets = Schema(options), Targets(options, tasks)

    def use(self, schema: Schema) -> None:
        self.schema = schema

    def read(
        self,
        rows: Any,
        ids: Any = None,
        label_ids: Any = (),
        labels: Any = (),
        after: Any = None,
        skip_bad: bool = False,
    ) -> Call:
        """Takes the arguments of `Stealthy.process`."""
        table = as_table(rows)
        size = row_count(table)
        ids = field_values(table, self._id_field) if ids is None and size else ids
        ids = None if ids is None else _same_length(as_list(ids), size, "ids", "rows")
        keys, rejected = ([None] * size, []) if ids is None else self._keys(ids, is_label=False)
        if rejected and label_ids is ROW_BY_ROW:  # no label depends on these ids
            keys, rejected = [None if key is SKIP else key for key in keys], []
        mark = self.targets.mark()
        try:
            batch = encode(self.schema, table) if size else NO_ROWS
            if batch.rejected:
                rejected += [error for error in batch.rejected if keys[error.index] is not SKIP]
            given, bad_labels = self._labels(label_ids, labels, after, size)
            if not skip_bad and (rejected or bad_labels):
                raise min(rejected or bad_labels, key=lambda error: error.index)
        except BaseException:
            self.schema.roll_back()
            self.targets.roll_back(mark)
            raise
        self.schema.commit()
        if not rejected:
            return Call(batch, keys, ids, given, bad_labels)
        rejected.sort(key=lambda error: error.index)
        call = Call(batch, keys, ids, given, rejected + bad_labels)
        return call.without({error.index for error in rejected})

    def preview(self, rows: Any) -> Batch:
        """The rows as `read` would convert them, with no column or category kept."""
        try:
            batch = encode(self.schema, as_table(rows))
        finally:
            self.schema.roll_back()
            self.schema.commit()
        if batch.rejected:
            raise batch.rejected[0]
        return batch

    def _labels(
        self, ids: Any, labels: Any, after: Any, rows: int
    ) -> tuple[Labels, list[RowError]]:
        if ids is ROW_BY_ROW:
            values, rejected = self.targets.encode(labels)
            return Labels([], values, []), rejected
        if type(ids) is type(labels) is tuple and not (ids or labels):
            return NO_LABELS, []
        labels = as_column(labels)
        ids = _same_length(as_list(ids), len(labels), "ids", "labels")
        if not ids:
            return NO_LABELS, []
        if after is None:
            after = [rows] * len(ids)
        else:
            after = _same_length(as_list(after), len(ids), "values of after", "labels")
            if after != sorted(after) or after[0] < 0 or after[-1] > rows:
                raise DataError(f"after must not fall, and must lie between 0 and {rows}")
        keys, rejected = self._keys(ids, is_label=True)
        values, bad_values = self.targets.encode(labels)
        if bad_values:
            rejected += [error for error in bad_values if keys[error.index] is not SKIP]
        return Labels(keys, values, after), rejected

    def _keys(self, ids: list[Any], is_label: bool) -> tuple[list[Any], list[RowError]]:
        """Ids as text, so that 7 and "7" meet; None for a row without one; SKIP if rejected."""
        keys: list[Any] = []
        rejected = []
        for index, given in enumerate(ids):
            if type(given) is str and 0 < len(given) <= MAX_TEXT:
                keys.append(given)
                continue
            if type(given) is int and given.bit_length() <= 128:
                keys.append(f"{given}")
                continue
            try:
                value = plain(given)
                if value is None and is_label:
                    raise BadValue("a label needs the id of its row")
                keys.append(None if value is None else as_text(value))
            except BadValue as error:
                rejected.append(RowError(index, self._id_field, str(error), is_label))
                keys.append(SKIP)
        return keys, rejected


def _same_length(values: list[Any], count: int, name: str, other: str) -> list[Any]:
    if len(values) != count:
        raise DataError(f"got {len(values):,} {name} for {count:,} {other}")
    return values
