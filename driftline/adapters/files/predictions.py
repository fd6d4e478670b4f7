"""The `--predictions` file."""

import re
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from driftline.pipeline.output import Predictions

_FORMULA = re.compile(r"[=+\-@\t\r].", re.DOTALL)
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def spreadsheet_text(label: Any) -> str:
    """As it is spelt, but after an apostrophe if a spreadsheet would run it as a formula."""
    text = str(label)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class PredictionWriter:
    def __init__(self, file: BinaryIO, classes: list[Any]) -> None:
        """`classes` are all that the file holds, so that the columns are known from the start."""
        self._file, self._classes = file, classes
        self._has_header = False

    def write(self, rows: np.ndarray, predictions: Predictions) -> None:
        chosen = pl.Series(predictions.served.chosen).fill_nan(None)
        columns = {"row": pl.Series(rows), "prediction": chosen}
        if self._classes:
            spellings = pl.Series(list(map(spreadsheet_text, predictions.classes)), dtype=pl.String)
            columns["prediction"] = spellings.gather(chosen.cast(pl.Int64))
        known = dict(zip(predictions.classes, predictions.probabilities.T, strict=True))
        for label in self._classes:
            shares = pl.Series(known.get(label, np.zeros(len(rows))))
            columns[f"p_{label}"] = shares.set(chosen.is_null(), None)
        # Through Python's own write, so that a full disk is an OSError with the file's name.
        text = pl.DataFrame(columns).write_csv(include_header=not self._has_header)
        self._file.write(text.encode())
        self._has_header = True
