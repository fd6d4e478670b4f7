from datetime import datetime

import numpy as np
import polars as pl
import pytest

from driftline.core.errors import DataError, SettingError
from tests.files.samples import as_csv, column, read, sample, written


def test_one_dirty_cell_far_down_is_named(tmp_path):
    cells = ["0.5"] * 70_000 + ["about 3"]
    with pytest.raises(DataError, match=r"line 70002: 'about 3' in column 'x' is not a number"):
        column(tmp_path, cells)
    assert column(tmp_path, cells, missing=("about 3",))[1][-2:] == [0.5, None]
    assert column(tmp_path, cells, columns={"x": "categorical"})[1][-2:] == cells[-2:]


@pytest.mark.slow
def test_numbers_below_a_long_run_of_words_are_noticed(tmp_path):
    with pytest.raises(DataError, match="line 2: 'pending'"):
        column(tmp_path, ["pending"] * 50_000 + ["0.5"] * 500_000)


def test_the_usual_spellings_of_a_missing_number(tmp_path):
    cells = ["1.5", "", "NA", "n/a", "NaN", "null", "?", "-", "#DIV/0!", "inf", "2"]
    assert column(tmp_path, cells)[1] == [1.5, *[None] * 9, 2.0]


@pytest.mark.parametrize(
    "cells", [["NA", "None", "EU"], ["007", "345"], ["2D", "3D"], ["1", "2", "3+"], ["1.2.10"]]
)
def test_categories_keep_their_spelling(tmp_path, cells):
    assert column(tmp_path, cells * 12)[1] == cells * 12


def test_a_doubtful_decimal_mark_is_asked_for(tmp_path):
    with pytest.raises(DataError, match=r"line 3: .*'1,234'.*--decimal"):
        column(tmp_path, ["12", "1,234"])
    assert column(tmp_path, ["12", "1,234"], decimal="point")[1] == [12, 1234]
    assert column(tmp_path, ["12", "1,234"], decimal="comma")[1] == [12, 1.234]
    assert column(tmp_path, ["12", "1.234"])[1] == [12, 1.234]
    with pytest.raises(DataError, match="--decimal"):
        read(written(tmp_path, "x;k\n1.234;a\n"))


def test_another_column_settles_the_decimal_mark(tmp_path):
    assert read(written(tmp_path, "x;y\n1.234;0,5\n"))[1].row(0) == (1234, 0.5)


def test_day_and_month_are_never_guessed(tmp_path):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(DataError, match=r"line 3: .*'01/02/2024'.*--date-format"):
        column(tmp_path, cells)
    assert column(tmp_path, cells, date_format="%d/%m/%Y")[1][1] == datetime(2024, 2, 1)
    assert column(tmp_path, cells, date_format="%m/%d/%Y")[1][1] == datetime(2024, 1, 2)
    late_proof = column(tmp_path, [cells[1]] * 60_000 + ["13/02/2024"])[1]
    assert late_proof[0] == datetime(2024, 2, 1)


@pytest.mark.parametrize(
    "cell", ["2024-03-01T02:00:00+02:00", "20240301", "1709251200", "1709251200000000", "45352"]
)
def test_a_named_time_column_may_hold_offsets_or_numbers(tmp_path, cell):
    assert column(tmp_path, [cell], time="x")[1] == [datetime(2024, 3, 1)]


def test_numbers_are_the_time_only_by_name_and_size_or_order(tmp_path):
    assert column(tmp_path, ["1709251200", "1709251260"], "created_at")[0].time == "created_at"
    assert column(tmp_path, list(map(str, range(50))), "Time")[0].time == "Time"
    assert column(tmp_path, ["45000", "31000"], "response_time")[1] == [45_000, 31_000]


def test_a_time_column_of_words_is_refused(tmp_path):
    with pytest.raises(DataError, match="line 2: 'soon' in column 'x' is not a time"):
        column(tmp_path, ["soon"], time="x")


def test_rows_out_of_time_order_are_refused_sorted_or_kept(tmp_path):
    swapped = sample(5)[[0, 3, 1, 2, 4]]
    path = written(tmp_path, as_csv(swapped))
    with pytest.raises(DataError, match="line 4: rows are out of time order"):
        read(path)
    table, frame = read(path, order="sort")
    assert frame.equals(sample(5))
    assert table.places(range(5)).tolist() == [0, 2, 3, 1, 4]
    assert read(path, order="keep")[1].equals(swapped)


def test_a_second_timestamp_is_left_out(tmp_path):
    frame = sample().select(pl.col("time").reverse().alias("signed_up"), pl.all())
    table, _ = read(written(tmp_path, as_csv(frame)))
    assert (table.time, table.columns["signed_up"].kind) == ("time", "ignore")


def test_ids_are_named_and_left_out_unless_declared(tmp_path):
    numbers = np.random.default_rng(0).permutation(160)
    ids = {"n": np.arange(160), "orderId": 7 * numbers, "ref": [f"r{n}x" for n in numbers]}
    frame = sample().hstack(pl.DataFrame({**ids, "ID": numbers, "size": 3 * numbers}))
    path = written(tmp_path, as_csv(frame))
    table, _ = read(path, target="churn")
    assert table.features == ["x", "amount", "city", "size"]
    assert table.id == "ID"
    assert all(table.columns[name].remark.startswith("an id") for name in ids)
    assert "n" in read(path, target="churn", columns={"n": "numeric"})[0].features


def test_names_are_found_in_any_case(tmp_path):
    path = written(tmp_path, "Sold At,Is Late,X\n2024-01-01,yes,1\n")
    table, _ = read(path, target="is_late", time="sold_at", columns={"x": "ignore"})
    assert (table.target, table.time, table.features) == ("Is Late", "Sold At", [])
    with pytest.raises(DataError, match=r"no column 'y' .*it has: Sold At, Is Late, X"):
        read(path, target="y")


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_name_is_never_a_pattern(tmp_path, name):
    assert column(tmp_path, ["1", "x"], name, missing=("x",))[1] == [1, None]


def test_a_files_own_types_can_be_overridden(tmp_path):
    typed = {"a": pl.Series(["1", "2"], dtype=pl.Categorical), "b": [1.0, float("nan")]}
    pl.DataFrame(typed).write_parquet(tmp_path / "data.parquet")
    frame = read(tmp_path / "data.parquet", columns={"a": "numeric", "b": "categorical"})[1]
    assert frame.rows() == [(1.0, "1"), (2.0, None)]


def test_a_column_without_values_is_named(tmp_path):
    sample().with_columns(gap=float("nan")).write_parquet(tmp_path / "data.parquet")
    table, frame = read(tmp_path / "data.parquet", target="churn")
    assert table.notes == ["Column 'gap' has no values."]
    assert "gap" not in frame.columns


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("churn", pl.col("churn").str.to_uppercase()),
        ("churn", pl.col("amount") + 9_000 * (pl.col("churn") == "yes")),
        ("churn", pl.when(pl.col("churn") == "yes").then("amount")),
        ("amount", pl.col("amount").sqrt()),
    ],
)
def test_a_feature_that_gives_away_the_target_is_named(tmp_path, target, leak):
    path = written(tmp_path, as_csv(sample().with_columns(leak=leak)))
    (note,) = read(path, target=target)[0].notes
    assert note.startswith("Column 'leak' gives away the target")


def test_runs_of_one_label_are_no_leak(tmp_path):
    frame = sample().with_columns(same=1.0).sort("churn").drop("time")
    assert read(written(tmp_path, as_csv(frame)), target="churn")[0].notes == []


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "7", "012"], ["007", "7", "012"]),
        (["1", "-1", "NA", ""], [1, -1, None, None]),
        (["1.0", "0.0", "1"], ["1.0", "0.0", "1.0"]),
        (["Yes", "no", "yes", "n/a"], ["Yes", "no", "Yes", None]),
        (["EU", "NA", "a", "A"], ["EU", "NA", "a", "A"]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
    ],
)
def test_classes_keep_their_spelling(tmp_path, cells, labels):
    table, read_labels = column(tmp_path, cells, target="x")
    assert (table.task, read_labels) == ("classify", labels)


def test_fractions_and_many_counts_are_quantities(tmp_path):
    assert column(tmp_path, ["1"] * 60_000 + ["1.5"], target="x")[0].task == "regress"
    counts = [str(3 * count) for count in range(1_500)]
    assert column(tmp_path, counts, target="x")[0].task == "regress"
    assert column(tmp_path, counts[:200], target="x", task="classify")[0].task == "classify"
    with pytest.raises(DataError, match="more than 1,000 classes"):
        column(tmp_path, counts, target="x", task="classify")


def test_an_unusable_target_is_refused(tmp_path):
    with pytest.raises(DataError, match="line 4: 'high' in column 'x' is not a number"):
        column(tmp_path, ["1.5", "2.5", "high"], target="x")
    with pytest.raises(DataError, match="has no values"):
        column(tmp_path, ["", "NA"], target="x")
    with pytest.raises(SettingError, match="choose from: a, b"):
        column(tmp_path, ["a", "b"], target="x", positive="c")
