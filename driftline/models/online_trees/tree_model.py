"""The part of an online tree model that runs in Python: settings, capacity, and state."""

import math
from typing import ClassVar

import numpy as np

from driftline.core.rows import Layout
from driftline.core.settings import Count, NonNegative, Probability
from driftline.models.online import OnlineModel, OnlineSteps
from driftline.models.online_trees.forest import (
    ForestArrays,
    ForestWorkspace,
    leaf_bytes,
    reset_tree,
)

# Chosen by hand.
MAX_BYTES = 128 << 20  # for one model's trees; wide rows and many classes get fewer leaves
MAX_OVERSHOOT = 4  # times that; trees that new columns or classes would take beyond it start again
# Tuned against river's trees on generated streams, as is the default `delta`.
CLASS_TIE, NUMBER_TIE = 0.05, 0.2  # gains are compared by difference, and by ratio


class TreeModel(OnlineModel):
    """Its kernel hands back whenever a tree needs more capacity."""

    saved: ClassVar[tuple[str, ...]] = ("forest",)
    resizable = ("forest",)

    def tree_count(self) -> int:
        return 1

    def columns_per_leaf(self) -> int:
        """How many columns a leaf watches."""
        return self.layout.width

    def with_rules(self, work: ForestWorkspace) -> ForestWorkspace:
        """Adds this model's rules of growth. By default a tree stays one leaf."""
        return work

    def advance(self, steps: OnlineSteps, start: int) -> int:
        """Work from step `start`, and return the first step not done."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self.forest = ForestArrays.empty(self.tree_count(), self.layout, 0, self.seed)

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        per_leaf = self.columns_per_leaf()
        work = self.with_rules(ForestWorkspace.of(self.tree_count(), layout))
        affordable = max(MAX_BYTES // (self.tree_count() * leaf_bytes(layout, per_leaf)), 1)
        self.work = work._replace(max_leaves=min(work.max_leaves, affordable))
        has_learned = self.forest.stats.view(np.float64).any()
        if has_learned and self.forest.capacity <= MAX_OVERSHOOT * affordable:
            self.forest = self.forest.resized(self.forest.capacity, layout, per_leaf)
            return
        self.forest = ForestArrays.empty(self.tree_count(), layout, per_leaf, self.seed)
        for tree in range(self.tree_count()):
            reset_tree(self.forest, self.work, tree)

    def check(self) -> None:
        self.forest.check(self.tree_count(), self.layout, self.columns_per_leaf())

    def run_steps(self, steps: OnlineSteps) -> None:
        start = 0
        while (start := self.advance(steps, start)) < len(steps.slots):
            capacity = min(2 * self.forest.capacity, self.work.max_leaves)
            self.forest = self.forest.resized(capacity, self.layout, self.columns_per_leaf())


class SplittingModel(TreeModel):
    grace_period: Count = 200
    delta: Probability = 1e-4
    tie: NonNegative | None = None  # by the task, if not given
    max_nodes: Count = 4_095

    def with_rules(self, work: ForestWorkspace) -> ForestWorkspace:
        usual_tie = CLASS_TIE if work.classes else NUMBER_TIE
        return work._replace(
            max_leaves=(self.max_nodes + 1) // 2,
            grace_period=float(self.grace_period),
            log_inverse_delta=-math.log(self.delta),
            tie=usual_tie if self.tie is None else self.tie,
        )
