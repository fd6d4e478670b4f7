"""What users hand to a detector, as float arrays in which NaN is the only missing value."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from driftline.core.errors import DataError
from driftline.core.limits import MAX_FEATURES, MAX_MAGNITUDE
from driftline.core.rows import NUMERIC, Layout

_NOT_NUMBERS = (str, bytes, date, time, timedelta, np.datetime64)


def read_series(values: Any, taker: str) -> np.ndarray:
    """One number per row; a table of one column will do."""
    array = _numbers(values, taker)
    if array.ndim == 0 or array.size != len(array):
        raise DataError(f"{taker} takes one number per row, not an array of shape {array.shape}")
    return array.reshape(-1)


def read_rows(values: Any, layout: Layout, taker: str) -> tuple[np.ndarray, Layout]:
    """An array as it is, or named columns in the layout's order, and the layout with any new ones.

    A named column of text or dates is left out, unless it has held numbers.
    """
    columns = named_columns(values)
    if columns is None:
        rows = _numbers(values, taker)
        if rows.ndim not in (1, 2):
            raise DataError(f"{taker} takes rows of numbers, not an array of shape {rows.shape}")
        _refuse_too_wide(rows.shape[1] if rows.ndim == 2 else 1)
        return rows, layout
    lengths = set(map(len, columns.values())) or {len(values)}
    if len(lengths) > 1:
        raise DataError("the columns differ in length")
    known = set(layout.names)
    new = tuple(name for name, cells in columns.items() if name not in known and _is_numeric(cells))
    layout = Layout(layout.names + new, layout.kinds + (NUMERIC,) * len(new))
    _refuse_too_wide(layout.width)
    if columns and not layout.width and any(map(_has_values, columns.values())):
        raise DataError(f"{taker} takes numbers, and none of the columns holds any")
    rows = np.full((lengths.pop(), layout.width), np.nan)
    for place, name in enumerate(layout.names):
        if name in columns:
            rows[:, place] = read_series(columns[name], f"the column {name!r}")
    return rows, layout


def named_columns(values: Any) -> dict[str, Any] | None:
    """The columns of a list of dicts, a dict of columns or a data frame; None for other input."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping):
        if not all(isinstance(row, Mapping) for row in values):
            raise DataError("some rows are dicts and some are not")
        names = dict.fromkeys(name for row in values for name in row)
        _refuse_too_wide(len(names))
        return {str(name): [row.get(name) for row in values] for name in names}
    if isinstance(values, Mapping):
        if any(np.isscalar(cells) or cells is None for cells in values.values()):
            raise DataError("a dict of single values is one row: pass it to update")
        return {str(name): cells for name, cells in values.items()}
    if hasattr(values, "columns"):
        import narwhals

        frame = narwhals.from_native(values, eager_only=True, pass_through=True)
        if isinstance(frame, narwhals.DataFrame):
            return {str(column.name): column.to_numpy() for column in frame.iter_columns()}
    return None


def _has_values(cells: Any) -> bool:
    return any(cell is not None for cell in cells)


def _is_numeric(cells: Any) -> bool:
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells.dtype.kind in "biuf"
    first = next((cell for cell in cells if cell is not None and not _is_gap(cell)), None)
    return first is not None and not isinstance(first, _NOT_NUMBERS)


def _is_gap(cell: Any) -> bool:
    return isinstance(cell, float) and np.isnan(cell)


def _numbers(values: Any, taker: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{taker} takes numbers: {error}") from None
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
