"""The part of an online tree model that runs in Python: settings, room to grow, and state."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.settings import Count, NonNegative, Probability
from driftline.models.base import Model, Training
from driftline.models.online.grove import Grove, Plan, group_count, leaf_bytes, replant

MAX_BYTES = 128 << 20  # for one model's trees; wide rows and many classes get fewer leaves
_UNWEIGHTED = np.zeros(0)


class Steps(NamedTuple):
    """The arguments of `Model.run`, as a kernel takes them."""

    x: np.ndarray
    answer: np.ndarray
    slots: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # per step; empty if all are 1


@kernel(lean=True)
def step_weight(steps: Steps, i: int) -> float:
    return steps.weights[i] if len(steps.weights) else 1.0


class GroveModel(Model):
    """Learns every label in a kernel, which hands back whenever a tree needs more room."""

    online = True
    needs_fit = False
    saved: tuple[str, ...] = ("grove",)
    resizable = ("grove",)

    def tree_count(self) -> int:
        return 1

    def watch_count(self) -> int:
        """How many columns a leaf watches."""
        return self.layout.width

    def planned(self, plan: Plan) -> Plan:
        """The plan with this model's rules of growth. By default a tree stays one leaf."""
        return plan

    def advance(self, steps: Steps, start: int) -> int:
        """Work from step `start`, and return the first step not done."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self.grove = Grove.seedlings(self.tree_count(), self.layout, 0, self.seed)

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        watch = self.watch_count()
        space = np.zeros(layout.outputs), np.zeros((4, group_count(layout)))
        plan = self.planned(Plan(layout.categorical, *space, layout.classes))
        affordable = max(MAX_BYTES // (self.tree_count() * leaf_bytes(layout, watch)), 1)
        self.plan = plan._replace(max_leaves=min(plan.max_leaves, affordable))
        # Trees that would overshoot the memory limit by far, so widened, start again.
        if self.grove.tallies.any() and self.grove.room <= 4 * affordable:
            self.grove = self.grove.resized(self.grove.room, layout, watch)
            return
        self.grove = Grove.seedlings(self.tree_count(), layout, watch, self.seed)
        for tree in range(self.tree_count()):
            replant(self.grove, self.plan, tree)

    def fit(self, training: Training) -> None:
        rows = training.rows
        self._work(Steps(rows.x, rows.answer, np.arange(rows.size), rows.y, training.weights))

    def predict(self, x: np.ndarray) -> np.ndarray:
        answer = np.empty((len(x), self.layout.outputs))
        self.advance(Steps(x, answer, np.arange(len(x)), np.full(len(x), np.nan), _UNWEIGHTED), 0)
        return answer

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        self._work(Steps(rows.x, rows.answer, slots, labels, _UNWEIGHTED))

    def check(self) -> None:
        self.grove.check(self.tree_count(), self.layout, self.watch_count())

    def _work(self, steps: Steps) -> None:
        start = 0
        while (start := self.advance(steps, start)) < len(steps.slots):
            room = min(2 * self.grove.room, self.plan.max_leaves)
            self.grove = self.grove.resized(room, self.layout, self.watch_count())


class SplittingModel(GroveModel):
    grace_period: Count = 200
    delta: Probability = 1e-7
    tie: NonNegative = 0.05
    max_nodes: Count = 4_095

    def planned(self, plan: Plan) -> Plan:
        return plan._replace(
            max_leaves=(self.max_nodes + 1) // 2,
            grace=float(self.grace_period),
            surprise=-math.log(self.delta),
            tie=float(self.tie),
        )
