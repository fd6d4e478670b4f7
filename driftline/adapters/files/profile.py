"""One pass over a whole file, to learn which parsers fit each column before any row is used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from driftline.adapters.files import parsers
from driftline.adapters.files.parsers import BooleanParser, NumberParser, Parser, TimeParser
from driftline.adapters.files.records import name_key
from driftline.adapters.files.source import LINE, InputFile, cells_of
from driftline.adapters.settings import Settings
from driftline.core.limits import MAX_CLASSES, MAX_FEATURES

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row)$|^unnamed)|[a-z]I[dD]$")
SAMPLE_ROWS = 5_000


class Cell(NamedTuple):
    line: int
    text: str


@dataclass
class ParseStats:
    """How one parser did on one column."""

    parser: Parser
    parsed: int = 0
    failures: int = 0
    first_failure: Cell | None = None
    low: float = np.inf
    high: float = -np.inf
    last: float = -np.inf
    whole: bool = True
    consecutive: bool = True
    first_decrease: Cell | None = None

    @property
    def share(self) -> float:
        return self.parsed / max(self.parsed + self.failures, 1)

    def add(self, cells: pl.Series, lines: pl.Series) -> np.ndarray:
        """Count one piece, and return its values as numbers."""
        parsed = self.parser.parse(cells)
        if parsed.null_count() > cells.null_count():
            failures = (parsed.is_null() & ~parsers.is_missing(cells.cast(pl.String))).arg_true()
            self.failures += len(failures)
            if len(failures) and not self.first_failure:
                self.first_failure = _cell(cells, lines, failures[0])
        values = parsed.cast(pl.Float64).to_numpy()
        known = np.flatnonzero(np.isfinite(values))
        if len(known):
            self._update_range(values[known], known, cells, lines)
        return values

    def _update_range(
        self, values: np.ndarray, places: np.ndarray, cells: pl.Series, lines: pl.Series
    ) -> None:
        if not self.first_decrease:
            steps = np.diff(values, prepend=self.last if self.parsed else values[0] - 1)
            self.consecutive &= bool((steps == 1).all())
            for place in places[steps < 0][:1]:
                self.first_decrease = _cell(cells, lines, int(place))
        self.whole = self.whole and bool((values == np.floor(values)).all())
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.parsed += len(values)
        self.last = values[-1]


class ColumnProfile:
    """What is known about one column."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self._settings = name, settings
        self.is_target = name_key(name) == name_key(settings.target or "")
        self.labels: dict[Any, None] = {}  # the target's distinct cells, until there are too many
        self.dtype: pl.DataType = pl.Null()
        self.filled = 0
        self.parse_stats: list[ParseStats] = []
        self.sample = pl.Series()  # its first cells that are not empty
        self.disagreement: dict[tuple[Parser, Parser], Cell] = {}
        self.first: Cell | None = None
        # Of the cells with the least hashes: a sample that has all the repeats of its values.
        self._least_hashes = pl.Series(dtype=pl.UInt64)

    @property
    def is_unique(self) -> bool:
        """Whether hardly a value comes twice in the whole file. Not known of plain numbers."""
        return self._least_hashes.n_unique() >= 0.99 * len(self._least_hashes) > 0

    @property
    def is_empty(self) -> bool:
        """Whether every cell is blank, or one of the spellings of a missing value."""
        return not self.is_nominal and not any(t.parsed or t.failures for t in self.parse_stats)

    @property
    def is_nominal(self) -> bool:
        """Whether the file itself calls it categories."""
        return self.dtype in (pl.Categorical, pl.Enum)

    def stats_of(self, kind: type[Parser]) -> list[ParseStats]:
        return [stats for stats in self.parse_stats if isinstance(stats.parser, kind)]

    def exact(self, kind: type[Parser]) -> list[ParseStats]:
        """Those of the parsers of this kind that read every cell."""
        return [stats for stats in self.stats_of(kind) if not stats.failures]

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
        if wanted := SAMPLE_ROWS - len(self.sample):
            self.sample.append(_filled(cells).slice(0, wanted))
        if self.is_target and len(self.labels) <= 2 * MAX_CLASSES:
            self.labels |= dict.fromkeys(cells.drop_nulls().unique(maintain_order=True))
        self.parse_stats = self.parse_stats or list(map(ParseStats, self._parsers(cells)))
        self._count(cells, lines)
        if ID_NAME.search(self.name) or not any(stats.share > 0.5 for stats in self.parse_stats):
            hashes = cells.drop_nulls().hash().bottom_k(SAMPLE_ROWS)
            self._least_hashes = self._least_hashes.append(hashes).bottom_k(SAMPLE_ROWS)

    def _parsers(self, cells: pl.Series) -> list[Parser]:
        if self.dtype in (pl.Date, pl.Datetime):
            return [TimeParser()]
        if self.dtype == pl.Boolean:
            return [BooleanParser()]
        if self.dtype not in parsers.TEXT:
            return [NumberParser()] if self.dtype.is_numeric() or self.dtype.is_temporal() else []
        start = _filled(cells).slice(0, SAMPLE_ROWS)
        is_plain = not start.cast(pl.Float64, strict=False).null_count()
        if is_plain and not self._settings.date_format:
            return list(parsers.number_parsers(start, self._settings.decimal))
        start = cells.filter(~parsers.is_missing(cells)).head(SAMPLE_ROWS)
        if start.is_empty():
            return []
        numbers = parsers.number_parsers(start, self._settings.decimal)
        booleans = [BooleanParser()] * start.str.contains("^(?i:true|false)$").any()
        return [*numbers, *parsers.time_parsers(start, self._settings.date_format), *booleans]

    def _count(self, cells: pl.Series, lines: pl.Series) -> None:
        values = [(stats, stats.add(cells, lines)) for stats in self.parse_stats]
        exact = [pair for pair in values if not pair[0].failures]
        for place, (one, ours) in enumerate(exact):
            for other, theirs in exact[place + 1 :]:
                for index in np.flatnonzero((ours < theirs) | (ours > theirs))[:1]:
                    cell = _cell(cells, lines, int(index))
                    self.disagreement.setdefault((one.parser, other.parser), cell)
        # The first parser stays, so that numbers further down a column of words are noticed.
        best = max((stats.share for stats in self.parse_stats), default=0)
        self.parse_stats[1:] = [t for t in self.parse_stats[1:] if t.share > max(best - 0.1, 0.1)]


class FileProfile:
    def __init__(self, source: InputFile, pieces: Iterable[pl.DataFrame]) -> None:
        self.source = source
        self.size = 0
        self.columns: dict[str, ColumnProfile] = {}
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
                self.columns[name] = ColumnProfile(name, self.source.settings)
            self.columns[name].add(cells_of(piece, name), piece[LINE])


def _filled(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls() if cells.null_count() else cells


def _cell(cells: pl.Series, lines: pl.Series, index: int) -> Cell:
    text = str(cells[index])
    return Cell(lines[index], text if len(text) <= 60 else text[:57] + "...")
