"""One fit, from weighing the rows to the verdict. It shares nothing with the running loop."""

import dataclasses
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from driftline import policies
from driftline.core.rows import Layout, Rows
from driftline.core.state import State
from driftline.models import Model, Training
from driftline.pipeline.components import model_state, restored_model, restored_policy
from driftline.pipeline.events import Check
from driftline.pipeline.options import Options
from driftline.pipeline.training.check import objection, row_losses, truth_of
from driftline.pipeline.training.normaliser import fit_normaliser
from driftline.policies import Occasion, Policy
from driftline.state import archive

_LEAST_CHECK = 2


@dataclass
class FitResult:
    attempt: int  # which request this answers
    outcome: Literal["swapped", "rejected", "failed"]
    summary: str = ""
    training_rows: int = 0
    trained_through: int = 0  # labels that had arrived with the last training row
    mean_label: np.ndarray | None = None  # of the training rows, in the shape of an answer
    check: Check | None = None
    model: Model | None = None
    policy: Policy | None = None
    supervision: State | None = None

    def to_bytes(self, allow_pickle: bool = False) -> bytes:
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        state["check"] = msgspec.to_builtins(self.check)
        state["model"] = self.model and model_state(self.model)
        state["policy"] = self.policy and policies.registry.describe(self.policy)
        return archive.to_bytes(state, allow_pickle)

    @classmethod
    def from_bytes(cls, data: bytes, allow_pickle: bool = False) -> "FitResult":
        state = archive.read(io.BytesIO(data), allow_pickle)
        with archive.refusing_damage():
            state["check"] = msgspec.convert(state["check"], Check | None)
            state["model"] = state["model"] and restored_model(state["model"])
            state["policy"] = state["policy"] and restored_policy(state["policy"])
            return cls(**state)


@dataclass
class FitJob:
    attempt: int
    options: Options
    occasion: Occasion
    policy: Policy  # a copy
    serving: Model  # only read; a copy if the loop runs on meanwhile
    is_checked: bool
    rows: Rows
    arrivals: np.ndarray  # per row, how many labels had arrived with its own
    serving_through: int  # the same count for the serving model's last training row
    weights: np.ndarray | None = None  # given where the rows were not the policy's to choose
    normaliser_rows: np.ndarray | None = None
    # Trains a detector that needs labelled rows; the state that it returns goes with the model.
    supervise: Callable[[Rows, Layout], State | None] | None = None

    def run(self) -> FitResult:
        try:
            return self._run()
        except Exception as error:  # a user's model may raise anything, and serving must go on
            return self.failed(f"{type(error).__name__}: {error}")

    def failed(self, reason: str) -> FitResult:
        return FitResult(self.attempt, "failed", reason.strip().partition("\n")[0][:500])

    def _run(self) -> FitResult:
        layout = self.occasion.layout
        occasion = self.occasion._replace(trial=self._trial)
        weights = self.weights
        if weights is None:
            weights = np.array(self.policy.weigh(self.rows, occasion), np.float64)
        if weights.shape != (self.rows.size,) or not np.all(np.isfinite(weights) & (weights >= 0)):
            return self.failed("the policy must give each row a finite weight of 0 or more")
        held = np.zeros(0, np.int64)
        if self.is_checked:
            count = min(self.options.check_rows, int(np.count_nonzero(weights)) // 4)
            if count < min(_LEAST_CHECK, self.options.check_rows):
                return self.failed("too few labelled rows to train and check a model")
            held = self.policy.hold_out(self.rows, weights, count)
            weights[held] = 0
        used = np.flatnonzero(weights)
        y = self.rows.y[used]
        if len(used) < 2 or not layout.width:
            return self.failed("too few labelled rows or features to train a model")
        if layout.classes and y.min() == y.max():
            return self.failed("the training rows hold only one class")
        model = self._fitted(self.rows, weights)
        result = FitResult(self.attempt, "swapped", training_rows=len(used), policy=self.policy)
        if len(held):
            result.check, problem = self._check(model, held, occasion)
            if problem:
                result.outcome, result.summary = "rejected", problem
                return result
        else:
            _finite(model.checked_answers(self.rows.take(used[-1:])), (1, layout.outputs))
        result.model, result.trained_through = model, int(self.arrivals[used].max())
        result.mean_label = (
            np.bincount(y.astype(np.int64), minlength=layout.classes) / len(y)
            if layout.classes
            else y.mean(keepdims=True)
        )
        if self.supervise:
            result.supervision = self.supervise(self.rows.take(used), layout)
        return result

    def _fitted(self, rows: Rows, weights: np.ndarray) -> Model:
        rows, weights = rows.take(weights > 0), weights[weights > 0]
        reference = rows.x if self.normaliser_rows is None else self.normaliser_rows
        centre, scale = fit_normaliser(self.options.normaliser, reference)
        seed = self.occasion.seed
        model = self.serving.fresh().start(self.occasion.layout, seed)
        model.fit(Training(rows, weights / weights.mean(), centre, scale, seed))
        return model

    def _trial(self, rows: Rows, weights: np.ndarray) -> Callable[[Rows], np.ndarray]:
        return self._fitted(rows, weights).checked_answers

    def _check(
        self, model: Model, held: np.ndarray, occasion: Occasion
    ) -> tuple[Check, str | None]:
        rows = self.rows.take(held)
        truth = truth_of(rows.y, occasion.layout.classes)
        answers = _finite(model.checked_answers(rows), truth.shape)
        # On rows that the serving model has trained on, only what was served is a fair rival.
        has_seen = (self.arrivals[held] <= self.serving_through)[:, None]
        rival = np.where(has_seen, rows.answer, self.serving.rival_answers(rows))
        rival = np.where(np.isfinite(rival), rival, truth.mean(axis=0))
        loss, rival_loss = row_losses(answers, truth), row_losses(rival, truth)
        self.policy.record(occasion, loss, rival_loss)
        check = Check(rows.size, float(loss.mean()), float(rival_loss.mean()))
        return check, objection(answers, rival, truth, occasion.reason == "drift")


def _finite(answers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if answers.shape != shape or not np.isfinite(answers).all():
        raise ValueError(f"the new model did not give finite answers of shape {shape}")
    return answers
