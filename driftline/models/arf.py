"""The adaptive random forest: Gomes et al., 2017 for classes and 2018 for regression.

Each member is a Hoeffding tree whose leaves watch a few random columns, with two ADWINs on its
errors. The more sensitive one starts a successor in the background; the other swaps it in.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import uniform
from driftline.core.settings import Count, Probability
from driftline.core.state import require_within
from driftline.detectors.adwin import WINDOW_SIZE, check_windows, window_add
from driftline.models.online.grove import Grove, Plan, find_node, needs_room, replant
from driftline.models.online.leaves import leaf_answer
from driftline.models.online.model import SplittingModel
from driftline.models.online.splitting import tree_learn
from driftline.models.online.steps import Steps, step_weight

WARNING, DRIFT = range(2)
LABELS, LOSS = range(2)
MEAN_REPEATS = 6.0  # how often a member sees each row, on average
_REPEATS_CDF = np.cumsum(
    [math.exp(-MEAN_REPEATS) * MEAN_REPEATS**k / math.factorial(k) for k in range(32)]
)


class Members(NamedTuple):
    """Member m owns the trees 2m and 2m + 1."""

    serving: np.ndarray  # which of the two
    warned: np.ndarray  # whether the other one is growing
    windows: np.ndarray  # [members, 2, WINDOW_SIZE]
    records: np.ndarray  # [members, 2] labels since the swap, and the errors or squared errors


class AdaptiveForest(SplittingModel):
    name = "arf"
    saved = ("grove", "members")

    trees: Count = 10
    max_features: Count | None = None  # the root of the number of columns, if not given
    grace_period: Count = 50
    delta: Probability = 0.01
    warning_delta: Probability = 0.01
    drift_delta: Probability = 0.001

    def reset(self) -> None:
        super().reset()
        self.members = Members(
            np.zeros(self.trees, np.int64),
            np.zeros(self.trees, bool),
            np.zeros((self.trees, 2, WINDOW_SIZE)),
            np.zeros((self.trees, 2)),
        )

    def tree_count(self) -> int:
        return 2 * self.trees

    def watch_count(self) -> int:
        return min(self.max_features or round(math.sqrt(self.layout.width)), self.layout.width)

    def advance(self, steps: Steps, start: int) -> int:
        deltas = (self.warning_delta, self.drift_delta)
        return _advance(self.grove, self.plan, self.members, deltas, steps, start)

    def check(self) -> None:
        super().check()
        require_within(self.members.serving, 0, 2, "a member's tree")
        check_windows(self.members.windows)


@kernel(lean=True)
def _advance(
    grove: Grove,
    plan: Plan,
    members: Members,
    deltas: tuple[float, float],
    steps: Steps,
    start: int,
) -> int:
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if np.isnan(label):
            _vote(grove, plan, members, row, steps.answer[slot])
            continue
        if needs_room(grove, plan):
            return i
        for member in range(len(members.serving)):
            tree = 2 * member + members.serving[member]
            weight = _repeats(grove.random) * step_weight(steps, i)
            chosen = tree_learn(grove, plan, tree, row, label, weight)
            if members.warned[member] and weight > 0:
                tree_learn(grove, plan, tree ^ 1, row, label, weight)
            error = _record(members.records[member], label, chosen, plan.classes > 0)
            _adapt(grove, plan, members, member, error, deltas)
    return len(steps.slots)


@kernel(lean=True)
def _vote(grove: Grove, plan: Plan, members: Members, row: np.ndarray, answer: np.ndarray) -> None:
    """Average the members' answers; for classes, weighted by their accuracy."""
    answer.fill(0.0)
    total = 0.0
    for member in range(len(members.serving)):
        tree, record = 2 * member + members.serving[member], members.records[member]
        weight = (record[LABELS] - record[LOSS] + 1) / (record[LABELS] + 2) if plan.classes else 1.0
        leaf_answer(grove, plan, tree, find_node(grove, plan, tree, row), row)
        total += weight
        for k in range(len(answer)):
            answer[k] += weight * plan.answer[k]
    for k in range(len(answer)):
        answer[k] /= total


@kernel(lean=True)
def _repeats(random: np.ndarray) -> int:
    """A Poisson draw."""
    draw, count = uniform(random), 0
    for below in _REPEATS_CDF:
        count += draw > below
    return count


@kernel(lean=True)
def _record(record: np.ndarray, label: float, chosen: float, classify: bool) -> float:
    """Count an answer's loss, and return its error on a scale from 0 to 1."""
    loss = 1.0 * (label != chosen) if classify else (label - chosen) ** 2
    record[LABELS] += 1
    record[LOSS] += loss
    if classify:
        return loss
    spread = math.sqrt(record[LOSS] / record[LABELS])
    return min(max(0.5 + (label - chosen) / (6 * spread), 0.0), 1.0) if spread > 0 else 0.5


@kernel(lean=True)
def _adapt(
    grove: Grove,
    plan: Plan,
    members: Members,
    member: int,
    error: float,
    deltas: tuple[float, float],
) -> None:
    windows, spare = members.windows[member], 2 * member + 1 - members.serving[member]
    for level in range(2):
        change = window_add(windows[level], error, deltas[level])
        if change == 0:
            continue
        if level == WARNING or not members.warned[member]:
            replant(grove, plan, spare)
        members.warned[member] = level == WARNING
        windows[WARNING].fill(0.0)
        if level == DRIFT:
            windows[DRIFT].fill(0.0)
            members.records[member].fill(0.0)
            members.serving[member] ^= 1
