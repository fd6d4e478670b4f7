"""What the other members said of the rows just before, whose labels may be yet to come."""

import copy
from typing import Self

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.models.blend.member import Member, Steps, cast_vote, widened
from driftline.models.blend.memory import Memory
from driftline.models.scores import softmax

PACES = (1.0, 0.25, 0.03)


class Echo(Member):
    """Votes by running means of the opinion of the members that come before it."""

    name = "echo"
    start_weights = (0.0,) * len(PACES)

    def reset(self) -> None:
        self.arrays = np.zeros((len(PACES) + 1, 0))  # the means, and the latest opinion

    def grow(self, layout: Layout) -> None:
        self.arrays = widened(self.arrays, (len(PACES) + 1, layout.classes))

    def for_peek(self) -> Self:
        return copy.deepcopy(self)

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(self.arrays, steps, self.first)


@kernel(lean=True)
def _run(means: np.ndarray, steps: Steps, first: int) -> None:
    memo, opinion = steps.memo, means[len(PACES)]
    for i in range(len(steps.slots)):
        if not np.isnan(steps.labels[i]):
            continue
        slot = steps.slots[i]
        for p in range(len(PACES)):
            cast_vote(memo, slot, first + p, means[p], PACES[p] / 20)
        if not steps.in_sequence:
            continue
        for k in range(len(opinion)):
            opinion[k] = 0
            for vote in range(first):
                opinion[k] += memo[slot, vote, k] / first
        softmax(opinion)
        for p in range(len(PACES)):
            for k in range(len(opinion)):
                means[p, k] += PACES[p] * (opinion[k] - means[p, k])
