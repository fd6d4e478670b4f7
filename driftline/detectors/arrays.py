"""What users hand to a detector, as float arrays in which NaN is the only missing value."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from driftline.core.errors import DataError
from driftline.core.limits import MAX_FEATURES, MAX_MAGNITUDE
from driftline.core.rows import NUMERIC, Layout
from driftline.inputs.tables import as_table, row_count
from driftline.inputs.values import plain

_NOT_NUMBERS = (type(None), str, bytes, date, time, timedelta)


def read_series(values: Any, reader: str) -> np.ndarray:
    """One number per row; a table of one column will do."""
    array = _numbers(values, reader)
    if array.ndim == 0 or array.size != len(array):
        raise DataError(f"{reader} takes one number per row, not an array of shape {array.shape}")
    return array.reshape(-1)


def read_rows(values: Any, layout: Layout, reader: str) -> tuple[np.ndarray, Layout]:
    """An array as it is, or named columns in the layout's order, and the layout with any new ones.

    A named column of text or dates is left out, unless it has held numbers.
    """
    if not is_named(values):
        rows = _numbers(values, reader)
        if rows.ndim not in (1, 2):
            raise DataError(f"{reader} takes rows of numbers, not an array of shape {rows.shape}")
        _refuse_too_wide(rows.shape[1] if rows.ndim == 2 else 1)
        return rows, layout
    if isinstance(values, Mapping) and any(np.isscalar(v) or v is None for v in values.values()):
        raise DataError("a dict of single values is one row: pass it to update")
    table = as_table(values)
    columns = table if isinstance(table, dict) else _transposed(table)
    known = set(layout.names)
    new = tuple(name for name, cells in columns.items() if name not in known and _is_numeric(cells))
    layout = Layout(layout.names + new, layout.kinds + (NUMERIC,) * len(new))
    _refuse_too_wide(layout.width)
    if not layout.width and any(_first_value(cells) is not None for cells in columns.values()):
        raise DataError(f"{reader} takes numbers, and none of the columns holds any")
    rows = np.full((row_count(table), layout.width), np.nan)
    for place, name in enumerate(layout.names):
        if name in columns:
            try:
                rows[:, place] = read_series(columns[name], reader)
            except DataError:  # numpy reads None as missing, but not pandas' NA
                cells = list(map(plain, columns[name]))
                rows[:, place] = read_series(cells, f"the column {name!r}")
    return rows, layout


def is_named(values: Any) -> bool:
    """Whether this is a list of dicts, a dict of columns or a data frame."""
    if isinstance(values, list | tuple):
        return bool(values) and isinstance(values[0], Mapping)
    return isinstance(values, Mapping) or hasattr(values, "columns")


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    """Like np.nanmean, without its warning for a slice with no values."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / (~np.isnan(values)).sum(axis=axis)


def _transposed(table: Any) -> dict[str, Any]:
    if not all(isinstance(row, Mapping) for row in table):
        raise DataError("some rows are dicts and some are not")
    names = dict.fromkeys(name for row in table for name in row)
    _refuse_too_wide(len(names))
    return {str(name): [row.get(name) for row in table] for name in names}


def _first_value(cells: Any) -> Any:
    return next((value for value in map(plain, cells) if value is not None), None)


def _is_numeric(cells: Any) -> bool:
    if isinstance(cells, np.ndarray):
        return cells.dtype.kind != "M"
    return not isinstance(_first_value(cells), _NOT_NUMBERS)


def _numbers(values: Any, reader: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{reader} takes numbers: {error}") from None
    if not array.size:
        return array
    lowest, highest = np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None)
    if lowest < -MAX_MAGNITUDE or highest > MAX_MAGNITUDE:
        return np.where(np.isinf(array), np.nan, np.clip(array, -MAX_MAGNITUDE, MAX_MAGNITUDE))
    # numba compiles each kernel again for a read-only array.
    return array if array.flags.writeable else array.copy()


def _refuse_too_wide(width: int) -> None:
    if width > MAX_FEATURES:
        raise DataError(f"{width:,} columns, more than the limit of {MAX_FEATURES:,}")
