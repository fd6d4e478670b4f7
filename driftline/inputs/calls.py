"""Checks a whole call before the loop sees any of it, so that a refusal changes nothing."""

from typing import Any, NamedTuple

from driftline.core.errors import DataError, RowError
from driftline.inputs.convert import NO_ROWS, Batch, encode
from driftline.inputs.tables import as_column, as_list, as_table, field_values, row_count
from driftline.pipeline.engine import Loop
from driftline.pipeline.join import SKIP, read_ids


class Call(NamedTuple):
    batch: Batch
    keys: list[Any]  # per row: its id as text, None, or SKIP
    ids: list[Any] | None  # per row kept, as given
    kept: list[int] | None  # None if every row is
    labels: list[tuple[int, Any, float]]  # after how many rows, id, encoded label
    rejected: list[RowError]


def take_in(
    loop: Loop, rows: Any, ids: Any, label_ids: Any, labels: Any, after: Any, skip_bad: bool
) -> Call:
    table, id_field = as_table(rows), loop.options.id_field
    size = row_count(table)
    ids = field_values(table, id_field) if ids is None and size else ids
    ids = None if ids is None else _same_length(as_list(ids), size, "ids", "rows")
    keys, rejected = ([None] * size, []) if ids is None else read_ids(ids, id_field, False)
    mark = loop.targets.mark()
    try:
        batch = encode(loop.schema, table) if size else NO_ROWS
        if batch.rejected:
            rejected += [error for error in batch.rejected if keys[error.index] is not SKIP]
        arrivals, bad_labels = _read_labels(loop, label_ids, labels, after, size)
        if not skip_bad and (rejected or bad_labels):
            raise min(rejected or bad_labels, key=lambda error: error.index)
    except BaseException:
        loop.schema.roll_back()
        loop.targets.roll_back(mark)
        raise
    loop.schema.commit()
    kept = None
    if rejected:
        rejected.sort(key=lambda error: error.index)
        for error in rejected:
            keys[error.index] = SKIP
        kept = [place for place, key in enumerate(keys) if key is not SKIP]
        ids = ids and [ids[place] for place in kept]
    return Call(batch, keys, ids, kept, arrivals, rejected + bad_labels)


def _read_labels(
    loop: Loop, ids: Any, labels: Any, after: Any, rows: int
) -> tuple[list[tuple[int, Any, float]], list[RowError]]:
    if type(ids) is type(labels) is list and not (ids or labels):
        return [], []
    labels = as_column(labels)
    ids = _same_length(as_list(ids), len(labels), "ids", "labels")
    if not ids:
        return [], []
    if after is None:
        after = [rows] * len(ids)
    else:
        after = _same_length(as_list(after), len(ids), "values of after", "labels")
        if after != sorted(after) or after[0] < 0 or after[-1] > rows:
            raise DataError(f"after must not fall, and must lie between 0 and {rows}")
    keys, rejected = read_ids(ids, loop.options.id_field, is_label=True)
    values, bad_values = loop.targets.encode(labels)
    rejected += [error for error in bad_values if keys[error.index] is not SKIP]
    arrivals = zip(after, keys, values.tolist(), strict=True)
    return [arrival for arrival in arrivals if arrival[2] == arrival[2]], rejected


def _same_length(values: list[Any], count: int, name: str, other: str) -> list[Any]:
    if len(values) != count:
        raise DataError(f"got {len(values):,} {name} for {count:,} {other}")
    return values
