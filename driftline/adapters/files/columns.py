"""Infers each column's kind from the file's profile. An ambiguous column is an error."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from driftline.adapters.files.parsers import TIME, BooleanParser, NumberParser, Parser, TimeParser
from driftline.adapters.files.profile import ID_NAME, ColumnProfile, FileProfile, ParseStats
from driftline.adapters.files.records import UNNAMED, name_key
from driftline.core.errors import DataError
from driftline.features.words import has_words
from driftline.inputs.values import epoch_seconds

Converter = Callable[[pl.Series], pl.Series]

FEW_VALUES = 20  # this and the shares below are rules of thumb
TIME_NAMES = {"time", "timestamp", "date", "datetime", "ts", "eventtime"}
_UNIX, _SECONDS = "Unix time", "seconds"
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(time|date|datetime|timestamp|epoch|ts|at)([\W_]m?s)?$")
_NOUNS: dict[type, str] = {
    NumberParser: "a number",
    TimeParser: "a time",
    BooleanParser: "true or false",
}
_SPREADSHEET_EPOCH = 25_569  # the serial number of 1970-01-01


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


class Column(NamedTuple):
    name: str
    kind: str  # numeric, categorical, text, time, target, id, ignore or empty
    remark: str = ""
    convert: Converter = as_text
    stats: ParseStats | None = None


class TypeInferrer:
    def __init__(self, file_profile: FileProfile) -> None:
        self._source = file_profile.source
        self.notes: list[str] = []
        candidates = [profile.exact(NumberParser) for profile in file_profile.columns.values()]
        # The decimal marks of the columns that can be read in one way only.
        self._marks = {str(getattr(w[0].parser, "mark", "")) for w in candidates if len(w) == 1}

    def column(self, profile: ColumnProfile, declared: str | None) -> Column:
        name = profile.name
        if declared == "ignore":
            return Column(name, "ignore", "on request")
        if declared == "categorical":
            return self.categories(profile)
        if declared == "text":
            return Column(name, "text")
        if declared == "numeric":
            return self.numbers(profile)
        if declared == "time":
            return self._times(profile)
        if profile.is_empty:
            self.notes += [f"Column {name!r} has no values."] * (not name.startswith(UNNAMED))
            return Column(name, "empty")
        if _is_numeric_time(profile):
            return self._times(profile)
        if reason := _id_reason(profile):
            return Column(name, "ignore", f"an id: {reason}")
        return self._infer(profile)

    def categories(self, profile: ColumnProfile) -> Column:
        return Column(profile.name, "categorical")

    def numbers(self, profile: ColumnProfile) -> Column:
        kind = BooleanParser if profile.dtype == pl.Boolean else NumberParser
        stats = self._single_parser(profile, kind)
        return Column(profile.name, "numeric", str(stats.parser), _finite(stats.parser), stats)

    def best_parser(self, profile: ColumnProfile) -> ParseStats | None:
        """The parser that most cells fit, unless the others look like categories, not typos."""
        best = max(profile.parse_stats, key=lambda stats: stats.share, default=None)
        if best is None or best.share < 0.1 or profile.is_nominal:
            return None
        few = profile.sample.n_unique() <= FEW_VALUES
        if best.share < 0.5 or (best.share < 0.9 and best.failures >= 10 and few):
            self.notes.append(
                f"Column {profile.name!r} is read as categories, although {best.share:.0%} of its "
                f"cells hold {_NOUNS[type(best.parser)]}."
            )
            return None
        return best

    def _infer(self, profile: ColumnProfile) -> Column:
        best = self.best_parser(profile)
        if best is None or _is_padded_code(profile, best) or self._is_typed_code(profile):
            return self.categories(profile)
        if isinstance(best.parser, BooleanParser):
            if best.failures:
                return self.categories(profile)
            return Column(profile.name, "numeric", str(best.parser), best.parser.parse)
        if isinstance(best.parser, TimeParser):
            return self._times(profile)
        return self.numbers(profile)

    def _is_typed_code(self, profile: ColumnProfile) -> bool:
        """Parquet has types, so whole numbers that it holds as text are codes."""
        is_text = self._source.format == "parquet" and profile.dtype == pl.String
        return is_text and any(stats.whole for stats in profile.exact(NumberParser))

    def _times(self, profile: ColumnProfile) -> Column:
        best = max(reversed(profile.parse_stats), key=lambda stats: stats.share, default=None)
        if best and best.share and isinstance(best.parser, NumberParser):
            stats = self._single_parser(profile, NumberParser)
            remark, to_time = _time_conversion(stats)
            numbers = _finite(stats.parser)
            return Column(profile.name, "time", remark, lambda c: to_time(numbers(c)), stats)
        stats = self._single_parser(profile, TimeParser)
        return Column(profile.name, "time", str(stats.parser), stats.parser.parse, stats)

    def _single_parser(self, profile: ColumnProfile, kind: type[Parser]) -> ParseStats:
        """The one parser of this kind that every cell fits."""
        exact = profile.exact(kind)
        if not exact:
            raise self._parse_error(profile, kind)
        one, other = exact[0], exact[-1]
        cell = profile.disagreement.get((one.parser, other.parser))
        if cell is None or (kind is TimeParser and self._source.settings.date_format):
            return one
        if kind is NumberParser:
            if self._marks == {","}:
                return other
            hints_at_commas = (
                "," in self._marks or "," in cell.text or self._source.separator == ";"
            )
            if self._marks == {"."} or not hints_at_commas:
                return one
            ambiguity = "has a decimal mark or a thousands mark; give --decimal comma or point"
        else:
            ambiguity = "has the day or the month first; give --date-format '%d/%m/%Y' or the like"
        problem = f"cannot tell whether {cell.text!r} in column {profile.name!r} {ambiguity}"
        raise self._source.error(problem, cell.line)

    def _parse_error(self, profile: ColumnProfile, kind: type[Parser]) -> DataError:
        best = min(profile.stats_of(kind), key=lambda stats: stats.failures, default=None)
        cell = (best and best.first_failure) or profile.first
        if cell is None:
            return self._source.error(f"column {profile.name!r} has no values")
        others = f" (and {best.failures - 1:,} more)" if best and best.failures > 1 else ""
        advice = "give --date-format" if kind is TimeParser else _advice(profile, "categorical")
        return self._source.error(
            f"{cell.text!r} in column {profile.name!r} is not {_NOUNS[kind]}{others}; "
            f"correct it, name it with --missing, or {advice}",
            cell.line,
        )


def _advice(profile: ColumnProfile, kind: str) -> str:
    if profile.is_target:
        return "give --task classify"
    return f"give --columns '{profile.name}={kind}'"


def _finite(parser: Parser) -> Converter:
    def convert(cells: pl.Series) -> pl.Series:
        values = parser.parse(cells).cast(pl.Float64)
        is_finite = np.isfinite(values.to_numpy())
        return values if is_finite.all() else values.set(pl.Series(~is_finite), None)

    return convert


def _is_numeric_time(profile: ColumnProfile) -> bool:
    """Whether numbers are timestamps. A response_time may have the size, but not the order."""
    numbers = profile.exact(NumberParser)
    if not numbers or profile.is_nominal or not _TIME_NAME.search(profile.name):
        return False
    clock, _ = _time_conversion(numbers[0])
    is_plainly_named = name_key(profile.name) in TIME_NAMES
    if numbers[0].first_decrease:
        return clock == _UNIX or (is_plainly_named and clock != _SECONDS)
    return is_plainly_named or clock != _SECONDS


def _id_reason(profile: ColumnProfile) -> str | None:
    sample, numbers = profile.sample, profile.exact(NumberParser)
    if len(sample) <= FEW_VALUES or profile.dtype.is_temporal():
        return None
    if any(stats.share > 0.5 for stats in profile.stats_of(TimeParser)):
        return None
    if numbers and numbers[0].consecutive:
        return "it counts the rows"
    is_text = all(stats.share < 0.5 for stats in profile.parse_stats)
    is_named = ID_NAME.search(profile.name) and (not numbers or numbers[0].whole)
    is_prose = (
        is_text and sample.dtype == pl.String and 2 * sum(map(has_words, sample)) > len(sample)
    )
    if ((is_text and not is_prose) or is_named) and profile.is_unique:
        return "every row has its own value"
    return None


def _is_padded_code(profile: ColumnProfile, stats: ParseStats) -> bool:
    """Digits of one length with leading zeros, like 007 or a postcode."""
    sample = profile.sample
    if not stats.whole or sample.dtype != pl.String or not sample.str.contains(r"^0\d{2,}$").any():
        return False
    return sample.filter(sample.str.contains(r"^[\d.,]+$")).str.len_bytes().n_unique() == 1


def _time_conversion(stats: ParseStats) -> tuple[str, Converter]:
    """The kind of timestamp that these numbers are, by their size, and its converter."""
    if stats.whole and 19_000_101 <= stats.low <= stats.high <= 21_001_231:
        ends = pl.Series([str(int(stats.low)), str(int(stats.high))])
        digits = TimeParser("as YYYYMMDD", ("%Y%m%d",))
        if not digits.parse(ends).null_count():
            return str(digits), lambda values: digits.parse(values.cast(pl.Int64))
    if 30_000 <= stats.low <= stats.high <= 60_000:
        return "spreadsheet days", lambda d: _datetimes(((d - _SPREADSHEET_EPOCH) * 86_400).round())
    low, high = epoch_seconds(stats.low), epoch_seconds(stats.high)
    remark = _UNIX if 5e8 < low <= high < 5e9 else _SECONDS
    per_second = stats.high / high if high else 1
    return remark, lambda values: _datetimes(values / per_second)


def _datetimes(seconds: pl.Series) -> pl.Series:
    return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(TIME)
