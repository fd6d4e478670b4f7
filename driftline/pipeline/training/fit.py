"""One fit, from weighing the rows to the verdict. It shares nothing with the running engine."""

import dataclasses
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from driftline import policies
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.models import Model, Training
from driftline.pipeline.events import Check
from driftline.pipeline.row_store import loaded_rows, saved_rows
from driftline.pipeline.training.check import is_better, objection, row_losses, truth_of
from driftline.pipeline.training.model_inputs import ModelInputs, has_histories, with_histories
from driftline.pipeline.training.normaliser import fit_normaliser
from driftline.pipeline.training.supervision import NOT_SUPERVISED, Supervised
from driftline.pipeline.training.versions import model_from_trees, restored_model, saved_model
from driftline.policies import Occasion, Policy
from driftline.state import archive, parts, schema

_LEAST_CHECK, _LEAST_TRIAL = 2, 400  # rows


@dataclass
class FitResult:
    attempt: int  # which request this answers
    reason: str | None
    outcome: Literal["swapped", "rejected", "failed"]
    summary: str = ""
    training_rows: int = 0
    trained_through: int = 0  # labels that had arrived with the last training row
    mean_label: np.ndarray | None = None  # of the training rows, in the shape of an answer
    check: Check | None = None
    model: Model | None = None
    policy: Policy | None = None
    supervision: Supervised = NOT_SUPERVISED
    was_long: bool = False  # the long memory or new histories were due to be fitted on

    def to_bytes(self, allow_pickle: bool = False) -> bytes:
        detector, first_rows = self.supervision
        saved: schema.Fit = {
            "attempt": self.attempt,
            "reason": self.reason,
            "outcome": self.outcome,
            "summary": self.summary,
            "training_rows": self.training_rows,
            "trained_through": self.trained_through,
            "mean_label": self.mean_label,
            "check": msgspec.to_builtins(self.check),
            "model": saved_model(self.model) if self.model else None,
            "policy": parts.described(self.policy) if self.policy else None,
            "detector": detector,
            "first_rows": None if first_rows is None else saved_rows(first_rows),
            "was_long": self.was_long,
        }
        return archive.to_bytes(saved, allow_pickle)

    @classmethod
    def from_bytes(cls, data: bytes, allow_pickle: bool = False) -> "FitResult":
        """Of what another revision wrote, the fitted trees are kept, and the rest is None."""
        with archive.refusing_damage():
            saved = msgspec.convert(archive.read(io.BytesIO(data), allow_pickle), schema.Fit)
            model, rows = saved["model"], saved["first_rows"]
            policy = saved["policy"] and parts.created(policies.registry, saved["policy"])
            return cls(
                saved["attempt"],
                saved["reason"],
                saved["outcome"],
                saved["summary"],
                saved["training_rows"],
                saved["trained_through"],
                saved["mean_label"],
                msgspec.convert(saved["check"], Check | None),
                model and (restored_model(model) or model_from_trees(model)),
                policy if policy and parts.restore(policy, saved["policy"]) else None,
                Supervised(saved["detector"], rows and loaded_rows(rows)),
                saved["was_long"],
            )


@dataclass
class FitJob:
    attempt: int
    normaliser: str
    check_rows: int  # the most labels to hold back; 0 for no check
    occasion: Occasion
    policy: Policy  # a copy
    serving: Model  # only read; a copy if the engine runs on meanwhile
    rows: Rows
    arrivals: np.ndarray  # per row, how many labels had arrived with its own
    serving_through: int  # the same count for the serving model's last training row
    weights: np.ndarray | None  # given where the rows were not the policy's to choose
    normaliser_rows: np.ndarray  # none, if the training rows are to be used
    supervise: Callable[[Rows, Layout], Supervised] | None
    is_long: bool  # whether to fit on the long memory too
    named_entities: bool
    kept: list[Sample] | None  # the long memory, unless the policy alone chooses the rows

    def on(self, rows: Rows, weights: np.ndarray | None) -> "FitJob":
        """The fit of the model alone on other rows, with no check."""
        arrivals = np.zeros(rows.size, np.int64)
        return dataclasses.replace(
            self, rows=rows, arrivals=arrivals, weights=weights, check_rows=0, supervise=None
        )

    def run(self) -> FitResult:
        try:
            return dataclasses.replace(self._run(), was_long=self.is_long)
        except Exception as error:  # a user's model may raise anything, and serving must go on
            return self.failed(f"{type(error).__name__}: {error}")

    def failed(self, reason: str) -> FitResult:
        summary = reason.strip().partition("\n")[0][:500]
        return FitResult(
            self.attempt, self.occasion.reason, "failed", summary, was_long=self.is_long
        )

    def _run(self) -> FitResult:
        layout = self.occasion.layout
        occasion = self.occasion._replace(trial=self._trial)
        weights = self.weights
        if weights is None:
            weights = np.array(self.policy.weigh(self.rows, occasion), np.float64)
        if weights.shape != (self.rows.size,) or not np.all(np.isfinite(weights) & (weights >= 0)):
            return self.failed("the policy must give each row a finite weight of 0 or more")
        held = np.zeros(0, np.int64)
        if self.check_rows:
            count = min(self.check_rows, int(np.count_nonzero(weights)) // 4)
            if count < min(_LEAST_CHECK, self.check_rows):
                return self.failed("too few labelled rows to train and check a model")
            held = self.policy.hold_out(self.rows, weights, count)
            weights[held] = 0
        used = np.flatnonzero(weights)
        y = self.rows.y[used]
        if len(used) < 2 or not layout.width:
            return self.failed("too few labelled rows or features to train a model")
        if layout.classes and y.min() == y.max():
            return self.failed("the training rows hold only one class")
        own = self._layout(tried=weights)
        if occasion.reason == "histories" and own is layout and not self._has_histories:
            return FitResult(self.attempt, occasion.reason, "rejected", "they did not help")
        model = self._fitted(self.rows, weights, own)
        result = FitResult(
            self.attempt, occasion.reason, "swapped", "", len(used), policy=self.policy
        )
        if len(held):
            result.check, problem = self._check(model, held, occasion)
            if problem:
                result.outcome, result.summary = "rejected", problem
                return result
        else:
            _finite(self._answers(model, self.rows.take(used[-1:])), (1, layout.outputs))
        if self.is_long and model.long_memory:
            chosen = Sample.of(self.rows, used)._replace(chance=1 / weights[used])
            model.fit_long(self.kept or [chosen], self.serving)
        result.model, result.trained_through = model, int(self.arrivals[used].max())
        result.mean_label = (
            np.bincount(y.astype(np.int64), minlength=layout.classes) / len(y)
            if layout.classes
            else y.mean(keepdims=True)
        )
        if self.supervise:
            result.supervision = self.supervise(self.rows.take(used), layout)
        return result

    @property
    def _has_histories(self) -> bool:
        return has_histories(self.serving.layout, self.occasion.layout)

    def _layout(self, tried: np.ndarray) -> Layout:
        """With history features as columns if they have been seen to help.

        In a long fit, that is tried again with these weights. Named ones need not help clearly.
        """
        layout = self.occasion.layout
        if self.serving.long_memory or not layout.plan.names:
            return layout
        wider = with_histories(self.serving, layout)
        helps = self._has_histories or (self.named_entities and self.is_long)
        if not self.serving.takes_histories:  # a user's own model gets what the user asks for
            return wider
        used = np.flatnonzero(tried if self.is_long else ())
        if len(used) >= _LEAST_TRIAL:
            tested, earlier = self.rows.take(used[-len(used) // 4 :]), tried.copy()
            earlier[used[-len(used) // 4 :]] = 0
            with_them, without = (
                self._answers(self._fitted(self.rows, earlier, own), tested)
                for own in (wider, layout)
            )
            helps = is_better(
                with_them, without, truth_of(tested.y, layout.classes), clearly=not helps
            )
        return wider if helps else layout

    def _fitted(self, rows: Rows, weights: np.ndarray, layout: Layout) -> Model:
        rows, weights = rows.take(weights > 0), weights[weights > 0]
        rows = ModelInputs(layout, self.occasion.layout)(rows)
        centre, scale = fit_normaliser(self.normaliser, rows.x)
        if len(self.normaliser_rows):  # they have no history features
            width = self.occasion.layout.width
            centre[:width], scale[:width] = fit_normaliser(self.normaliser, self.normaliser_rows)
        seed = self.occasion.seed
        model = self.serving.fresh().start(layout, seed)
        model.fit(Training(rows, weights / weights.mean(), centre, scale, seed))
        return model

    def _trial(self, rows: Rows, weights: np.ndarray) -> Callable[[Rows], np.ndarray]:
        return partial(self._answers, self._fitted(rows, weights, self._layout(np.zeros(0))))

    def _answers(self, model: Model, rows: Rows) -> np.ndarray:
        return model.checked_answers(ModelInputs(model.layout, self.occasion.layout)(rows))

    def _check(
        self, model: Model, held: np.ndarray, occasion: Occasion
    ) -> tuple[Check, str | None]:
        rows = self.rows.take(held)
        truth = truth_of(rows.y, occasion.layout.classes)
        answers = _finite(self._answers(model, rows), truth.shape)
        # On rows that the serving model has trained on, only what was served is a fair rival.
        has_seen = (self.arrivals[held] <= self.serving_through)[:, None]
        own = ModelInputs(self.serving.layout, occasion.layout)(rows)
        rival = np.where(has_seen, rows.answer, self.serving.rival_answers(own))
        rival = np.where(np.isfinite(rival), rival, truth.mean(axis=0))
        loss, rival_loss = row_losses(answers, truth), row_losses(rival, truth)
        self.policy.record(occasion, loss, rival_loss)
        check = Check(rows.size, float(loss.mean()), float(rival_loss.mean()))
        return check, objection(answers, rival, truth, occasion.reason == "drift")


def _finite(answers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if answers.shape != shape or not np.isfinite(answers).all():
        raise ValueError(f"the new model did not give finite answers of shape {shape}")
    return answers
