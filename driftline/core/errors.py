"""Errors that a user can act on. Each message is one line that names the cause."""

from collections.abc import Iterable


class DriftlineError(Exception):
    """Base of every error that the command line shows without a traceback."""


class SettingError(DriftlineError, ValueError):
    """An unknown or invalid option."""


class DataError(DriftlineError, ValueError):
    """Input that cannot be used."""


class StateError(DriftlineError, ValueError):
    """Saved state that cannot be written or read."""


class RowError(DataError):
    """One bad row or label; `index` is its place in the call."""

    def __init__(self, index: int, field: str, reason: str, is_label: bool = False) -> None:
        super().__init__(index, field, reason, is_label)
        self.index, self.field, self.reason, self.is_label = index, field, reason, is_label

    def __str__(self) -> str:
        kind = "label" if self.is_label else "row"
        return f"{kind} {self.index}, field {self.field!r}: {self.reason}"


def unknown(kind: str, name: object, valid: Iterable[str]) -> SettingError:
    return SettingError(f"unknown {kind} {name!r}; choose from: {', '.join(valid) or '(none)'}")
