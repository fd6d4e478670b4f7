"""A drift as it is reported: where it began, what moved, and whether it hurts the model."""

from typing import Literal

from msgspec import Struct

ShiftKind = Literal["level", "spread", "shape", "missing", "category", "correlation"]
Measure = Literal["error rate", "mean absolute error"]


class Shift(Struct):
    """How one feature moved. The three lists are a histogram, in the column's own words."""

    feature: str
    kind: ShiftKind
    summary: str  # such as "mean 3.2 → 4.7"
    size: float  # from 0 to 1: the share of rows that would have to change bins to undo it
    bins: list[str]
    before: list[float]  # shares of the rows
    after: list[float]


class Harm(Struct):
    """The model's loss before and since the drift began."""

    basis: Literal["labels", "estimate"]  # an estimate cannot see a change in the labels alone
    measure: Measure
    before: float
    after: float
    hurts: bool  # the rise is more than chance would explain
    summary: str


class Drift(Struct, tag="drift"):
    row: int  # at which it was raised
    since: int  # the row at which it began
    source: str  # what was watched: errors, labels or features
    detector: str
    features: list[str] = []  # the most changed first
    retrain: bool = True  # whether it calls for a new model
    summary: str = ""
    size: float = 0.0  # from 0 to 1: that of the largest shift, or else the rise in errors
    shifts: list[Shift] = []  # for the first few of `features`
    examples: list[int] = []  # numbers of recent rows that show it, the clearest first
    harm: Harm | None = None  # None without a model, or with too few rows to tell
