"""A file as typed pieces. Every cell has been checked before the first piece is handed out."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from driftline.adapters.files.columns import TIME_NAMES, Column, TypeInferrer
from driftline.adapters.files.formats import raw_pieces
from driftline.adapters.files.leaks import find_leaks
from driftline.adapters.files.profile import SAMPLE_ROWS, FileProfile
from driftline.adapters.files.records import name_key
from driftline.adapters.files.source import LINE, InputFile, cells_of, open_source, piece_rows
from driftline.adapters.files.target import infer_target
from driftline.adapters.settings import Settings
from driftline.core.entities import named_keys
from driftline.core.errors import DataError
from driftline.core.options import Options

_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?")


@contextmanager
def open_table(file: str, settings: Settings) -> Iterator["FileTable"]:
    with open_source(file, settings) as source:
        yield FileTable(source)


class FileTable:
    def __init__(self, source: InputFile) -> None:
        self._source, self._settings = source, source.settings
        self._profile = file_profile = FileProfile(source, raw_pieces(source))
        self.name, self.size = source.name, file_profile.size
        self.target = self._named(self._settings.target, "--target")
        self.time = self._named(self._settings.time, "--time")
        self.id = self._find(self._settings.id_field)
        if self.id in (self.target, self.time):
            self.id = None
        elif self.id is None and self._settings.id_field != Options.id_field:
            self._named(self._settings.id_field, "--id-field")
        self.task = self._settings.task
        self.classes: list[Any] = []
        self._refuse_totals()
        inferrer = TypeInferrer(file_profile)
        self.notes = inferrer.notes  # what a user should know, a sentence each
        self.columns = self._infer_columns(inferrer)
        self._needs_sorting = self._choose_time()
        self._order: np.ndarray | None = None  # if sorted: where in the file each row stood
        if self.target:
            self._note_leaks(self.target)

    @property
    def features(self) -> list[str]:
        return [
            c.name for c in self.columns.values() if c.kind in ("numeric", "categorical", "text")
        ]

    @property
    def options(self) -> dict[str, Any]:
        """The options of `Stealthy` that follow from the file."""
        kinds = ("categorical", "text", "ignore")
        columns = {c.name: c.kind for c in self.columns.values() if c.kind in kinds}
        id_field = self.id or self._settings.id_field
        while id_field in (self.target, self.time, *self.features):
            id_field += "_"
        chosen: dict[str, Any] = {"target": self.target, "time": self.time, "id_field": id_field}
        if keys := named_keys(self._settings.entities, self.columns):
            found = ([str(self._named(name, "--entities")) for name in key] for key in keys)
            chosen["entities"] = list(map("+".join, found))
        return {**chosen, "task": self.task, "columns": columns}

    def pieces(self) -> Iterator[pl.DataFrame]:
        if not self._needs_sorting:
            yield from self._typed_pieces()
            return
        frame = pl.concat(self._typed_pieces())
        times = cells_of(frame, str(self.time)).forward_fill().backward_fill().to_numpy()
        self._order = np.argsort(times, kind="stable")
        yield from frame[self._order].iter_slices(piece_rows(frame.width))

    def frame(self) -> pl.DataFrame:
        return pl.concat(self.pieces())

    def places(self, numbers: Sequence[int]) -> np.ndarray:
        """Where in the file these consecutive rows of `pieces` stand, from 0."""
        served = np.arange(numbers[0], numbers[-1] + 1)
        return served if self._order is None else self._order[served]

    def _typed_pieces(self) -> Iterator[pl.DataFrame]:
        left = self.size  # the file may have grown since it was profiled
        first = self._profile.first_piece
        for raw in [first] if first.height == left else raw_pieces(self._source):
            yield self._typed(raw.head(left))
            if (left := left - raw.height) <= 0:
                return
        raise self._source.error("the file changed while it was read")

    def _typed(self, raw: pl.DataFrame) -> pl.DataFrame:
        used = (
            column for column in self.columns.values() if column.kind not in ("ignore", "empty")
        )
        return pl.DataFrame({c.name: c.convert(cells_of(raw, c.name)) for c in used})

    def _find(self, name: str) -> str | None:
        """The column of this name, or else the one that differs only in case and spacing."""
        alike = [other for other in self._profile.columns if name_key(other) == name_key(name)]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def _named(self, name: str | None, flag: str) -> str | None:
        if name is None:
            return None
        if found := self._find(name):
            return found
        names = ", ".join(islice(self._profile.columns, 50))
        more = ", ..." * (len(self._profile.columns) > 50)
        raise DataError(f"{self.name} has no column {name!r} ({flag}); it has: {names}{more}")

    def _infer_columns(self, inferrer: TypeInferrer) -> dict[str, Column]:
        declared = {self._named(n, "--columns"): k for n, k in self._settings.columns.items()}
        if self.time and self.time == self.target:
            raise DataError(f"{self.time!r} cannot be both the target and the time")
        self.time = self.time or next((n for n in declared if declared[n] == "time"), None)
        declared[self.time] = "time"
        columns = {}
        for name, profile in self._profile.columns.items():
            if name == self.target:
                columns[name], self.classes = infer_target(self._source, inferrer, profile)
                self.task = "classify" if self.classes else "regress"
            elif name == self.id and name not in declared:
                keep = profile.dtype.is_integer()
                columns[name] = (
                    Column(name, "id", "", pl.Series.clone) if keep else Column(name, "id")
                )
            else:
                columns[name] = inferrer.column(profile, declared.get(name))
        if self.id and columns[self.id].kind != "id":
            self.id = None
        return columns

    def _choose_time(self) -> bool:
        """Choose the rows' time, and say whether they must be sorted by it."""
        times = {c.name: c.stats for c in self.columns.values() if c.kind == "time" and c.stats}
        named = [name for name in times if name_key(name) in TIME_NAMES]
        ordered = [name for name, stats in times.items() if not stats.first_decrease]
        self.time = self.time or next(iter(named + ordered), None)
        for name in times.keys() - {self.time}:
            why = "a second timestamp" if self.time else "a timestamp, out of time order"
            self.columns[name] = Column(name, "ignore", why)
        cell = times[self.time].first_decrease if self.time else None
        if cell is None:
            return False
        problem = f"rows are out of time order: {self.time!r} goes back to {cell.text!r}"
        if self._settings.order == "check":
            raise self._source.error(f"{problem}; give --order sort, or --order keep", cell.line)
        self.notes.append(f"At {self._source.place(cell.line)}, {problem}.")
        return self._settings.order == "sort"

    def _refuse_totals(self) -> None:
        row = self._profile.last_row
        for name, cell in row.row(0, named=True).items():
            is_total = isinstance(cell, str) and _TOTAL.fullmatch(cell) and self.size > 2
            if is_total and (self._profile.columns[name].sample == cell).sum() <= 1:
                problem = f"the last row holds totals; remove it, or give --rows {self.size - 1}"
                raise self._source.error(problem, row[LINE][0])

    def _note_leaks(self, target: str) -> None:
        sample = self._typed(self._profile.first_piece.head(4 * SAMPLE_ROWS))
        for name in find_leaks(sample, self.features, target, self.task)[:5]:
            self.notes.append(
                f"Column {name!r} gives away the target. If it is not known when the prediction is "
                f"made, the scores are too good: leave it out with --columns '{name}=ignore'."
            )
