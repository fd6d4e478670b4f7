"""What was served: as arrays, and as users see it, with classes spelt as in their labels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct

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


class Prediction(Struct, gc=False):
    """`prediction` is null while no label is known. `probabilities` is null for a quantity."""

    id: Annotated[Any, Meta(extra_json_schema={"type": ["string", "integer"]})]
    prediction: Annotated[
        Any, Meta(extra_json_schema={"type": ["string", "number", "boolean", "null"]})
    ]
    probabilities: dict[Any, float] | None  # over the classes known then
    model_version: int


class Predictions:
    """The answers to a call, in order. Rejected rows have none."""

    def __init__(
        self, ids: Sequence[Any], served: Answers, classes: list[Any], rejected: list[RowError]
    ) -> None:
        self.ids = ids
        self.served = served
        self.classes = classes  # the columns of `probabilities`; empty for regression
        self.rejected = rejected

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

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Prediction]:
        return self.keyed_by(self.classes)

    def __getitem__(self, index: int) -> Prediction:
        answer, chosen, version, known = self.served
        numbers = chosen.item(index), version.item(index), known.item(index)
        return self._one(self.classes, self.ids[index], answer[index].tolist(), *numbers)

    def __repr__(self) -> str:
        return f"<{len(self):,} predictions, {len(self.rejected):,} rejected>"

    def keyed_by(self, names: list[Any]) -> Iterator[Prediction]:
        """Each answer, with its probabilities under these names of the classes."""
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


def spelt(value: float, classes: Sequence[Any]) -> Any:
    """A class code as its label, a quantity as itself, and NaN as None."""
    if math.isnan(value):
        return None
    return classes[int(value)] if classes else value
