"""What one cell or label means, however its source spelt it."""

import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from driftline.core.limits import MAX_TEXT

_TRUTH = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?")
_FRACTION = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")


class BadValue(ValueError):
    """Says what is wrong with a value; the caller knows its row and field."""


def plain(value: Any) -> Any:
    """A Python scalar for a numpy or decimal one, and None for every kind of missing."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, str):
        return value or None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def as_key(value: Any) -> str:
    """The identity of a class or category: 1, 1.0, "1" and true are the same one."""
    text = as_text(value)
    return _TRUTH.get(text, text)


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise BadValue(f"expected text or a number, got {type(value).__name__}")
    if len(text := str(value)) > MAX_TEXT:
        raise BadValue(f"longer than the limit of {MAX_TEXT:,} characters")
    return text


def as_number(value: Any) -> float:
    try:
        return float(_TRUTH.get(value, value))
    except (TypeError, ValueError, OverflowError):
        raise BadValue(f"expected a number, got {value!r:.60}") from None


def as_seconds(value: Any) -> float:
    """Seconds since 1970. A time with no zone counts as UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value) if "-" in value else float(value)
        except ValueError:
            raise BadValue(f"expected an ISO 8601 time, got {value!r:.60}") from None
    if isinstance(value, date):
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return float(epoch_seconds(as_number(value)))


def epoch_seconds(number: Any) -> Any:
    """Numbers too large to be seconds are milli-, micro- or nanoseconds."""
    size = abs(number)
    return number / 1000.0 ** (1 * (size > 1e11) + 1 * (size > 1e14) + 1 * (size > 1e17))


def kind_of(value: Any) -> str:
    """The kind of column that begins with this value. Quoted whole numbers are codes."""
    if isinstance(value, date):
        return "time"
    if not isinstance(value, str) or _FRACTION.fullmatch(value):
        return "numeric"
    return "time" if _ISO_DATE.fullmatch(value) else "categorical"
