"""What the order of the labels says of the next one."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.models.blend.inputs import DAY, DAY_STEP, LAST, MISSING, RUN, SLOW
from driftline.models.blend.member import Member, Steps, cast_vote, widened
from driftline.models.blend.memory import Memory

PACES = (0.25, 0.03, 0.003)
RUNS = 64  # longer runs of one class count as this long


class Habits(NamedTuple):
    shares: np.ndarray  # [PACES, classes] running shares of the classes
    successors: np.ndarray  # [classes, classes] what followed each last label
    repeats: np.ndarray  # [RUNS, 2] how often a run of each length ended, and went on


class ClassSequence(Member):
    """Votes by the classes' recent shares, by what follows the last label, and by its run."""

    votes = len(PACES) + 2

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        self.arrays = Habits(np.zeros((len(PACES), 0)), np.zeros((0, 0)), np.zeros((RUNS, 2)))

    def grow(self, layout: Layout) -> None:
        shares, successors, repeats = self.arrays
        classes = layout.classes
        self.arrays = Habits(
            widened(shares, (len(PACES), classes)), widened(successors, (classes, classes)), repeats
        )

    def run(self, steps: Steps, memory: Memory) -> None:
        _run_classes(self.arrays, steps, self.first)


@kernel
def _run_classes(habits: Habits, steps: Steps, first: int) -> None:
    shares, successors, repeats = habits
    memo, classes = steps.memo, len(successors)
    for i in range(len(steps.x)):
        label, slot = steps.labels[i], steps.slots[i]
        last = int(min(max(0.0, steps.x[i, LAST]), classes - 1))
        run = int(min(max(0.0, steps.x[i, RUN]), RUNS - 1))
        if np.isnan(label):
            for p in range(len(PACES)):
                cast_vote(memo, slot, first + p, shares[p], PACES[p] / 5)
            cast_vote(memo, slot, first + len(PACES), successors[last], 2.0)
            odds = math.log((repeats[run, 1] + 0.5) / (repeats[run, 0] + 0.5) * max(classes - 1, 1))
            for k in range(classes):
                memo[slot, first + len(PACES) + 1, k] = odds if k == last else 0.0
            continue
        for k in range(classes):
            for p in range(len(PACES)):
                share = shares[p, k] + PACES[p] * ((k == label) - shares[p, k])
                shares[p, k] = share if share > 1e-9 else 0.0
            successors[last, k] = successors[last, k] * 0.995 + (k == label) + 1e-12
        repeats[run, 0] = repeats[run, 0] * 0.995 + (label != last) + 1e-12
        repeats[run, 1] = repeats[run, 1] * 0.995 + (label == last) + 1e-12


ERROR_PACES = (1.0, 0.5, 0.1, 0.01)


class NumberSequence(Member):
    """Votes by earlier labels, and by the booster's answer plus its recent errors."""

    votes = len(ERROR_PACES) + 6

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        self.arrays = np.zeros(len(ERROR_PACES))

    def run(self, steps: Steps, memory: Memory) -> None:
        _run_numbers(self.arrays, steps, self.first)


@kernel
def _run_numbers(errors: np.ndarray, steps: Steps, first: int) -> None:
    x, memo = steps.x, steps.memo
    for i in range(len(x)):
        label, slot = steps.labels[i], steps.slots[i]
        level = memo[slot, 0, 0]
        if not np.isnan(label):
            for p in range(0 if np.isnan(level) else len(ERROR_PACES)):
                errors[p] += ERROR_PACES[p] * (label - level - errors[p])
            continue
        for p in range(len(ERROR_PACES)):
            memo[slot, first + p, 0] = level + errors[p]
        row = first + len(ERROR_PACES)
        last = x[i, LAST] if x[i, LAST] != MISSING else level
        memo[slot, row, 0] = last
        memo[slot, row + 1, 0] = x[i, SLOW] if x[i, SLOW] != MISSING else level
        for s in range(2):
            then, step = x[i, DAY + s], x[i, DAY_STEP + s]
            memo[slot, row + 2 + s, 0] = then if then != MISSING else level + errors[2]
            memo[slot, row + 4 + s, 0] = last + step if step != MISSING else level + errors[0]
