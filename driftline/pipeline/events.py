"""What the loop reports. `row` is the number of the newest row served at the time."""

from typing import Literal

from msgspec import Struct

from driftline.pipeline.incidents import Drift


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
