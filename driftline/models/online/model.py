"""The part of an online tree model that runs in Python: settings, room to grow, and state."""

import math
from typing import ClassVar

from driftline.core.rows import Layout
from driftline.core.settings import Count, NonNegative, Probability
from driftline.models.online.grove import Grove, Plan, leaf_bytes, replant
from driftline.models.online.steps import OnlineModel, Steps

MAX_BYTES = 128 << 20  # for one model's trees; wide rows and many classes get fewer leaves
CLASS_TIE, NUMBER_TIE = 0.05, 0.2  # gains are compared by difference, and by ratio


class GroveModel(OnlineModel):
    """Its kernel hands back whenever a tree needs more room."""

    saved: ClassVar[tuple[str, ...]] = ("grove",)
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
        plan = self.planned(Plan.of(self.tree_count(), layout))
        affordable = max(MAX_BYTES // (self.tree_count() * leaf_bytes(layout, watch)), 1)
        self.plan = plan._replace(max_leaves=min(plan.max_leaves, affordable))
        # Trees that would overshoot the memory limit by far, so widened, start again.
        if self.grove.tallies.any() and self.grove.room <= 4 * affordable:
            self.grove = self.grove.resized(self.grove.room, layout, watch)
            return
        self.grove = Grove.seedlings(self.tree_count(), layout, watch, self.seed)
        for tree in range(self.tree_count()):
            replant(self.grove, self.plan, tree)

    def check(self) -> None:
        self.grove.check(self.tree_count(), self.layout, self.watch_count())

    def work(self, steps: Steps) -> None:
        start = 0
        while (start := self.advance(steps, start)) < len(steps.slots):
            room = min(2 * self.grove.room, self.plan.max_leaves)
            self.grove = self.grove.resized(room, self.layout, self.watch_count())


class SplittingModel(GroveModel):
    grace_period: Count = 200
    delta: Probability = 1e-4
    tie: NonNegative | None = None  # by the task, if not given
    max_nodes: Count = 4_095

    def planned(self, plan: Plan) -> Plan:
        usual_tie = CLASS_TIE if plan.classes else NUMBER_TIE
        return plan._replace(
            max_leaves=(self.max_nodes + 1) // 2,
            grace=float(self.grace_period),
            surprise=-math.log(self.delta),
            tie=usual_tie if self.tie is None else self.tie,
        )
