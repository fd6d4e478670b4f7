"""The long memory's part in the blend: its trees, its corrector, and when each is renewed."""

from typing import Any

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.core.state import State
from driftline.models.blend.long import corrector
from driftline.models.blend.long.corrector import Corrector
from driftline.models.blend.long.fitting import fit_both
from driftline.models.blend.long.trees import LongTrees

# Tuned on the streams of docs/production.md.
REVIEW_EVERY = 128  # labels
REST_AFTER, REST_RATIO = 20_000, 1.8  # labels compared, and the short memory's loss over the long's
FIRST_LOOK_BACK, LOOK_BACKS = 1 / 6, (1 / 200, 1 / 3)  # shares of the stream so far
LOOK_BACK_STEP, LEAST_LOOK_BACK = 1.5, 500
HELPS, HARDLY_HELPS = 0.55, 0.15  # weights of the recent trees
# Shares of the labels so far, after which the trees are refitted: where the recent trees help,
# where they do not, and where the short memory leads.
GROWTH, STEADY_GROWTH, LOSING_GROWTH = 0.12, 0.3, 0.6
PATIENCE, LEAST_PATIENCE = 0.015, 384  # likewise, and labels, once trees that led fall behind
SHORTEST_WAIT, LONGEST_WAIT = 2_000, 400_000  # labels


class LongStage:
    """What learns online passes from each version to the next; the trees belong to a version."""

    def __init__(self) -> None:
        self.layout = Layout()
        self.trees: list[LongTrees] | None = None  # None until it has its own, or has inherited
        self.look_back = FIRST_LOOK_BACK
        self.corrector: Corrector | None = None
        self._sources: list[np.ndarray] = []

    @property
    def serves(self) -> bool:
        return bool(self._sources) and self.corrector is not None

    @property
    def is_short_resting(self) -> bool:
        """The short memory's members are far behind, and are not run."""
        return bool(self._standing["resting"])

    def grow(self, layout: Layout) -> None:
        self.layout = layout
        if self.corrector and self.corrector.plan != layout.plan:
            self.corrector = Corrector(layout, self.corrector) if layout.plan.entities else None
        if self.corrector:
            self.corrector.grow(layout)
        found = [trees.sources(layout) for trees in self.trees or ()]
        sources = [one for one in found if one is not None]
        self._sources = sources if len(sources) == 2 and layout.plan.entities else []

    def fit(self, kept: list[Sample], serving: "LongStage", seed: int) -> None:
        """The look-back shortens while the recent trees do better, and lengthens while worse."""
        rows = max(block.number.max(initial=0) for block in kept) + 1
        weight = serving._recent_weight
        step = (weight < HARDLY_HELPS) - (weight > HELPS)
        self.look_back = float(np.clip(serving.look_back * LOOK_BACK_STEP**step, *LOOK_BACKS))
        look_back = max(self.look_back * rows, LEAST_LOOK_BACK)
        if serving._is_set_back:
            look_back = min(look_back, serving._standing["behind"] / 3)
        self.trees = fit_both(kept, self.layout, look_back, seed)

    def fit_due(self, fitted_at: int) -> float:
        if not self.serves or self._is_set_back:
            return 0.0
        growth = STEADY_GROWTH if self._recent_weight < HARDLY_HELPS else GROWTH
        if self._standing["behind"] > fitted_at * GROWTH / 2:
            growth = LOSING_GROWTH
        wait = max(growth * fitted_at, min(SHORTEST_WAIT, fitted_at))
        return fitted_at + min(wait, LONGEST_WAIT * growth / GROWTH)

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        assert self.trees and self.corrector
        asked = slots[np.isnan(labels)]
        scores = np.empty((2, len(asked), rows.answer.shape[1]))
        for at in range(2 if len(asked) else 0):
            self.trees[at].score(self._sources[at], rows, asked, scores[at])
        self.corrector.run(rows, slots, labels, scores, not self.is_short_resting)

    def review(self) -> None:
        """Note who leads. The short memory rests while it is far behind, until the loss jumps."""
        assert self.corrector
        self.corrector.table.evict(corrector.MAX_KEYS)
        switch, standing = self.corrector.switch[0], self._standing
        leads = switch["lead"] > corrector.MAX_LEAD / 2
        if leads:
            standing["behind"] = 0
            standing["patience"] = max(LEAST_PATIENCE, PATIENCE * switch["labels"])
        elif switch["lead"] < 0:
            standing["behind"] += REVIEW_EVERY
        if switch["jump"] > corrector.JUMP_EVIDENCE:
            switch["jump"], switch["compared"], standing["resting"] = 0, 0, 0
        elif leads and switch["compared"] >= REST_AFTER:
            standing["resting"] |= switch["short_loss"] > REST_RATIO * switch["loss"]

    def succeed(self, previous: "LongStage") -> None:
        if self.trees is None:
            self.trees, self.look_back = previous.trees or [], previous.look_back
        elif previous._is_set_back:
            previous._standing["patience"] = 3 * previous._standing["behind"]
        self.corrector, previous.corrector = previous.corrector, None
        if self.trees and self.layout.plan.entities:
            self.corrector = self.corrector or Corrector(self.layout)
        self.grow(self.layout)

    def fitted_trees(self) -> list[State] | None:
        return None if self.trees is None else [trees.save() for trees in self.trees]

    def set_fitted_trees(self, saved: list[State] | None) -> None:
        self.trees = None if saved is None else list(map(LongTrees.load, saved))
        self.grow(self.layout)

    def state(self) -> State:
        return {"look_back": self.look_back, "corrector": self.corrector and self.corrector.state()}

    def restore(self, state: State | None) -> None:
        if state:
            self.look_back = float(np.clip(state["look_back"], *LOOK_BACKS))
        if state and state["corrector"]:
            self.corrector = Corrector(self.layout)
            self.corrector.restore(state["corrector"])

    @property
    def _standing(self) -> Any:
        return (self.corrector.standing if self.corrector else corrector.new_standing())[0]

    @property
    def _is_set_back(self) -> bool:
        """The trees led, and have since been behind for so long that they must be outdated."""
        return bool(0 < self._standing["patience"] <= self._standing["behind"])

    @property
    def _recent_weight(self) -> float:
        if not self.corrector:
            return corrector.START_RECENT
        return float(self.corrector.filter.weights[corrector.TO_RECENT])
