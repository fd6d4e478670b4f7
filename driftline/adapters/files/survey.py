"""One pass over a whole file, to learn which spellings fit each column before any row is used."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftline.adapters.files import readings
from driftline.adapters.files.grid import fold
from driftline.adapters.files.readings import Flags, Numbers, Reading, Times
from driftline.adapters.files.source import LINE, Source, cells_of
from driftline.adapters.settings import Settings
from driftline.core.limits import MAX_CLASSES, MAX_FEATURES, MAX_TEXT

SAMPLE_ROWS = 5_000


class Cell(NamedTuple):
    line: int
    text: str


@dataclass
class Tally:
    """How one reading fared on one column."""

    reading: Reading
    fits: int = 0
    misfits: int = 0
    first_misfit: Cell | None = None
    low: float = np.inf
    high: float = -np.inf
    last: float = -np.inf
    whole: bool = True
    consecutive: bool = True
    first_step_back: Cell | None = None

    @property
    def share(self) -> float:
        return self.fits / max(self.fits + self.misfits, 1)

    def add(self, cells: pl.Series, lines: pl.Series) -> np.ndarray:
        """Count one piece, and return its values as numbers."""
        parsed = self.reading.parse(cells)
        if parsed.null_count() > cells.null_count():
            misfits = (parsed.is_null() & ~readings.is_missing(cells.cast(pl.String))).arg_true()
            self.misfits += len(misfits)
            if len(misfits) and not self.first_misfit:
                self.first_misfit = _cell(cells, lines, misfits[0])
        values = parsed.cast(pl.Float64).to_numpy()
        known = np.flatnonzero(np.isfinite(values))
        if len(known):
            self._describe(values[known], known, cells, lines)
        return values

    def _describe(
        self, values: np.ndarray, places: np.ndarray, cells: pl.Series, lines: pl.Series
    ) -> None:
        if not self.first_step_back:
            steps = np.diff(values, prepend=self.last if self.fits else values[0] - 1)
            self.consecutive &= bool((steps == 1).all())
            for place in places[steps < 0][:1]:
                self.first_step_back = _cell(cells, lines, int(place))
        self.whole = self.whole and bool((values == np.floor(values)).all())
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.fits += len(values)
        self.last = values[-1]


class Evidence:
    """What is known about one column."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._settings = name, settings
        self.is_target = fold(name) == fold(settings.target or "")
        self.labels: dict[Any, None] = {}  # the target's distinct cells, until there are too many
        self.dtype: pl.DataType = pl.Null()
        self.filled = 0
        self.tallies: list[Tally] = []
        self.sample = pl.Series()  # its first cells that are not empty
        self.disagreement: dict[tuple[Reading, Reading], Cell] = {}
        self.first: Cell | None = None
        self.too_long: Cell | None = None

    @property
    def is_empty(self) -> bool:
        """Whether every cell is blank, or one of the spellings of a missing value."""
        return not self.is_nominal and not any(t.fits or t.misfits for t in self.tallies)

    @property
    def is_nominal(self) -> bool:
        """Whether the file itself calls it categories."""
        return self.dtype in (pl.Categorical, pl.Enum)

    def add(self, cells: pl.Series, lines: pl.Series) -> None:
        if cells.null_count() == len(cells) or cells.dtype == pl.Binary:
            return
        if not self.filled:
            self.dtype, self.sample = cells.dtype, cells.clear()
            first = cells.null_count() and cells.is_not_null().arg_max()
            self.first = _cell(cells, lines, first or 0)
        if cells.dtype in (pl.Categorical, pl.Enum):
            cells, self.sample = cells.cast(pl.String), self.sample.cast(pl.String)
        self.filled += len(cells) - cells.null_count()
        if room := SAMPLE_ROWS - len(self.sample):
            self.sample.append(_filled(cells).slice(0, room))
        if self.is_target and len(self.labels) <= 2 * MAX_CLASSES:
            self.labels |= dict.fromkeys(cells.drop_nulls().unique(maintain_order=True))
        self.tallies = self.tallies or [Tally(reading) for reading in self._readings(cells)]
        self._count(cells, lines)
        has_words = cells.dtype == pl.String and any(tally.misfits for tally in self.tallies)
        if has_words and not self.too_long:
            for index in (cells.str.len_chars() > MAX_TEXT).arg_true()[:1]:
                self.too_long = _cell(cells, lines, index)

    def _readings(self, cells: pl.Series) -> list[Reading]:
        if self.dtype in (pl.Date, pl.Datetime):
            return [Times()]
        if self.dtype == pl.Boolean:
            return [Flags()]
        if self.dtype not in readings.TEXT:
            return [Numbers()] if self.dtype.is_numeric() or self.dtype.is_temporal() else []
        start = _filled(cells).slice(0, SAMPLE_ROWS)
        is_plain = not start.cast(pl.Float64, strict=False).null_count()
        if is_plain and not self._settings.date_format:
            return list(readings.number_readings(start, self._settings.decimal))
        start = cells.filter(~readings.is_missing(cells)).head(SAMPLE_ROWS)
        if start.is_empty():
            return []
        numbers = readings.number_readings(start, self._settings.decimal)
        flags = [Flags()] * start.str.contains("^(?i:true|false)$").any()
        return [*numbers, *readings.time_readings(start, self._settings.date_format), *flags]

    def _count(self, cells: pl.Series, lines: pl.Series) -> None:
        values = [(tally, tally.add(cells, lines)) for tally in self.tallies]
        flawless = [pair for pair in values if not pair[0].misfits]
        for place, (one, ours) in enumerate(flawless):
            for other, theirs in flawless[place + 1 :]:
                for index in np.flatnonzero((ours < theirs) | (ours > theirs))[:1]:
                    cell = _cell(cells, lines, int(index))
                    self.disagreement.setdefault((one.reading, other.reading), cell)
        # The first reading stays, so that numbers further down a column of words are noticed.
        best = max((tally.share for tally in self.tallies), default=0)
        self.tallies[1:] = [t for t in self.tallies[1:] if t.share > max(best - 0.1, 0.1)]


class Survey:
    def __init__(self, source: Source, pieces: Iterable[pl.DataFrame]) -> None:
        self.source = source
        self.size = 0
        self.columns: dict[str, Evidence] = {}
        self.first_piece = self.last_row = pl.DataFrame()
        for piece in pieces:
            self._add(piece)
        if not self.size:
            raise source.error("the file has no rows of data")

    def _add(self, piece: pl.DataFrame) -> None:
        if not self.size:
            self.first_piece = piece
        self.size += piece.height
        self.last_row = piece.tail(1)
        if len(self.columns.keys() | piece.columns) > MAX_FEATURES + 4:
            raise self.source.error(f"more than {MAX_FEATURES:,} features")
        for name in piece.columns[1:]:
            if name not in self.columns:
                self.columns[name] = Evidence(name, self.source.settings)
            self.columns[name].add(cells_of(piece, name), piece[LINE])


def _filled(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls() if cells.null_count() else cells


def _cell(cells: pl.Series, lines: pl.Series, index: int) -> Cell:
    text = str(cells[index])
    return Cell(lines[index], text if len(text) <= 60 else text[:57] + "...")
