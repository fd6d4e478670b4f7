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
from driftline.detectors.univariate.adwin import WINDOW_SIZE, check_windows, window_add
from driftline.models.online.grove import Grove, Plan, locate, needs_room, replant
from driftline.models.online.leaves import tree_answer, tree_judge
from driftline.models.online.model import SplittingModel
from driftline.models.online.splitting import tree_learn
from driftline.models.online.steps import Steps, step_weight

WARNING, DRIFT = range(2)
LABELS, LOSS = range(2)
MEAN_REPEATS = 6.0  # how often a member sees each row, on average
LINEAR_COLUMNS = 16  # a regression leaf's linear model is poor on just a few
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
    adapts = True
    saved = ("grove", "members")

    trees: Count = 10
    max_features: Count | None = None  # columns that a leaf watches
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
        least = 1 if self.layout.classes else LINEAR_COLUMNS
        usual = max(round(math.sqrt(self.layout.width)) + 1, least)
        return min(self.max_features or usual, self.layout.width)

    def advance(self, steps: Steps, start: int) -> int:
        deltas = (self.warning_delta, self.drift_delta)
        return _advance(self.grove, self.plan, self.members, deltas, steps, start)

    def check(self) -> None:
        super().check()
        require_within(self.members.serving, 0, 2, "a member's tree")
        check_windows(self.members.windows)


@kernel
def _advance(
    grove: Grove,
    plan: Plan,
    members: Members,
    deltas: tuple[float, float],
    steps: Steps,
    start: int,
) -> int:
    opinions, located = np.empty(len(members.serving)), -1
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if slot != located:
            locate(grove, plan, row)
        located = slot if np.isnan(label) else -1
        if np.isnan(label):
            _vote(grove, plan, members, row, opinions, steps.answer[slot])
        elif needs_room(grove, plan):
            return i
        else:
            _learn(grove, plan, members, deltas, row, label, step_weight(steps, i))
    return len(steps.slots)


@kernel(inner=True)
def _vote(
    grove: Grove,
    plan: Plan,
    members: Members,
    row: np.ndarray,
    opinions: np.ndarray,
    answer: np.ndarray,
) -> None:
    """Average the members' probabilities by their accuracy, or the middle ones of their numbers."""
    answer.fill(0.0)
    total = 0.0
    for member in range(len(opinions)):
        tree_answer(grove, plan, 2 * member + members.serving[member], row)
        opinions[member], record = plan.answer[0], members.records[member]
        weight = (record[LABELS] - record[LOSS] + 1) / (record[LABELS] + 2)
        total += weight
        for k in range(plan.classes):
            answer[k] += weight * plan.answer[k]
    for k in range(plan.classes):
        answer[k] /= total
    if not plan.classes:
        answer[0] = _trimmed_mean(opinions)


@kernel(inner=True)
def _trimmed_mean(values: np.ndarray) -> float:
    """Without the lowest and the highest quarter. Sorts them in place."""
    for end in range(1, len(values)):
        for i in range(end, 0, -1):
            values[i - 1], values[i] = min(values[i - 1], values[i]), max(values[i - 1], values[i])
    total, trim = 0.0, (len(values) + 1) // 4
    for i in range(trim, len(values) - trim):
        total += values[i]
    return total / (len(values) - 2 * trim)


@kernel(inner=True)
def _learn(
    grove: Grove,
    plan: Plan,
    members: Members,
    deltas: tuple[float, float],
    row: np.ndarray,
    label: float,
    weight: float,
) -> None:
    for member in range(len(members.serving)):
        serving, repeats = 2 * member + members.serving[member], _repeats(grove.random)
        chosen = tree_judge(grove, plan, serving, row, label, repeats * weight)
        for is_spare in range(1 + members.warned[member] if repeats * weight > 0 else 0):
            tree_learn(grove, plan, serving ^ is_spare, row, label, repeats * weight)
        error = _record(members.records[member], label, chosen, plan.classes > 0)
        _adapt(grove, plan, members, member, error, deltas)


@kernel(lean=True)
def _repeats(random: np.ndarray) -> int:
    """A Poisson draw."""
    draw, count = uniform(random), 0
    for below in _REPEATS_CDF:
        count += draw > below
    return count


@kernel(inner=True)
def _record(record: np.ndarray, label: float, chosen: float, classify: bool) -> float:
    """Count an answer's loss, and return its error on a scale from 0 to 1."""
    loss = 1.0 * (label != chosen) if classify else (label - chosen) ** 2
    record[LABELS] += 1
    record[LOSS] += loss
    if classify:
        return loss
    spread = math.sqrt(record[LOSS] / record[LABELS])
    return min(max(0.5 + (label - chosen) / (6 * spread), 0.0), 1.0) if spread > 0 else 0.5


@kernel(inner=True)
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
        windows[WARNING].fill(0.0)
        members.warned[member] = level == WARNING
        if level == WARNING:
            replant(grove, plan, spare)
        else:  # without a warning before, the spare tree is still a seedling
            replant(grove, plan, spare ^ 1)
            windows[DRIFT].fill(0.0)
            members.records[member].fill(0.0)
            members.serving[member] ^= 1
