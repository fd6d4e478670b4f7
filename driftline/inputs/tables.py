"""The shapes in which users hand over rows, brought to two: records and columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from driftline.core.errors import DataError
from driftline.core.limits import MAX_FEATURES

Records = Sequence[Mapping[Any, Any]]
# A numeric array, a datetime64 array, or a list of Python values.
Columns = dict[str, np.ndarray | list[Any]]


class Text(list[Any]):
    """A column that its table typed as text, so that it holds categories whatever they spell."""


class Unnamed(dict[str, Any]):
    """Columns of an array, which go by their places: x0, x1 and so on."""


def as_table(rows: Any) -> Records | Columns:
    if isinstance(rows, (list, tuple)):
        if not rows or not isinstance(rows[0], (list, tuple, np.ndarray)):
            return rows
        if len(set(map(len, rows))) > 1:
            raise DataError("the rows differ in length")
        return _array_columns(np.array(rows, dtype=object))
    if isinstance(rows, np.ndarray):
        return _array_columns(rows)
    if isinstance(rows, Mapping):
        columns = {str(name): as_column(values) for name, values in rows.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise DataError("the columns differ in length")
        return columns
    return _frame_columns(rows)


def as_column(values: Any) -> np.ndarray | list[Any]:
    if isinstance(values, list):
        return values
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise DataError(f"expected one value per row, got an array of shape {values.shape}")
        return values if values.dtype.kind in "biufM" else values.tolist()
    if isinstance(values, tuple | range):
        return list(values)
    import narwhals

    try:
        return _series_column(narwhals.from_native(values, series_only=True))
    except TypeError:
        raise DataError(
            f"expected a list, array or series of values, got {type(values).__name__}; "
            "for a single row use predict_one or label_one"
        ) from None


def as_list(values: Any) -> list[Any]:
    column = as_column(values)
    return column if isinstance(column, list) else column.tolist()


def row_count(table: Records | Columns) -> int:
    return len(next(iter(table.values()), ())) if isinstance(table, dict) else len(table)


def sliced(table: Records | Columns, part: slice) -> Records | Columns:
    if not isinstance(table, dict):
        return table[part]
    return {
        name: Text(values[part]) if isinstance(values, Text) else values[part]
        for name, values in table.items()
    }


def as_records(columns: Columns) -> Records:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def field_values(table: Records | Columns, name: str) -> Any:
    """One field of every row, or None if no row has it."""
    if isinstance(table, dict):
        return table.get(name)
    values = [row.get(name) if isinstance(row, Mapping) else None for row in table]
    return values if any(value is not None for value in values) else None


def _array_columns(array: np.ndarray) -> Columns:
    if array.dtype.names:
        return {name: as_column(array[name]) for name in array.dtype.names}
    if array.ndim != 2:
        raise DataError(f"expected a 2-D array, got shape {array.shape}; or use predict_one")
    _refuse_too_wide(array.shape[1])
    return Unnamed({f"x{place}": as_column(column) for place, column in enumerate(array.T)})


def _frame_columns(frame: Any) -> Columns:
    import narwhals

    try:
        table = narwhals.from_native(frame, eager_only=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"expected dicts, a 2-D array or a data frame: {error}") from None
    _refuse_too_wide(len(table.columns))
    return {str(series.name): _series_column(series) for series in table.iter_columns()}


def _series_column(series: Any) -> np.ndarray | list[Any]:
    import narwhals

    dtype = series.dtype
    if dtype == narwhals.Datetime:
        if dtype.time_zone:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return series.to_numpy()
    if dtype.is_float() or dtype.is_integer() or dtype == narwhals.Boolean:
        # With nulls, numpy would turn whole numbers into floats, and labels would be respelt.
        keeps_its_type = dtype.is_float() or not series.null_count()
        return as_column(series.to_numpy()) if keeps_its_type else series.to_list()
    is_text = dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum)
    return Text(series.to_list()) if is_text else series.to_list()


def _refuse_too_wide(width: int) -> None:
    if width > MAX_FEATURES + 2:
        raise DataError(f"{width:,} columns, more than the limit of {MAX_FEATURES:,}")
