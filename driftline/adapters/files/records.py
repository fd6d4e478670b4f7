"""Finds the header among rows of cells, and turns the rows below it into frames of text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from driftline.adapters.files.source import LINE, InputFile
from driftline.core.limits import MAX_FEATURES

HEAD_ROWS = 200  # searched for the separator and the header
UNNAMED = "unnamed "
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class Records(NamedTuple):
    """Rows of any length, end to end."""

    cells: pl.Series
    widths: np.ndarray
    lines: np.ndarray

    @classmethod
    def of(cls, rows: list[list[str]], lines: Iterable[int]) -> "Records":
        cells = pl.Series(list(chain.from_iterable(rows)), dtype=pl.String)
        return cls(cells, np.fromiter(map(len, rows), np.int64), np.fromiter(lines, np.int64))


class HeaderRow(NamedTuple):
    names: list[str]  # empty where a column has no name
    line: int


def name_key(name: str) -> str:
    """What stays of a column's name when case, spacing and punctuation are set aside."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def strip_cells(cells: pl.Series) -> pl.Series:
    """Text without its padding, and null where nothing is left."""
    stripped = cells.str.strip_chars()
    return stripped.set(stripped == "", None)


def find_header(source: InputFile, head: Records) -> HeaderRow:
    """The first row that names most columns: titles and export details above it do not."""
    cells, ends = strip_cells(head.cells).fill_null("").to_list(), np.cumsum(head.widths)
    rows = [
        HeaderRow(cells[end - width : end], int(line))
        for end, width, line in zip(ends, head.widths, head.lines, strict=True)
        if any(cells[end - width : end])
    ]
    if not rows:
        raise source.error("the file is empty")
    # The first column is left out, because an index often has no name.
    usual = Counter(sum(map(bool, row.names[1:])) for row in reversed(rows)).most_common(1)[0][0]
    full = [row for row in rows if 3 * sum(map(bool, row.names[1:])) >= 2 * usual]
    keys = {name_key(name) for name in (source.settings.target, source.settings.time) if name}
    named = (row for row in full[:10] if keys & set(map(name_key, row.names)))
    header = next(named, full[0])
    _check_header(source, header)
    return header


def _check_header(source: InputFile, header: HeaderRow) -> None:
    names = [name for name in header.names if name]
    if len(header.names) > MAX_FEATURES + 3:  # beside the target, the time and the id
        raise source.error(f"{len(header.names):,} columns; the limit is {MAX_FEATURES:,} features")
    counted = names == [str(index) for index in range(len(names))] and len(names) > 1
    if all(_NUMBER.fullmatch(name) for name in names) and not counted:
        raise source.error("a row of numbers stands where the column names should be", header.line)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise source.error(f"{count} columns are named {name!r}", header.line)


def data_frames(source: InputFile, header: HeaderRow, records: Records) -> Iterator[pl.DataFrame]:
    """Yields the rows above the first bad one before it raises, as those may be enough."""
    cells, ends = strip_cells(records.cells), np.cumsum(records.widths)
    starts = ends - records.widths
    filled = np.concatenate(([0], np.cumsum(cells.is_not_null().to_numpy())))
    kept = (filled[ends] > filled[starts]) & (records.lines > header.line)
    starts, ends, lines = starts[kept], ends[kept], records.lines[kept]

    width = max(index for index, name in enumerate(header.names) if name) + 1
    too_long = filled[ends] > filled[np.minimum(starts + width, ends)]
    good = min(np.flatnonzero((ends - starts < width) | too_long), default=len(lines))

    columns = {LINE: pl.Series(lines[:good])}
    for index, name in enumerate(header.names[:width]):
        columns[name or f"{UNNAMED}{index + 1}"] = cells.gather(starts[:good] + index)
    yield pl.DataFrame(columns)
    if good < len(lines):
        problem = f"the header names {width} columns, but this row has {ends[good] - starts[good]}"
        raise source.error(problem, lines[good])
