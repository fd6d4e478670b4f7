"""Rows as the engine holds them: parallel arrays under a layout."""

from typing import Any, NamedTuple

import numpy as np

from driftline.core.entities import Plan

NUMERIC, CATEGORICAL, CLOCK = 0, 1, 2


class Layout(NamedTuple):
    """The columns and classes known so far. Both only grow, and never change places.

    A categorical cell holds a code from 0, in order of first appearance; new codes can appear at
    any row. A clock column (hour of day, day of week) is a number derived from the time column.
    A missing cell is NaN, and no cell is infinite.
    """

    names: tuple[str, ...] = ()
    kinds: tuple[int, ...] = ()
    classes: int = 0  # 0 for regression
    # For estimators that expect the user's own values; empty where only codes are known.
    values: tuple[list[str], ...] = ()  # per column, the categories by code; these lists grow
    labels: tuple[Any, ...] = ()  # the classes by code
    positive: int = 0  # the code of the positive one of two classes
    plan: Plan = Plan()  # of the histories; it can change, so their features go by name
    timezone: str = "UTC"
    word_width: int = 0  # of `Rows.words`; 0 until a row has had any

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def outputs(self) -> int:
        """The width of an answer: a probability per class, or one number."""
        return max(self.classes, 1)

    @property
    def shape(self) -> tuple[tuple[str, ...], tuple[int, ...], int]:
        """All that a model's state depends on, but for the plan."""
        return self.names, self.kinds, self.classes

    @property
    def categorical(self) -> np.ndarray:
        return np.array(self.kinds, dtype=np.int64) == CATEGORICAL

    @classmethod
    def numeric(cls, width: int, classes: int = 0) -> "Layout":
        return cls(tuple(f"x{i}" for i in range(width)), (NUMERIC,) * width, classes)


class Rows(NamedTuple):
    """Rows with what was served for them, and their labels where known."""

    x: np.ndarray  # [rows, width]
    time: np.ndarray  # seconds since 1970; NaN without a time column
    number: np.ndarray  # place in the stream, from 0
    answer: np.ndarray  # [rows, outputs] as served; NaN where nothing was known
    member_predictions: (
        np.ndarray
    )  # [rows, Model.member_count, outputs] float32, the model's own; see Model
    history_features: np.ndarray  # [rows, Model.history_width] float32, likewise
    chosen: np.ndarray  # the class code or number served; NaN where nothing was known
    version: np.ndarray  # of the model that served
    last_label: np.ndarray  # the newest label known when the row was served, or NaN
    y: np.ndarray  # class code or number; NaN until the label arrives
    labelled_at: np.ndarray  # rows predicted when the label arrived; negative until then
    entity_features: np.ndarray  # [rows, Plan.names] float32, as served
    words: np.ndarray  # [rows, word_width] uint16 hashes of the row's free text, then zeros
    model_scores: np.ndarray  # [rows, Model.score_width] float32, kept until the label is learned

    @property
    def size(self) -> int:
        return len(self.number)

    def take(self, which: Any) -> "Rows":
        """A view for a slice; a copy for a mask or indexes."""
        return Rows(*[field[which] for field in self])

    @classmethod
    def blank(
        cls, size: int, layout: Layout, member_count: int = 0, history_width: int = 0
    ) -> "Rows":
        return cls(
            x=np.full((size, layout.width), np.nan),
            time=np.full(size, np.nan),
            number=np.arange(size, dtype=np.int64),
            answer=np.full((size, layout.outputs), np.nan),
            member_predictions=np.full((size, member_count, layout.outputs), np.nan, np.float32),
            history_features=np.full((size, history_width), np.nan, np.float32),
            chosen=np.full(size, np.nan),
            version=np.zeros(size, np.int64),
            last_label=np.full(size, np.nan),
            y=np.full(size, np.nan),
            labelled_at=np.full(size, -1, np.int64),
            entity_features=np.full((size, len(layout.plan.names)), np.nan, np.float32),
            words=np.zeros((size, layout.word_width), np.uint16),
            model_scores=np.zeros((size, 0), np.float32),
        )
