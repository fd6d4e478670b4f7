"""What the other members predicted for the rows just before, whose labels may be yet to come."""

import copy
from typing import Self

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.core.rows import Layout
from driftline.models.blend.buffer import ReplayBuffer
from driftline.models.blend.member import Member, MemberSteps, write_classes

# Tuned on the streams of docs/benchmarks.md.
RATES = (1.0, 0.25, 0.03)
PRIOR_DIVISOR = 20  # a mean's prior is its rate over this


class RecentConsensus(Member):
    """Predicts running means of the consensus of the members that come before it."""

    name = "echo"
    start_weights = (0.0,) * len(RATES)
    saved = ("means",)

    def reset(self) -> None:
        self.means = np.zeros((len(RATES), 0))

    def grow(self, layout: Layout) -> None:
        self.means = enlarged(self.means, (len(RATES), layout.classes))

    def for_peek(self) -> Self:
        return copy.deepcopy(self)

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        _run(self.means, steps, self.first)


@kernel
def _run(means: np.ndarray, steps: MemberSteps, first: int) -> None:
    consensus = np.empty(means.shape[1])
    for i in range(len(steps.slots)):
        if not np.isnan(steps.labels[i]):
            continue
        for k in range(len(consensus)):
            consensus[k] = 0
            for at in range(first):
                consensus[k] += steps.predictions[steps.slots[i], at, k] / first
        softmax(consensus)
        for r in range(len(RATES)):
            write_classes(steps, i, first + r, means[r], RATES[r] / PRIOR_DIVISOR)
            for k in range(len(consensus) if steps.in_sequence else 0):
                means[r, k] += RATES[r] * (consensus[k] - means[r, k])
