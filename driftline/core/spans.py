"""A length of stream, given in rows (`500`) or as a duration (`90s`, `15m`, `7d`)."""

import re
from typing import NamedTuple

from driftline.core.errors import SettingError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(_SECONDS)})")
_EXAMPLES = "a duration such as 500ms, 30s, 15m, 6h, 7d or 2w"


class Span(NamedTuple):
    amount: float  # seconds if timed, else rows
    timed: bool


def parse_span(value: int | str, option: str) -> Span:
    text = str(value).strip()
    if text.isdecimal():
        return Span(int(text), timed=False)
    if match := _DURATION.fullmatch(text):
        return Span(float(match[1]) * _SECONDS[match[2]], timed=True)
    raise SettingError(f"{option}: {value!r} is neither a number of rows nor {_EXAMPLES}")


def parse_seconds(value: str, option: str) -> float:
    if not _DURATION.fullmatch(str(value).strip()):
        raise SettingError(f"{option}: {value!r} is not {_EXAMPLES}")
    return parse_span(value, option).amount


def spell_span(amount: float, timed: bool) -> str:
    """In the largest unit that gives a whole number."""
    if not timed:
        return f"{amount:.0f}"
    unit = next((unit for unit in "dhm" if amount % _SECONDS[unit] == 0), "s")
    return f"{amount / _SECONDS[unit]:g}{unit}"
