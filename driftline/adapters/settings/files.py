"""How a file is read, and what a backtest writes."""

from typing import Literal

from driftline.core.settings import Configured, Count, Positive, option

Format = Literal["auto", "csv", "parquet", "jsonl", "excel", "arff"]


class FileSettings(Configured):
    rows: Count | None = option(None, "Read only the first N rows.")
    format: Format = option("auto", "The file's format.")
    separator: str | None = option(None, "What separates a CSV's cells, if it cannot be told.")
    decimal: Literal["auto", "point", "comma"] = option("auto", "The decimal mark of numbers.")
    date_format: str | None = option(None, "How times are spelt, such as '%d/%m/%Y %H:%M'.")
    missing: tuple[str, ...] = option((), "Further spellings of a missing value.")
    encoding: str = option("utf-8", "The encoding of a text file.")
    sheet: str | None = option(None, "The sheet of a workbook (the largest if not given).")
    order: Literal["check", "sort", "keep"] = option(
        "check", "Rows out of time order: refuse them, sort them, or keep the file's order."
    )


class BacktestSettings(Configured):
    label_delay: int | str = option(0, "How late each label arrives: rows, or a duration.")
    beta: Positive = option(1.0, "How many times recall outweighs precision in F-beta.")
    top_k: Count | None = option(
        None, "Rows that a panel's portfolio holds (50, or a fifth if fewer, if not given)."
    )
    periods_per_year: Positive = option(238.0, "A panel's timestamps in a year.")
    predictions: str | None = option(None, "Write each row's prediction to this CSV file.")
    report: str | None = option(None, "Write a self-contained HTML report to this file.")
    save: str | None = option(None, "Save the final state to this file.")
    json: bool = option(False, "Print the result as one JSON object.")
