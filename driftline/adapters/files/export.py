"""A saved state's labelled and waiting rows, as a table with the user's own names and values."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from driftline.adapters.files.predictions import spreadsheet_text
from driftline.core.atomic import atomic_write
from driftline.pipeline.row_store import WAITING
from driftline.state import schema

_PIECE = 65_536


def write_rows(state: schema.State, path: str) -> tuple[int, int]:
    """Returns how many rows are labelled, and how many wait."""
    is_csv = Path(path).suffix.lower() == ".csv"
    spelt = spreadsheet_text if is_csv else str
    # Python's text may hold half a surrogate pair, which UTF-8 cannot.
    frame = _frame(state, lambda value: spelt(value).encode(errors="backslashreplace").decode())
    with atomic_write(path) as file:
        if not is_csv:
            frame.write_parquet(file)
        # Through Python's own write, so that a full disk is an OSError with the file's name.
        for start in range(0, max(frame.height, 1), _PIECE) if is_csv else ():
            file.write(frame.slice(start, _PIECE).write_csv(include_header=not start).encode())
    labelled = len(state["labelled_rows"]["number"])
    return labelled, frame.height - labelled


def _frame(state: schema.State, text: Any) -> pl.DataFrame:
    labelled: Any = state["labelled_rows"]
    served: Any = state["served_rows"]
    waits = served["labelled_at"] == WAITING
    order = np.argsort(np.append(labelled["number"], served["number"][waits]))
    columns, settings, ids = state["columns"], state["settings"], state["ids"]
    codes = state["classes"]["codes"]
    classes = [state["classes"]["labels"][i] for i in np.argsort(codes) if codes[i] >= 0]

    def field(name: str) -> np.ndarray:
        return np.concatenate([labelled[name], served[name][waits]])[order]

    def spelt(cells: np.ndarray, values: list[Any] | None) -> pl.Series:
        series = pl.Series(cells).fill_nan(None)
        if values is None:
            return series
        is_alike = len(set(map(type, values))) == 1 and isinstance(values[0], float | int)
        table = (
            pl.Series(values) if is_alike else pl.Series(list(map(text, values)), dtype=pl.String)
        )
        return table.gather(series.cast(pl.Int64))

    numbers, x, answer = field("number"), field("features"), field("answer")
    id_of = dict(zip(ids["recent_numbers"].tolist(), ids["recent"], strict=True))
    id_of.update(zip(ids["waiting_numbers"].tolist(), ids["waiting"], strict=True))
    known = [text(id_of[number]) if number in id_of else None for number in numbers.tolist()]
    table = {settings["id_field"]: pl.Series(known, dtype=pl.String)}
    if columns["time"]:
        micros = (spelt(field("time"), None) * 1e6).round().cast(pl.Int64, strict=False)
        table[columns["time"]] = micros.cast(pl.Datetime("us", "UTC"))
    features = zip(x.T, columns["names"], columns["kinds"], columns["categories"], strict=False)
    for cells, name, kind, categories in features:
        if kind != "clock":
            table[name] = spelt(cells, categories if kind == "categorical" else None)
    arrival = pl.Series(field("labelled_at"))
    ours = {
        settings["target"] or "label": spelt(field("label"), classes or None),
        "row": pl.Series(numbers),
        "labelled_at": arrival.set(arrival < 0, None),
        "prediction": spelt(field("prediction"), classes or None),
        **{f"p_{label}": spelt(answer[:, code], None) for code, label in enumerate(classes)},
        "model_version": pl.Series(field("model_version")),
    }
    for name, series in ours.items():
        while name in table:  # the user's own columns keep their names
            name += "_"
        table[name] = series
    return pl.DataFrame({text(name): series for name, series in table.items()})
