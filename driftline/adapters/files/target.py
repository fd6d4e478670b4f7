"""Settles whether labels are classes or quantities, and keeps each class's spelling."""

import re
from typing import Any

import polars as pl

from driftline.adapters.files.columns import Column, Convert, Judge
from driftline.adapters.files.readings import MISSING, Numbers
from driftline.adapters.files.source import Source
from driftline.adapters.files.survey import Evidence
from driftline.core.errors import unknown
from driftline.core.limits import MAX_CLASSES
from driftline.inputs.targets import sort_order
from driftline.inputs.values import as_key, plain

MOST_GUESSED_CLASSES = 100  # more distinct whole numbers than this are counts
_TWO_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


def settle_target(source: Source, judge: Judge, evidence: Evidence) -> tuple[Column, list[Any]]:
    """The target's column, and its classes: none for quantities."""
    if evidence.is_empty:
        raise source.error(f"the target {evidence.name!r} has no values")
    task: str = source.settings.task
    if task == "auto":
        task = _guessed_task(judge, evidence)
    if task == "regress":
        return judge.numbers(evidence)._replace(kind="target", remark="quantities"), []

    judge.categories(evidence)
    classes = _classes(evidence)
    spellings = sorted(dict.fromkeys(classes.values()), key=sort_order)
    if len(spellings) > MAX_CLASSES:
        problem = f"the target {evidence.name!r} has more than {MAX_CLASSES:,} classes"
        raise source.error(f"{problem}; if they are quantities, give --task regress")
    positive = source.settings.positive
    if positive is not None and as_key(positive) not in map(as_key, spellings):
        raise unknown("positive class", positive, map(str, spellings))
    judge.notes += _doubts(evidence.name, spellings)
    shown = ", ".join(map(str, spellings[:6])) + ", ..." * (len(spellings) > 6)
    remark = f"{len(spellings):,} {'class' if len(spellings) == 1 else 'classes'}: {shown}"
    return Column(evidence.name, "target", remark, _converter(evidence, classes)), spellings


def _guessed_task(judge: Judge, evidence: Evidence) -> str:
    usual = judge.usual_reading(evidence)
    if usual is None or not isinstance(usual.reading, Numbers):
        return "classify"
    tally = judge.numbers(evidence).tally
    is_count = len(evidence.labels) > MOST_GUESSED_CLASSES and not any(
        re.fullmatch(r"0\d+", str(label)) for label in evidence.labels
    )
    return "classify" if tally and tally.whole and not is_count else "regress"


def _classes(evidence: Evidence) -> dict[Any, Any]:
    """Each spelling that is a label, and the class that it stands for."""
    if evidence.sample.dtype != pl.String:
        known = (label for label in evidence.labels if plain(label) is not None)
        return {label: label if isinstance(label, int | float) else str(label) for label in known}
    labels = list(evidence.labels)
    words = [label for label in labels if label.lower() not in MISSING]
    # Among regions NA is one more, but among numbers or yes and no it is a missing label.
    if {word.lower() for word in words} <= _TWO_ANSWERS or all(map(_is_number, words)):
        labels = words if len(words) > 1 else labels
    first: dict[str, str] = {}
    classes = {label: first.setdefault(_identity(label), label) for label in labels}
    if all(_WHOLE.fullmatch(label) for label in first.values()):
        return {label: int(spelling) for label, spelling in classes.items()}
    return classes


def _identity(label: str) -> str:
    if label.lower() in _TWO_ANSWERS and len(label) > 1:
        return label.lower()
    return re.sub(r"(?<=\d)\.0+$", "", label) if _is_number(label) else label


def _is_number(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", label))


def _converter(evidence: Evidence, classes: dict[Any, Any]) -> Convert:
    if evidence.dtype.is_float():
        return lambda cells: cells.cast(pl.Float64).fill_nan(None)
    if evidence.dtype.is_integer() or evidence.dtype == pl.Boolean:
        return lambda cells: cells
    if evidence.sample.dtype != pl.String:
        return lambda cells: cells.cast(pl.String)
    return lambda cells: cells.cast(pl.String).replace_strict(classes, default=None)


def _doubts(name: str, spellings: list[Any]) -> list[str]:
    notes, seen = [], dict[str, str]()
    for spelling in map(str, spellings):
        if spelling.lower() in MISSING:
            notes.append(f"{spelling!r} is read as a class of {name!r}; if not, give --missing.")
        if (other := seen.setdefault(spelling.lower(), spelling)) != spelling:
            notes.append(f"{other!r} and {spelling!r} are read as two classes of {name!r}.")
    return notes[:3]
