"""CSV, TSV and ARFF."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from driftline.adapters.files.records import HEAD_ROWS, HeaderRow, Records, data_frames, find_header
from driftline.adapters.files.source import LINE, InputFile, piece_rows
from driftline.core.errors import SettingError

_SEPARATORS = "\t;,|"  # in a tie the comma loses, since it may be a decimal mark
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def read_csv(source: InputFile) -> Iterator[pl.DataFrame]:
    lines = source.lines()
    head = list(islice(lines, HEAD_ROWS))
    source.separator = _separator(source, head)
    # Strict, or a stray quote would swallow every row up to the next one.
    dialect = {"delimiter": source.separator, "quotechar": '"', "strict": True}
    first = next(_blocks(source, source.lines(), dialect, HEAD_ROWS), Records.of([], []))
    header = find_header(source, first)
    for records in _blocks(source, chain(head, lines), dialect, piece_rows(len(header.names))):
        yield from data_frames(source, header, records)


def read_arff(source: InputFile) -> Iterator[pl.DataFrame]:
    lines = ("\n" if line.startswith("%") else line for line in source.lines())
    header, nominal = _attributes(source, lines)
    # ARFF takes either kind of quote, and the csv module only one.
    data = (_dense(source, line).replace('"', "'") for line in lines)
    dialect = {"delimiter": ",", "quotechar": "'", "escapechar": "\\"}
    for records in _blocks(source, data, dialect, piece_rows(len(header.names)), header.line):
        for frame in data_frames(source, header, records):
            known = frame.with_columns(pl.exclude(LINE).replace("?", None))
            yield known.cast(dict.fromkeys(nominal, pl.Categorical))


def _separator(source: InputFile, head: list[str]) -> str:
    given = source.settings.separator
    if given is not None:
        separator = "\t" if given in ("tab", "\\t") else given
        if len(separator) != 1 or separator in '"\r\n':
            raise SettingError(f"the separator must be one character or 'tab', not {given!r}")
        return separator

    def rows_that_agree(separator: str) -> int:
        try:
            rows = list(csv.reader(head, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return 0
        widths = Counter(len(row) for row in reversed(rows) if row).most_common(1)
        return sum(count for width, count in widths if width > 1)

    best = max(_SEPARATORS, key=rows_that_agree)
    return best if rows_that_agree(best) else ","


def _blocks(
    source: InputFile, lines: Iterator[str], dialect: dict[str, Any], size: int, done: int = 0
) -> Iterator[Records]:
    while block := list(islice(lines, size)):
        text = pl.Series(block, dtype=pl.String)
        if dialect["delimiter"] == " " or text.str.contains(dialect["quotechar"]).any():
            records, used = _quoted(source, chain(block, lines), dialect, len(block), done)
        else:  # several times faster
            rows, used = text.str.split(dialect["delimiter"]), len(block)
            widths = rows.list.len().to_numpy().astype(np.int64)
            records = Records(rows.explode(), widths, np.arange(done + 1, done + used + 1))
        done += used
        yield records


def _quoted(
    source: InputFile, lines: Iterator[str], dialect: dict[str, Any], size: int, done: int
) -> tuple[Records, int]:
    """The rows that start in the next `size` lines, and how many lines they took."""
    reader = csv.reader(lines, skipinitialspace=True, **dialect)
    rows, starts = [], []
    try:
        while reader.line_num < size:
            starts.append(done + reader.line_num + 1)
            rows.append(next(reader))
    except csv.Error as error:
        raise source.error(
            f"a quote is not closed where it should be ({error})", starts[-1]
        ) from None
    return Records.of(rows, starts), reader.line_num


def _attributes(source: InputFile, lines: Iterator[str]) -> tuple[HeaderRow, list[str]]:
    names, nominal = [], []
    for number, line in enumerate(lines, 1):
        if match := _ATTRIBUTE.match(line.strip()):
            names.append(match[1] or match[2] or match[3])
            if match[4].startswith("{"):
                nominal.append(names[-1])
        elif line.strip().lower() == "@data" and names:
            return HeaderRow(names, number), nominal
    raise source.error("an ARFF file needs @attribute lines, then @data")


def _dense(source: InputFile, line: str) -> str:
    if line.startswith("{"):
        raise source.error("sparse ARFF is not supported; save it in the dense form")
    return line
