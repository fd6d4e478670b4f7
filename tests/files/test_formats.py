import bz2
import csv
import gzip
import io
import lzma
import zipfile
from contextlib import suppress

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from driftline.adapters.files import source
from driftline.core.errors import DataError, SettingError
from driftline.core.limits import MAX_FEATURES, MAX_MESSAGE_BYTES, MAX_NESTING
from tests.files.samples import as_csv, read, sample, written

FRAME = sample()
CLEAN = as_csv(FRAME)


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inner.csv", data)
    return buffer.getvalue()


SAME = {
    "clean": CLEAN,
    "tabs": as_csv(FRAME, "\t"),
    "bars": as_csv(FRAME, "|"),
    "decimal commas": as_csv(FRAME, ";", european),
    "quoted decimal commas": as_csv(FRAME, ",", european),
    "thousands commas": as_csv(FRAME, number="{:,}".format),
    "thousands spaces": as_csv(FRAME, number=lambda n: f"{n:,}".replace(",", "\xa0")),
    "currency": as_csv(FRAME, number=lambda n: f"${n}" if n >= 0 else f"(${-n})"),
    "minus sign": as_csv(FRAME, number=lambda n: str(n).replace("-", "\N{MINUS SIGN}")),
    "all quoted": as_csv(FRAME, quoting=csv.QUOTE_ALL),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padded": CLEAN.replace(",", " , "),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "Churn, by month\n\nExported:,today,,,\n" + CLEAN,
    "separator line": "sep=;\n" + as_csv(FRAME, ";"),
    "day first": as_csv(FRAME, time=lambda t: f"{t:%d/%m/%Y %H:%M}"),
    "month first": as_csv(FRAME, time=lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}"),
    "dots": as_csv(FRAME, time=lambda t: f"{t:%d.%m.%Y %H:%M:%S}"),
    "month names": as_csv(FRAME, time=lambda t: f"{t:%d %b %Y %H:%M}"),
    "zulu": as_csv(FRAME, time=lambda t: f"{t.isoformat()}.000Z"),
    "midnight left out": as_csv(FRAME, time=lambda t: str(t).removesuffix(" 00:00:00")),
    "milliseconds": as_csv(FRAME.with_columns(pl.col("time").dt.epoch("ms"))),
    "serial days": as_csv(FRAME.with_columns(pl.col("time").dt.epoch("s") / 86_400 + 25_569)),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": source.zstd.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
    "JSON Lines": FRAME.write_ndjson(),
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.slow
def test_other_spellings_give_the_same_rows(tmp_path, name):
    table, frame = read(written(tmp_path, SAME[name], "data"), target="churn")
    assert_frame_equal(frame, FRAME, check_exact=True)
    assert (table.time, table.task, table.notes) == ("time", "classify", [])


def test_parquet_is_read_from_a_path_with_glob_characters(tmp_path):
    FRAME.write_parquet(tmp_path / "data [1].parquet")
    assert_frame_equal(read(tmp_path / "data [1].parquet", target="churn")[1], FRAME)


def test_a_workbook_is_read_from_its_largest_sheet_below_a_title(tmp_path):
    path = tmp_path / "data.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write("A1", "About this file")
        sheet = book.add_worksheet("Data")
        sheet.write("A1", "Churn")
        FRAME.write_excel(book, sheet, position="A3")
    assert_frame_equal(read(path, target="churn")[1], FRAME)
    with pytest.raises(SettingError, match="Notes, Data"):
        read(path, sheet="Other")


def test_arff_keeps_nominal_attributes_as_categories(tmp_path):
    text = """% a comment
@RELATION demo
@attribute 'wind speed' numeric
@attribute day {1,2}
@attribute class {'a, b',c}
@DATA
1.5,1,'a, b'
% another
?, 2, "c"
"""
    table, frame = read(written(tmp_path, text, "data.arff"), target="class")
    assert frame.rows() == [(1.5, "1", "a, b"), (None, "2", "c")]
    assert table.features == ["wind speed", "day"]


def test_nested_values_are_named_alike_in_json_and_parquet(tmp_path):
    nested = pl.DataFrame({"a": [{"b": 1.5, "c": [2.5, 3.5]}, {"b": 0.5, "c": [4.5]}]})
    nested.write_parquet(tmp_path / "data.parquet")
    expected = {"a.b": [1.5, 0.5], "a.c.0": [2.5, 4.5], "a.c.1": [3.5, None]}
    for path in tmp_path / "data.parquet", written(tmp_path, nested.write_ndjson(), "data.jsonl"):
        assert read(path)[1].to_dict(as_series=False) == expected


def test_a_json_key_may_first_appear_in_a_later_piece(tmp_path):
    text = '{"x": NaN, "on": true}\n' + '{"x": 0.5}\n' * 3_000 + '{"x": 1, "late": "a"}\n'
    frame = read(written(tmp_path, text, "data.jsonl"))[1]
    assert (frame.row(0), frame.row(-1)) == ((None, True, None), (1.0, None, "a"))


def test_pieces_are_bounded_and_a_quoted_line_break_may_span_two(tmp_path):
    rows = ["0.5,a\n"] * 60_000
    rows[source.piece_rows(2) - 2] = '0.5,"b\nc"\n'
    path = written(tmp_path, "x,k\n" + "".join(rows))
    table, frame = read(path)
    assert [piece.height for piece in table.pieces()] == [49_999, 10_001]
    assert frame["k"].value_counts().sort("k").rows() == [("a", 59_999), ("b\nc", 1)]


def test_rows_past_the_number_asked_for_are_not_judged(tmp_path):
    frame = read(written(tmp_path, CLEAN + "End of export\n"), target="churn", rows=160)[1]
    assert_frame_equal(frame, FRAME)


def test_another_encoding_is_asked_for(tmp_path):
    path = written(tmp_path, CLEAN.encode("cp1252"))
    with pytest.raises(DataError, match="--encoding"):
        read(path)
    assert_frame_equal(read(path, target="churn", encoding="cp1252")[1], FRAME)


REFUSED = {
    "the file is empty": "",
    "no rows of data": "a,b\n",
    "line 4: the header names 2 columns, but this row has 3": "a,b\n1,2\n\n1,2,3\n1,2\n",
    "line 4: the header names 2 columns, but this row has 1": 'a,b\n1,"x\ny"\n3\n1,z\n',
    "line 3: a quote is not closed": 'a,b\n1,x\n2,"y\n3,z\n',
    "line 2: a quote is not closed": 'a,b\n1,"x\n2,y\n3,"z"\n',
    "2 columns are named 'a'": "a,a\n1,2\n",
    "line 1: a row of numbers": "1.5,2\n3,4\n",
    "line 162: the last row holds totals": CLEAN + "Total,1,2,,\n",
    "line 2: expected one JSON object": '{"a": 1}\n{"a": \n',
    "not valid Unicode": '{"a": "\\ud800"}',
    "a JSON array": '[{"a": 1}]',
    "nested more than": '{"a":' * (MAX_NESTING + 1) + "1" + "}" * (MAX_NESTING + 1),
    "line 1: expected one JSON object": '{"a":' + "[" * 200_000,
    "line 2: longer than": "a\n" + "x" * MAX_MESSAGE_BYTES,
    "the limit is 5,000 features": ",".join(f"c{i}" for i in range(MAX_FEATURES + 9)) + "\n",
    "more than 5,000 features": "".join(f'{{"c{i}": 1}}\n' for i in range(MAX_FEATURES + 9)),
    "cannot be read": gzip.compress(CLEAN.encode())[:-40],
    "not readable as Parquet": b"PAR1 and no more",
    "damaged workbook": b"PK\x03\x04 and no more",
    "sparse ARFF": "@relation r\n@attribute a numeric\n@data\n{0 1}\n",
}


@pytest.mark.parametrize("message", REFUSED)
@pytest.mark.slow
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, message):
    with pytest.raises(DataError, match=message):
        read(written(tmp_path, REFUSED[message], "data"))


CELLS = ["", "1", "2.5", "1,5", "a", '"', "NA", "2024-01-02", "3/4/24", "true", "inf", "$1", "007"]


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), min_size=1, max_size=6))
@pytest.mark.slow
def test_any_grid_is_read_whole_or_refused(tmp_path, rows):
    path = written(tmp_path, as_csv(pl.DataFrame(rows, ["a", "b", "y"], orient="row")))
    with suppress(DataError):
        assert read(path, target="y")[1].height == sum(map(any, rows))
