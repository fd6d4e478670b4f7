"""What was served: as arrays, and as users see it, with classes spelt as in their labels."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from driftline.core.entities import Plan, holds_a_class
from driftline.core.errors import RowError
from driftline.core.state import require
from driftline.pipeline.row_store import widened_answers
from driftline.state import schema


class Answers(NamedTuple):
    """One entry per row."""

    answer: np.ndarray  # [rows, outputs]: the probabilities, or the number
    chosen: np.ndarray  # the class code or the number; NaN while nothing is known
    version: np.ndarray
    classes: np.ndarray  # how many were known

    @classmethod
    def blank(cls, size: int, outputs: int) -> "Answers":
        whole = np.empty(size, np.int64), np.empty(size, np.int64)
        return cls(np.empty((size, outputs)), np.empty(size), *whole)

    def take(self, which: Any) -> "Answers":
        return Answers(*[field[which] for field in self])

    def widened(self, outputs: int) -> "Answers":
        if self.answer.shape[1] >= outputs:
            return self
        return self._replace(answer=widened_answers(self.answer, outputs))

    def save(self) -> schema.Answers:
        return {
            "answer": self.answer,
            "prediction": self.chosen,
            "model_version": self.version,
            "classes": self.classes,
        }

    @classmethod
    def load(cls, saved: schema.Answers, size: int, outputs: int) -> "Answers":
        answers = cls(
            saved["answer"], saved["prediction"], saved["model_version"], saved["classes"]
        )
        for field, blank in zip(answers, cls.blank(0, outputs), strict=True):
            is_alike = (field.dtype, field.shape) == (blank.dtype, (size, *blank.shape[1:]))
            require(is_alike, "stored answers have the wrong shape")
        return answers


class ServedFeatures(NamedTuple):
    """The history features of some rows of a call."""

    places: np.ndarray
    plan: Plan
    classes: list[Any]
    values: np.ndarray  # [rows, plan.names]

    def among(self, kept: list[int]) -> "ServedFeatures":
        return self._replace(places=np.searchsorted(kept, self.places))

    def named(self, row: int) -> dict[str, Any]:
        """Those that are known. A float32 is given with the digits that it has."""
        names, values = self.plan.names, self.values[row]
        return {
            name: spelt(float(str(value)), self.classes if holds_a_class(name, self.plan) else ())
            for name, value in zip(names, values, strict=True)
            if math.isfinite(value)
        }


class Prediction(Struct, gc=False, omit_defaults=True, repr_omit_defaults=True):
    """`prediction` is null while no label is known. `probabilities` is null for a quantity."""

    id: Annotated[Any, Meta(extra_json_schema={"type": ["string", "integer"]})]
    prediction: Annotated[
        Any, Meta(extra_json_schema={"type": ["string", "number", "boolean", "null"]})
    ]
    probabilities: dict[Any, float] | None  # over the classes known then
    model_version: int
    histories: dict[str, Any] | None = None  # with `with_histories`, unless the id is a repeat


class Predictions:
    """The answers to a call, in order. Rejected rows have none."""

    def __init__(
        self,
        ids: Sequence[Any],
        served: Answers,
        classes: list[Any],
        rejected: list[RowError],
        features: list[ServedFeatures] | None = None,
    ) -> None:
        self.ids = ids
        self.served = served
        self.classes = classes  # the columns of `probabilities`; empty for regression
        self.rejected = rejected
        self.features = features

    @property
    def prediction(self) -> list[Any]:
        return [spelt(chosen, self.classes) for chosen in self.served.chosen.tolist()]

    @property
    def probabilities(self) -> np.ndarray:
        """[rows, classes]; NaN while nothing is known."""
        return self.served.answer[:, : len(self.classes)]

    @property
    def model_version(self) -> np.ndarray:
        return self.served.version

    @property
    def histories(self) -> dict[str, np.ndarray]:
        """With `with_histories`, each feature that a row had. See `feature_columns`."""
        return feature_columns(self.features or (), len(self))

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Prediction]:
        return self.keyed_by(self.classes)

    def __getitem__(self, index: int) -> Prediction:
        answer, chosen, version, known = self.served
        numbers = chosen.item(index), version.item(index), known.item(index)
        one = self._one(self.classes, self.ids[index], answer[index].tolist(), *numbers)
        return one if self.features is None else self._with_histories(index % len(self), one)

    def __repr__(self) -> str:
        return f"<{len(self):,} predictions, {len(self.rejected):,} rejected>"

    def keyed_by(self, names: list[Any]) -> Iterator[Prediction]:
        """Each answer, with its probabilities under these names of the classes."""
        answers = self._keyed_by(names)
        return answers if self.features is None else map(self._with_histories, count(), answers)

    def _with_histories(self, place: int, one: Prediction) -> Prediction:
        parts = self.features or []
        if at := bisect_right(parts, place, key=lambda part: part.places[0]):
            for row in np.flatnonzero(parts[at - 1].places == place).tolist():
                one.histories = parts[at - 1].named(row)
        return one

    def _keyed_by(self, names: list[Any]) -> Iterator[Prediction]:
        answers, chosen, versions, known = (field.tolist() for field in self.served)
        if not names or known.count(len(names)) < len(known) or math.isnan(sum(chosen)):
            return map(self._one, repeat(names), self.ids, answers, chosen, versions, known)
        # The usual case, with no Python code for each row.
        shares: Iterable[Any] = map(dict, map(zip, repeat(names), answers))
        classes = map(self.classes.__getitem__, map(int, chosen))
        return map(Prediction, self.ids, classes, shares, versions)

    def _one(
        self,
        names: list[Any],
        id: Any,
        answer: list[float],
        chosen: float,
        version: int,
        known: int,
    ) -> Prediction:
        if chosen != chosen:
            return Prediction(id, None, None, version)
        if not known:
            return Prediction(id, chosen, None, version)
        probabilities = dict(zip(names, answer[:known], strict=False))
        return Prediction(id, self.classes[int(chosen)], probabilities, version)


def feature_columns(parts: Iterable[ServedFeatures], rows: int) -> dict[str, np.ndarray]:
    """By name. Where a row lacks a feature it has NaN, or None if the feature holds a class."""
    columns: dict[str, np.ndarray] = {}
    for places, plan, classes, values in parts:
        for name, cells in zip(plan.names, values.T, strict=True):
            if is_class := holds_a_class(name, plan):
                cells = np.array([spelt(code, classes) for code in cells.tolist()], object)
            if name not in columns:
                columns[name] = np.full(rows, None) if is_class else np.full(rows, np.nan, "f4")
            elif is_class and columns[name].dtype != object:  # a third class has come
                columns[name] = np.where(np.isnan(columns[name]), None, columns[name])  # type: ignore[call-overload]
            columns[name][places] = cells
    return columns


def spelt(value: float, classes: Sequence[Any]) -> Any:
    """A class code as its label, a quantity as itself, and NaN as None."""
    if math.isnan(value):
        return None
    return classes[int(value)] if classes else value
