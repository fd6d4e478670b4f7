"""What the engine reports. `row` is the number of the newest row served at the time."""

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


class Check(Struct):
    """How a candidate and the serving model did on labels that the candidate had not seen."""

    rows: int
    loss: float  # Brier score, or mean absolute error
    rival_loss: float


class Fit(Struct, tag="fit"):
    row: int
    reason: str  # warm-up, schedule, drift or request
    outcome: Literal["swapped", "rejected", "failed"]
    model_version: int  # serving afterwards
    training_rows: int
    check: Check | None = None
    summary: str = ""

    @property
    def is_retrain(self) -> bool:
        return self.outcome == "swapped" and self.reason != "warm-up"


class LabelRequest(Struct, tag="label_request"):
    """A detector that works without labels asks for these ones."""

    row: int
    ids: list[str | int]


class Notice(Struct, tag="notice"):
    """Something a user should know: a new or empty column, a bound reached, a rollback."""

    row: int
    summary: str


Event = Drift | Fit | LabelRequest | Notice
