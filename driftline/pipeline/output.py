"""Answers as users see them: classes spelt as in their labels."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from driftline.core.errors import RowError
from driftline.pipeline.steps import Answers


class Prediction(Struct):
    id: Any
    prediction: Any  # None while nothing is known
    probabilities: dict[Any, float] | None  # over the classes known then; None for regression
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
        return map(self._one, self.ids, *[field.tolist() for field in self.served])

    def __getitem__(self, index: int) -> Prediction:
        return self._one(self.ids[index], *[field[index].tolist() for field in self.served])

    def __repr__(self) -> str:
        return f"<{len(self):,} predictions, {len(self.rejected):,} rejected>"

    def _one(
        self, id: Any, answer: list[float], chosen: float, version: int, known: int
    ) -> Prediction:
        if chosen != chosen:
            return Prediction(id, None, None, version)
        if not known:
            return Prediction(id, chosen, None, version)
        probabilities = dict(zip(self.classes, answer[:known], strict=False))
        return Prediction(id, self.classes[int(chosen)], probabilities, version)


def spelt(value: float, classes: list[Any]) -> Any:
    """A class code as its label, a quantity as itself, and NaN as None."""
    if math.isnan(value):
        return None
    return classes[int(value)] if classes else value
