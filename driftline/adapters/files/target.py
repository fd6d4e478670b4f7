"""Infers whether labels are classes or quantities, and keeps each class's spelling."""

import re
from typing import Any

import polars as pl

from driftline.adapters.files.columns import Column, Converter, TypeInferrer
from driftline.adapters.files.parsers import MISSING, NumberParser
from driftline.adapters.files.profile import ColumnProfile
from driftline.adapters.files.source import InputFile
from driftline.core.errors import unknown
from driftline.core.limits import MAX_CLASSES
from driftline.inputs.targets import sort_order
from driftline.inputs.values import as_key, plain

MAX_GUESSED_CLASSES = 100  # more distinct whole numbers than this are counts
_BOOLEAN_WORDS = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


def infer_target(
    source: InputFile, inferrer: TypeInferrer, profile: ColumnProfile
) -> tuple[Column, list[Any]]:
    """The target's column, and its classes: none for quantities."""
    if profile.is_empty:
        raise source.error(f"the target {profile.name!r} has no values")
    task: str = source.settings.task
    if task == "auto":
        task = _guessed_task(inferrer, profile)
    if task == "regress":
        return inferrer.numbers(profile)._replace(kind="target", remark="quantities"), []

    inferrer.categories(profile)
    classes = _classes(profile)
    spellings = sorted(dict.fromkeys(classes.values()), key=sort_order)
    if len(spellings) > MAX_CLASSES:
        problem = f"the target {profile.name!r} has more than {MAX_CLASSES:,} classes"
        raise source.error(f"{problem}; if they are quantities, give --task regress")
    positive = source.settings.positive
    if positive is not None and as_key(positive) not in map(as_key, spellings):
        raise unknown("positive class", positive, map(str, spellings))
    inferrer.notes += _class_warnings(profile.name, spellings)
    shown = ", ".join(map(str, spellings[:6])) + ", ..." * (len(spellings) > 6)
    remark = f"{len(spellings):,} {'class' if len(spellings) == 1 else 'classes'}: {shown}"
    return Column(profile.name, "target", remark, _converter(profile, classes)), spellings


def _guessed_task(inferrer: TypeInferrer, profile: ColumnProfile) -> str:
    usual = inferrer.best_parser(profile)
    if usual is None or not isinstance(usual.parser, NumberParser):
        return "classify"
    stats = inferrer.numbers(profile).stats
    is_count = len(profile.labels) > MAX_GUESSED_CLASSES and not any(
        re.fullmatch(r"0\d+", str(label)) for label in profile.labels
    )
    return "classify" if stats and stats.whole and not is_count else "regress"


def _classes(profile: ColumnProfile) -> dict[Any, Any]:
    """Each spelling that is a label, and the class that it stands for."""
    if profile.sample.dtype != pl.String:
        known = (label for label in profile.labels if plain(label) is not None)
        return {label: label if isinstance(label, int | float) else str(label) for label in known}
    labels = list(profile.labels)
    words = [label for label in labels if label.lower() not in MISSING]
    # Among regions NA is one more, but among numbers or yes and no it is a missing label.
    if {word.lower() for word in words} <= _BOOLEAN_WORDS or all(map(_is_number, words)):
        labels = words if len(words) > 1 else labels
    first: dict[str, str] = {}
    classes = {label: first.setdefault(_canonical(label), label) for label in labels}
    if all(_WHOLE.fullmatch(label) for label in first.values()):
        return {label: int(spelling) for label, spelling in classes.items()}
    return classes


def _canonical(label: str) -> str:
    if label.lower() in _BOOLEAN_WORDS and len(label) > 1:
        return label.lower()
    return re.sub(r"(?<=\d)\.0+$", "", label) if _is_number(label) else label


def _is_number(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", label))


def _converter(profile: ColumnProfile, classes: dict[Any, Any]) -> Converter:
    if profile.dtype.is_float():
        return lambda cells: cells.cast(pl.Float64).fill_nan(None)
    if profile.dtype.is_integer() or profile.dtype == pl.Boolean:
        return lambda cells: cells
    if profile.sample.dtype != pl.String:
        return lambda cells: cells.cast(pl.String)
    return lambda cells: cells.cast(pl.String).replace_strict(classes, default=None)


def _class_warnings(name: str, spellings: list[Any]) -> list[str]:
    notes, seen = [], dict[str, str]()
    for spelling in map(str, spellings):
        if spelling.lower() in MISSING:
            notes.append(f"{spelling!r} is read as a class of {name!r}; if not, give --missing.")
        if (other := seen.setdefault(spelling.lower(), spelling)) != spelling:
            notes.append(f"{other!r} and {spelling!r} are read as two classes of {name!r}.")
    return notes[:3]
