"""One reader per format. Each yields frames with the column LINE; text is not yet interpreted."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from driftline.adapters.files.delimited import read_arff, read_csv
from driftline.adapters.files.records import (
    HEAD_ROWS,
    Records,
    data_frames,
    find_header,
    strip_cells,
)
from driftline.adapters.files.source import LINE, InputFile, cells_of, piece_rows
from driftline.core.errors import unknown
from driftline.core.limits import MAX_FEATURES, MAX_NESTING

_PIECES_PER_READ = 5
# Numbers stay text, so that a label comes back spelt as it was.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def raw_pieces(source: InputFile) -> Iterator[pl.DataFrame]:
    """The first `--rows` rows, with null for the spellings given as `--missing`."""
    left, missing = source.settings.rows, source.settings.missing
    for frame in _READERS[source.format](source):
        if missing:
            frame = _with_text(frame, lambda text: text.replace(list(missing), None))
        if frame.height:
            yield frame if left is None else frame.head(left)
        if left is not None and (left := left - frame.height) <= 0:
            return


def read_parquet(source: InputFile) -> Iterator[pl.DataFrame]:
    try:
        scan = _unnested(source, pl.scan_parquet(source.path, glob=False))
        size, rows = piece_rows(len(scan.collect_schema())), scan.select(pl.len()).collect().item()
        # In slices, since polars' own batches read further ahead the longer the file is.
        for start in range(0, rows, _PIECES_PER_READ * size):
            part = scan.slice(start, _PIECES_PER_READ * size).collect()
            for frame in part.with_row_index(LINE, start + 1).iter_slices(size):
                yield _with_text(frame, strip_cells)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise source.error(f"not readable as Parquet: {_first_line(error)}") from None


def read_excel(source: InputFile) -> Iterator[pl.DataFrame]:
    sheet = _sheet(source)

    def records(start: int, size: int) -> Records:
        part = sheet.slice(start, size)
        cells = part.select(pl.concat_list(pl.all())).to_series().explode()
        lines = np.arange(start + 1, start + part.height + 1)
        return Records(cells, np.full(part.height, part.width), lines)

    header, size = find_header(source, records(0, HEAD_ROWS)), piece_rows(sheet.width)
    for start in range(0, sheet.height, size):
        yield from data_frames(source, header, records(start, size))


def read_jsonl(source: InputFile) -> Iterator[pl.DataFrame]:
    objects, size = islice(_objects(source), source.settings.rows), piece_rows(MAX_FEATURES)
    while block := dict(islice(objects, size)):
        names: dict[str, Any] = {}
        for line, row in block.items():
            names |= row
            if len(names) > MAX_FEATURES + 3:
                raise source.error(f"more than {MAX_FEATURES:,} features", line)
        cells = {name: [row.get(name) for row in block.values()] for name in names}
        try:
            frame = pl.DataFrame(cells, dict.fromkeys(names, pl.String), strict=False)
        except UnicodeEncodeError as error:
            raise source.error(f"{error.object!r:.60} is not valid Unicode") from None
        yield pl.DataFrame([pl.Series(LINE, list(block)), *_with_text(frame, strip_cells)])
        size = piece_rows(len(names))


def _with_text(frame: pl.DataFrame, change: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    columns = {name: cells_of(frame, name) for name in frame.columns}
    return pl.DataFrame({n: change(c) if c.dtype == pl.String else c for n, c in columns.items()})


def _objects(source: InputFile) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(source.lines(), 1):
        if line.isspace():
            continue
        if line.lstrip().startswith("["):
            raise source.error("a JSON array; write one object per line (jq -c '.[]')", number)
        try:
            row = _JSON.decode(line)
            if not isinstance(row, dict):
                raise ValueError("not an object")
            nested = line.count("{") > 1 or "[" in line
            yield number, dict(_leaves(row, "", 0)) if nested else row
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", error)
            raise source.error(f"expected one JSON object per line: {problem}", number) from None


def _leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield name, value
    elif depth >= MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} deep")
    else:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, f"{name}.{key}" if name else str(key), depth + 1)


def _unnested(source: InputFile, scan: pl.LazyFrame) -> pl.LazyFrame:
    """A column for each field and list item, named as for JSON."""
    while nested := {name: t for name, t in scan.collect_schema().items() if t.is_nested()}:
        name, kind = nested.popitem()
        if kind != pl.Struct:
            items = pl.col(name).arr.to_list() if kind == pl.Array else pl.col(name)
            length = scan.select(items.list.len().max()).collect(engine="streaming").item() or 1
            if length > MAX_FEATURES:
                raise source.error(f"column {name!r} holds more than {MAX_FEATURES:,} features")
            scan = scan.with_columns(items.list.to_struct(fields=list(map(str, range(length)))))
        scan = scan.unnest(name, separator=".")
    return scan


def _sheet(source: InputFile) -> pl.DataFrame:
    """The sheet asked for, or else the one with the most cells."""
    import fastexcel

    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        name = source.settings.sheet
        if name is not None and name not in book.sheet_names:
            raise unknown("sheet", name, book.sheet_names)
        sheets = (
            book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            for title in ([name] if name else book.sheet_names)
        )
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        if not sheet.height:
            raise source.error("the sheet is empty")
        return sheet.to_polars()
    except fastexcel.FastExcelError as error:
        raise source.error(f"not readable as a workbook: {_first_line(error)}") from None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


_READERS: dict[str, Callable[[InputFile], Iterator[pl.DataFrame]]] = {
    "csv": read_csv,
    "arff": read_arff,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "excel": read_excel,
}
