"""The `--predictions` file."""

import re
from pathlib import Path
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
    def __init__(self, file: BinaryIO, classes: list[Any], spool: Path | None = None) -> None:
        """`classes` are all that the file holds, so that the columns are known from the start.

        History features are not, so with them the rows wait in the folder `spool` until `finish`.
        """
        self._file, self._classes = file, classes
        self._has_header, self._spool = False, spool
        self._pieces: list[Path] = []
        self._names: dict[str, None] = {}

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
        if self._spool is None:
            return self._write(pl.DataFrame(columns))
        for name, values in predictions.histories.items():
            if values.dtype == object:
                cells = [None if cell is None else spreadsheet_text(cell) for cell in values]
                columns[spreadsheet_text(name)] = pl.Series(cells, dtype=pl.String)
            else:
                columns[spreadsheet_text(name)] = pl.Series(values, nan_to_null=True)
        self._names |= dict.fromkeys(columns)
        self._pieces.append(self._spool / f"{len(self._pieces)}.arrow")
        with self._pieces[-1].open("wb") as file:
            pl.DataFrame(columns).write_ipc(file)

    def finish(self) -> None:
        for path in self._pieces:
            piece = pl.read_ipc(path.read_bytes())
            cells, empty = piece.to_dict(), pl.repeat(None, piece.height, eager=True)
            self._write(pl.DataFrame({name: cells.get(name, empty) for name in self._names}))

    def _write(self, frame: pl.DataFrame) -> None:
        # Through Python's own write, so that a full disk is an OSError with the file's name.
        self._file.write(frame.write_csv(include_header=not self._has_header).encode())
        self._has_header = True
