"""What the order of the labels says of the next one."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.models.blend.inputs import DAY, DAY_STEP, LAST, MISSING, RUN
from driftline.models.blend.member import Member, Steps, cast_vote, widened
from driftline.models.blend.memory import Memory

SHARE_PACES = (0.25, 0.03, 0.003)
RUNS = 64  # longer runs of one class count as this long
ERROR_PACES = (1.0, 0.5, 0.1)


class Habits(NamedTuple):
    shares: np.ndarray  # [SHARE_PACES, classes]
    repeats: np.ndarray  # [RUNS, 2] how often a run of each length ended, and went on


class ClassSequence(Member):
    """Votes by the classes' running shares, and by how often a run this long goes on."""

    name = "sequence"
    start_weights = (0.0,) * (len(SHARE_PACES) + 1)

    def reset(self) -> None:
        self.arrays = Habits(np.zeros((len(SHARE_PACES), 0)), np.zeros((RUNS, 2)))

    def grow(self, layout: Layout) -> None:
        shares = widened(self.arrays.shares, (len(SHARE_PACES), layout.classes))
        self.arrays = self.arrays._replace(shares=shares)

    def run(self, steps: Steps, memory: Memory) -> None:
        _follow_classes(self.arrays, steps, self.first)


class NumberSequence(Member):
    """Votes by the booster's answer plus its running errors, and by last and seasonal labels."""

    name = "sequence"
    start_weights = (0.1,) + (0.0,) * (len(ERROR_PACES) + 4)

    def reset(self) -> None:
        self.arrays = np.zeros(len(ERROR_PACES))

    def run(self, steps: Steps, memory: Memory) -> None:
        _follow_numbers(self.arrays, steps, self.first)


@kernel(lean=True)
def _follow_classes(habits: Habits, steps: Steps, first: int) -> None:
    shares, repeats = habits
    classes = shares.shape[1]
    for i in range(len(steps.x)):
        label, slot, last = steps.labels[i], steps.slots[i], steps.x[i, LAST]
        run = int(min(max(0.0, steps.x[i, RUN]), RUNS - 1.0))
        if np.isnan(label):
            for p in range(len(SHARE_PACES)):
                cast_vote(steps.memo, slot, first + p, shares[p], SHARE_PACES[p] / 5)
            odds = math.log((repeats[run, 1] + 0.5) / (repeats[run, 0] + 0.5) * max(classes - 1, 1))
            for k in range(classes):
                steps.memo[slot, first + len(SHARE_PACES), k] = odds * (k == last)
            continue
        for p in range(len(SHARE_PACES)):
            for k in range(classes):
                share = shares[p, k] + SHARE_PACES[p] * ((k == label) - shares[p, k])
                shares[p, k] = share if share > 1e-9 else 0.0
        for went_on in range(2):
            repeats[run, went_on] *= 0.995
            repeats[run, went_on] += ((label == last) == went_on) + 1e-12


@kernel(lean=True)
def _follow_numbers(errors: np.ndarray, steps: Steps, first: int) -> None:
    x, memo = steps.x, steps.memo
    for i in range(len(x)):
        label, slot = steps.labels[i], steps.slots[i]
        level = memo[slot, 0, 0]  # the booster's first vote
        if not np.isnan(label):
            for p in range(0 if np.isnan(level) else len(ERROR_PACES)):
                errors[p] += ERROR_PACES[p] * (label - level - errors[p])
            continue
        for p in range(len(ERROR_PACES)):
            memo[slot, first + p, 0] = level + errors[p]
        row = first + len(ERROR_PACES)
        memo[slot, row, 0] = last = x[i, LAST] if x[i, LAST] != MISSING else level
        for s in range(2):
            then, step = x[i, DAY + s], x[i, DAY_STEP + s]
            memo[slot, row + 1 + s, 0] = then if then != MISSING else level + errors[2]
            memo[slot, row + 3 + s, 0] = last + step if step != MISSING else level + errors[0]
