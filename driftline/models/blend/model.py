"""The blend: boosted trees that the engine refits, and members that learn online."""

from typing import Literal, Self

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.core.state import State
from driftline.features.history import HISTORY_WIDTH
from driftline.models.base import Model, Training
from driftline.models.blend.booster import Booster
from driftline.models.blend.ensemble import OnlineEnsemble, member_slices
from driftline.models.blend.gradient_boosting import loaded_trees, saved_trees
from driftline.models.blend.long.corrector import FIRST_SCORE, Corrector, score_width
from driftline.models.blend.long.inputs import sources_of
from driftline.models.blend.long.stage import REVIEW_EVERY, LongStage
from driftline.models.blend.long.trees import LongTrees
from driftline.models.blend.member import MemberSteps, inputs_of, up_to_every

# Tuned on the streams of docs/benchmarks.md.
ENOUGH_ROWS = 6_000  # in a fit; beyond so many, light rows are thinned out
MAX_OVERSAMPLING = 3  # how many times more often than its weight says a light row is kept

Part = Literal[
    "booster",
    "change",
    "prototypes",
    "neighbours",
    "network",
    "echo",
    "sequence",
    "context",
    "rule",
]


class Blend(Model):
    """Memories of different lengths, weighed online by how each has done."""

    name = "auto"
    online = takes_histories = long_memory = True
    member_count = max(at.stop for classes in (0, 2) for at in member_slices(classes).values())
    history_width = HISTORY_WIDTH

    without: Part | None = None  # a member that is left out of the mix, or the history features

    def reset(self) -> None:
        super().reset()
        self.boosters: list[Booster] = []
        self.ensemble: OnlineEnsemble | None = None  # only the version that serves has one
        self.long = LongStage()

    def start(self, layout: Layout, seed: int) -> Self:
        slices = member_slices(layout.classes)
        self.boosters = [k(slices[k].start, seed) for k in slices if issubclass(k, Booster)]
        return super().start(layout, seed)

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        for booster in self.boosters:
            booster.grow(layout)
        if self.ensemble:
            self.ensemble.grow(layout)
        self.long.grow(layout)

    def fit(self, training: Training) -> None:
        rows = training.rows
        slots, weights = _thinned(training.weights, training.seed)
        x, noise = inputs_of(rows, slots), _noise(rows) if self.layout.classes else 0.0
        for booster in self.boosters:
            booster.fit(x, rows.y[slots], weights, noise)

    def fit_long(self, kept: list[Sample], serving: Self) -> None:
        self.long.fit(kept, serving.long, self.seed)

    def long_fit_due(self, fitted_at: int) -> float:
        return self.long.fit_due(fitted_at)

    def load_long_kernels(self, rows: Rows) -> None:
        steps, scores = np.zeros(0, np.int64), np.zeros((2, 0, self.layout.outputs))
        LongTrees([], self.boosters[0].trees).score(
            sources_of([], self.layout), rows, steps, scores[0]
        )
        Corrector(self.layout).run(rows, steps, np.zeros(0), scores, has_short=True)

    def score_width(self, layout: Layout) -> int:
        return FIRST_SCORE + score_width(layout)

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        ensemble = self.ensemble or OnlineEnsemble(self.layout, self.seed, self.without)
        self.ensemble, long = ensemble, self.long
        if not long.serves:
            return ensemble.run(self.boosters, rows, slots, labels)
        for steps, is_review_due in up_to_every(REVIEW_EVERY, ensemble.history.count, labels):
            was_resting = long.is_short_resting
            ensemble.run(self.boosters, rows, slots[steps], labels[steps], was_resting)
            long.run(rows, slots[steps], labels[steps])
            if is_review_due:
                long.review()
                if was_resting and not long.is_short_resting:
                    ensemble.refresh(self.boosters)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The short memory's answer to each row, as if it were the next in the stream."""
        rows = self.blank_rows(len(x))
        rows.x[:] = x
        if not self.ensemble:
            return self.checked_answers(rows)
        rows.number[:] = self.ensemble.history.arrays.numbers.max() + 1
        self.ensemble.peek(self.boosters, rows, in_sequence=False)
        return rows.answer

    def peek(self, rows: Rows, in_sequence: bool) -> None:
        ensemble = self.ensemble or OnlineEnsemble(self.layout, self.seed, self.without)
        ensemble.peek(self.boosters, rows, in_sequence)
        if self.long.serves:
            self.long.run(rows, np.arange(rows.size), np.full(rows.size, np.nan))

    def fitted_trees(self) -> State:
        short = {booster.name: saved_trees(booster.trees) for booster in self.boosters}
        return short | {"long": self.long.fitted_trees()}

    def set_fitted_trees(self, trees: State) -> None:
        for booster in self.boosters:
            booster.set_trees(loaded_trees(trees.get(booster.name, {})))
        self.long.set_fitted_trees(trees["long"])

    def checked_answers(self, rows: Rows) -> np.ndarray:
        """The first booster's, as fitted: the ensemble stays the same whichever version serves."""
        steps = self._steps(rows, np.full(rows.size, np.nan))
        origin = 0.0 if self.layout.classes else float(self.boosters[0].trees.base[0])
        self.boosters[0].work_through(steps, origin)
        scores = steps.predictions[:, 0].astype(np.float64)
        if not self.layout.classes:
            return scores + origin
        return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)

    def rival_answers(self, rows: Rows) -> np.ndarray:
        return self.checked_answers(rows)

    def succeed(self, previous: Self, unseen: Rows) -> None:
        """Takes the ensemble from `previous`, to which a rollback would hand it back."""
        self.ensemble, previous.ensemble = previous.ensemble, None
        self.long.succeed(previous.long)
        if self.ensemble:
            self.ensemble.mixer.note_refit(self.ensemble.history.count)
            steps = self._steps(unseen, unseen.y - self.ensemble.history.origin)
            for booster in self.boosters:
                booster.run(steps, self.ensemble.buffer)

    def state(self) -> State:
        boosters = {booster.name: booster.state() for booster in self.boosters}
        ensemble = self.ensemble and self.ensemble.state()
        return {**boosters, "ensemble": ensemble, "long": self.long.state()}

    def restore(self, state: State) -> None:
        for booster in self.boosters:
            booster.restore(state[booster.name])
        if state["ensemble"] is not None:
            self.ensemble = OnlineEnsemble(self.layout, state["ensemble"]["seed"], self.without)
            self.ensemble.restore(state["ensemble"])
        self.long.restore(state["long"])

    def _steps(self, rows: Rows, labels: np.ndarray) -> MemberSteps:
        """For the boosters alone, with the history features as they were served."""
        slots, classify = np.arange(rows.size), self.layout.classes > 0
        out = np.empty((rows.size, len(Booster.start_weights), self.layout.outputs), np.float32)
        return MemberSteps(inputs_of(rows, slots), labels, slots, slots, out, classify, False)


def _noise(rows: Rows) -> float:
    """The share of the classes' variance that the answers served have left unexplained."""
    served = ~np.isnan(rows.answer[:, 0])
    answers, codes = rows.answer[served], rows.y[served].astype(np.int64)
    missed = np.square(answers).sum() - 2 * answers[np.arange(len(codes)), codes].sum() + len(codes)
    variance = len(codes) - np.square(np.bincount(codes)).sum() / max(len(codes), 1)
    return float(np.clip(missed / variance, 0, 1)) if variance > 0 else 0.0


def _thinned(weights: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows drawn by their weights, and weighed up to match. The heaviest are all kept."""
    weights = weights / weights.max()
    chances = np.minimum(weights * np.clip(ENOUGH_ROWS / weights.sum(), 1, MAX_OVERSAMPLING), 1)
    marks = np.floor(np.cumsum(chances) + np.random.default_rng(seed).random())
    slots = np.flatnonzero(np.diff(marks, prepend=0))
    weights = weights[slots] / chances[slots]
    return slots, weights / weights.mean()
