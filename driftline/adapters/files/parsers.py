"""Parsers of numbers, times and booleans. Each `parse` gives null for a cell of another kind."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from driftline.core.errors import SettingError

MISSING = (
    *("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"),
    *("?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "(null)", "#n/a", "#na", "#div/0!"),
    *("#value!", "#num!", "#ref!", "#name?", "#null!"),
)
TIME = pl.Datetime("us")
TEXT = (pl.String, pl.Categorical, pl.Enum)

_CURRENCY = "[$€£¥₹]"
_UNIT = re.compile(
    rf"[-(]?({_CURRENCY})\s*[-\d.,\s]+\)?|[-(\d.,\s]*\d\)?\s*([^\d\s.,)-][^\d]{{0,7}})"
)
_POINT = re.compile(r"-?(0\.\d+|\d*\.(\d\d?|\d{4,}))")
_TIMES_OF_DAY = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_TIMES_OF_DAY += [clock + zone for clock in _TIMES_OF_DAY[:2] for zone in ("%#z", " UTC")]
_DATES = {
    "year first": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"],
    "month names": ["%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"],
    "day first": ["%d/%m/%Y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y"],
    "month first": ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
}
_DATE_LIKE = (  # which a version such as 1.2.10 is not
    r"^\d{4}[-/.]\d+[-/.]\d|^\d+[-/.]\d+[-/.]\d{4}|^\d+/\d+/\d\d|^\d\d\.\d\d\.\d\d"
    r"|\d[ -][A-Za-z]{3,9}[ -]\d|^[A-Za-z]{3,9} \d+,? \d"
)


def is_missing(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(MISSING).fill_null(True)


@dataclass(frozen=True)
class NumberParser:
    mark: str = "."
    unit: str = ""  # written beside every number

    def __str__(self) -> str:
        remarks = ["decimal comma"] * (self.mark == ",") + [f"in {self.unit}"] * bool(self.unit)
        return ", ".join(remarks)

    def parse(self, cells: pl.Series) -> pl.Series:
        if cells.dtype not in TEXT:
            return _quantities(cells)
        cells = cells.cast(pl.String)
        if self.unit:
            bare = cells.str.replace(self.unit, "", literal=True).str.strip_chars()
            cells = bare.set(bare == cells, None)
        values = cells.cast(pl.Float64, strict=False)
        if self.mark == ",":
            values = values.set(cells.str.contains(".", literal=True), None)
        if values.null_count() == cells.null_count():
            return values
        odd = (values.is_null() & cells.str.contains(r"^[^A-Za-z:/]+([eE].?\d+)?$")).arg_true()
        return values.scatter(odd, self._parse_formatted(cells.gather(odd))) if len(odd) else values

    def _parse_formatted(self, text: pl.Series) -> pl.Series:
        group = "[, ']" if self.mark == "." else "[. ']"
        whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)"
        text = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-", literal=True)
        text = text.str.replace(r"^\((.*)\)$|^(.*)-$", "-${1}${2}")
        valid = text.str.contains(rf"^[-+]?{whole}([{self.mark}]\d*)?([eE][-+]?\d+)?$")
        plain = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
        return plain.set(~valid, None).cast(pl.Float64, strict=False)


@dataclass(frozen=True)
class TimeParser:
    """Dates and times in any of `formats`. Those with an offset are turned to UTC."""

    spelling: str = ""
    formats: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.spelling

    def parse(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Date or cells.dtype == pl.Datetime:
            return cells.cast(TIME)
        text = cells.cast(pl.String)
        times = pl.repeat(None, len(text), dtype=TIME, eager=True)
        while len(left := (times.is_null() & text.is_not_null()).arg_true()):
            rest = text.gather(left)
            spread = rest.gather_every(len(rest) // 16 + 1).to_frame("cell")
            tried = spread.select(_as_time(format).alias(format) for format in self.formats)
            format = min(self.formats, key=lambda format: tried[format].null_count())
            if tried[format].null_count() == spread.height:
                break
            times = times.scatter(left, rest.to_frame("cell").select(_as_time(format)).to_series())
        return times


@dataclass(frozen=True)
class BooleanParser:
    def __str__(self) -> str:
        return "true or false"

    def parse(self, cells: pl.Series) -> pl.Series:
        lower = cells.cast(pl.String).str.to_lowercase()
        return (lower == "true").set(~lower.is_in(["true", "false"]), None)


Parser = NumberParser | TimeParser | BooleanParser


def number_parsers(cells: pl.Series, decimal: str) -> Iterator[NumberParser]:
    """Those worth trying on a column that starts with these cells."""
    marks = {"auto": ".,", "point": ".", "comma": ","}[decimal]
    # A point that cannot be a thousands mark rules the decimal comma out, which saves time.
    has_point = any(map(_POINT.fullmatch, cells.slice(0, 50).to_list()))
    if decimal == "auto" and has_point and not cells.str.contains(",", literal=True).any():
        marks = "."
    yield from map(NumberParser, marks)
    # A few values such as 2D and 3D are categories, not measurements.
    if (match := _UNIT.fullmatch(cells[0])) and cells.n_unique() > 20:
        yield from (NumberParser(mark, match[1] or match[2]) for mark in marks)


def time_parsers(cells: pl.Series, date_format: str | None) -> Iterator[TimeParser]:
    if date_format:
        yield _custom_parser(date_format.replace(".%f", "%.f"))  # Python's spelling of fractions
    if cells.str.contains(_DATE_LIKE).any():
        for spelling, dates in _DATES.items():
            if not (date_format and spelling in ("day first", "month first")):
                timed = [
                    f"{d}{gap}{clock}" for d in dates for gap in " T" for clock in _TIMES_OF_DAY
                ]
                yield TimeParser(spelling, (*dates, *timed))


def _custom_parser(date_format: str) -> TimeParser:
    # A format of the date alone also covers times of day written after it.
    clocks = [] if re.search("%[HIMSTRXsc+]", date_format) else _TIMES_OF_DAY
    times = TimeParser(date_format, (date_format, *(f"{date_format} {clock}" for clock in clocks)))
    try:
        times.parse(pl.Series(["-"]))
    except pl.exceptions.PolarsError as error:
        raise SettingError(f"invalid date_format {date_format!r}: {error}") from None
    return times


def _as_time(format: str) -> pl.Expr:
    time = pl.col("cell").str.to_datetime(format, time_unit="us", strict=False).cast(TIME)
    return pl.when(time.dt.year() >= 1_000).then(time)  # or %Y would take 24 as the year 24


def _quantities(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Time:
        cells = cells.cast(pl.Duration("ns"))
    if cells.dtype == pl.Duration:
        return cells.dt.total_seconds(fractional=True)
    return cells.cast(pl.Float64)
