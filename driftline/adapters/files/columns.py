"""Settles what each column is from the survey's evidence. Where that is unclear, it stops."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from driftline.adapters.files.grid import UNNAMED, fold
from driftline.adapters.files.readings import TIME, Flags, Numbers, Reading, Times
from driftline.adapters.files.survey import Evidence, Survey, Tally
from driftline.core.errors import DataError
from driftline.core.limits import MAX_TEXT
from driftline.inputs.values import epoch_seconds

Convert = Callable[[pl.Series], pl.Series]

FEW_VALUES = 20
THE_TIME = {"time", "timestamp", "date", "datetime", "ts", "eventtime"}
_UNIX, _SECONDS = "Unix time", "seconds"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row)$|^unnamed)|[a-z]I[dD]$")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(time|date|datetime|timestamp|epoch|ts|at)([\W_]m?s)?$")
_NOUNS: dict[type, str] = {Numbers: "a number", Times: "a time", Flags: "true or false"}
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


class Column(NamedTuple):
    name: str
    kind: str  # numeric, categorical, time, target, id, ignore or empty
    remark: str = ""
    convert: Convert = as_text
    tally: Tally | None = None


class Judge:
    def __init__(self, survey: Survey) -> None:
        self._source = survey.source
        self.notes: list[str] = []
        winners = [_flawless(evidence, Numbers) for evidence in survey.columns.values()]
        # The decimal marks of the columns that can be read in one way only.
        self._marks = {str(getattr(w[0].reading, "mark", "")) for w in winners if len(w) == 1}

    def column(self, evidence: Evidence, declared: str | None) -> Column:
        name = evidence.name
        if declared == "ignore":
            return Column(name, "ignore", "on request")
        if declared == "categorical":
            return self.categories(evidence)
        if declared == "numeric":
            return self.numbers(evidence)
        if declared == "time":
            return self._times(evidence)
        if evidence.is_empty:
            self.notes += [f"Column {name!r} has no values."] * (not name.startswith(UNNAMED))
            return Column(name, "empty")
        if _is_numeric_stamp(evidence):
            return self._times(evidence)
        if reason := _why_an_id(evidence):
            return Column(name, "ignore", f"an id: {reason}")
        return self._inferred(evidence)

    def categories(self, evidence: Evidence) -> Column:
        if cell := evidence.too_long:
            problem = f"column {evidence.name!r} holds more than {MAX_TEXT:,} characters"
            raise self._source.error(f"{problem}; {_override(evidence, 'ignore')}", cell.line)
        return Column(evidence.name, "categorical")

    def numbers(self, evidence: Evidence) -> Column:
        tally = self._only(evidence, Flags if evidence.dtype == pl.Boolean else Numbers)
        return Column(evidence.name, "numeric", str(tally.reading), _finite(tally.reading), tally)

    def usual_reading(self, evidence: Evidence) -> Tally | None:
        """The reading that most cells fit, unless the others look like categories, not dirt."""
        best = max(evidence.tallies, key=lambda tally: tally.share, default=None)
        if best is None or best.share < 0.1 or evidence.is_nominal:
            return None
        few = evidence.sample.n_unique() <= FEW_VALUES
        if best.share < 0.5 or (best.share < 0.9 and best.misfits >= 10 and few):
            self.notes.append(
                f"Column {evidence.name!r} is read as categories, although {best.share:.0%} of its "
                f"cells hold {_NOUNS[type(best.reading)]}."
            )
            return None
        return best

    def _inferred(self, evidence: Evidence) -> Column:
        best = self.usual_reading(evidence)
        if best is None or _is_padded_code(evidence, best) or self._is_typed_code(evidence):
            return self.categories(evidence)
        if isinstance(best.reading, Flags):
            if best.misfits:
                return self.categories(evidence)
            return Column(evidence.name, "numeric", str(best.reading), best.reading.parse)
        if isinstance(best.reading, Times):
            return self._times(evidence)
        return self.numbers(evidence)

    def _is_typed_code(self, evidence: Evidence) -> bool:
        """Parquet has types, so whole numbers that it holds as text are codes."""
        is_text = self._source.format == "parquet" and evidence.dtype == pl.String
        return is_text and any(tally.whole for tally in _flawless(evidence, Numbers))

    def _times(self, evidence: Evidence) -> Column:
        best = max(reversed(evidence.tallies), key=lambda tally: tally.share, default=None)
        if best and best.share and isinstance(best.reading, Numbers):
            tally = self._only(evidence, Numbers)
            remark, to_time = _clock(tally)
            numbers = _finite(tally.reading)
            return Column(evidence.name, "time", remark, lambda c: to_time(numbers(c)), tally)
        tally = self._only(evidence, Times)
        return Column(evidence.name, "time", str(tally.reading), tally.reading.parse, tally)

    def _only(self, evidence: Evidence, kind: type[Reading]) -> Tally:
        """The one reading of this kind that every cell fits."""
        flawless = _flawless(evidence, kind)
        if not flawless:
            raise self._dirty(evidence, kind)
        one, other = flawless[0], flawless[-1]
        cell = evidence.disagreement.get((one.reading, other.reading))
        if cell is None or (kind is Times and self._source.settings.date_format):
            return one
        if kind is Numbers:
            if self._marks == {","}:
                return other
            hints_at_commas = (
                "," in self._marks or "," in cell.text or self._source.separator == ";"
            )
            if self._marks == {"."} or not hints_at_commas:
                return one
            doubt = "has a decimal mark or a thousands mark; give --decimal comma or point"
        else:
            doubt = "has the day or the month first; give --date-format '%d/%m/%Y' or the like"
        problem = f"cannot tell whether {cell.text!r} in column {evidence.name!r} {doubt}"
        raise self._source.error(problem, cell.line)

    def _dirty(self, evidence: Evidence, kind: type[Reading]) -> DataError:
        tallies = [tally for tally in evidence.tallies if isinstance(tally.reading, kind)]
        best = min(tallies, key=lambda tally: tally.misfits, default=None)
        cell = (best and best.first_misfit) or evidence.first
        if cell is None:
            return self._source.error(f"column {evidence.name!r} has no values")
        others = f" (and {best.misfits - 1:,} more)" if best and best.misfits > 1 else ""
        advice = "give --date-format" if kind is Times else _override(evidence, "categorical")
        return self._source.error(
            f"{cell.text!r} in column {evidence.name!r} is not {_NOUNS[kind]}{others}; "
            f"correct it, name it with --missing, or {advice}",
            cell.line,
        )


def _override(evidence: Evidence, kind: str) -> str:
    if evidence.is_target:
        return "give --task classify"
    return f"give --columns '{evidence.name}={kind}'"


def _flawless(evidence: Evidence, kind: type[Reading]) -> list[Tally]:
    return [t for t in evidence.tallies if isinstance(t.reading, kind) and not t.misfits]


def _finite(reading: Reading) -> Convert:
    def convert(cells: pl.Series) -> pl.Series:
        values = reading.parse(cells).cast(pl.Float64)
        is_finite = np.isfinite(values.to_numpy())
        return values if is_finite.all() else values.set(pl.Series(~is_finite), None)

    return convert


def _is_numeric_stamp(evidence: Evidence) -> bool:
    """Whether numbers tell the time. A response_time may have the size, but not the order."""
    numbers = _flawless(evidence, Numbers)
    if not numbers or evidence.is_nominal or not _TIME_NAME.search(evidence.name):
        return False
    clock, is_plainly_named = _clock(numbers[0])[0], fold(evidence.name) in THE_TIME
    if numbers[0].first_step_back:
        return clock == _UNIX or (is_plainly_named and clock != _SECONDS)
    return is_plainly_named or clock != _SECONDS


def _why_an_id(evidence: Evidence) -> str | None:
    sample, numbers = evidence.sample, _flawless(evidence, Numbers)
    if len(sample) <= FEW_VALUES or evidence.dtype.is_temporal():
        return None
    if any(isinstance(tally.reading, Times) and tally.share > 0.5 for tally in evidence.tallies):
        return None
    if numbers and numbers[0].consecutive:
        return "it counts the rows"
    is_text = all(tally.share < 0.5 for tally in evidence.tallies)
    is_named = _ID_NAME.search(evidence.name) and (not numbers or numbers[0].whole)
    if (is_text or is_named) and sample.n_unique() >= 0.99 * len(sample):
        return "every row has its own value"
    return None


def _is_padded_code(evidence: Evidence, tally: Tally) -> bool:
    """Digits of one length with leading zeros, like 007 or a postcode."""
    sample = evidence.sample
    if not tally.whole or sample.dtype != pl.String or not sample.str.contains(r"^0\d{2,}$").any():
        return False
    return sample.filter(sample.str.contains(r"^[\d.,]+$")).str.len_bytes().n_unique() == 1


def _clock(tally: Tally) -> tuple[str, Convert]:
    """How a column of numbers tells the time, judged by their size."""
    if tally.whole and 19_000_101 <= tally.low <= tally.high <= 21_001_231:
        ends = pl.Series([str(int(tally.low)), str(int(tally.high))])
        digits = Times("as YYYYMMDD", ("%Y%m%d",))
        if not digits.parse(ends).null_count():
            return str(digits), lambda values: digits.parse(values.cast(pl.Int64))
    if 30_000 <= tally.low <= tally.high <= 60_000:
        return "spreadsheet days", lambda days: _at(((days - _SPREADSHEET_EPOCH) * 86_400).round())
    low, high = epoch_seconds(tally.low), epoch_seconds(tally.high)
    remark = _UNIX if 5e8 < low <= high < 5e9 else _SECONDS
    per_second = tally.high / high if high else 1
    return remark, lambda values: _at(values / per_second)


def _at(seconds: pl.Series) -> pl.Series:
    return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(TIME)
