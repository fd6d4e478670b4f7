"""The adaptive random forest: Gomes et al., 2017 for classes and 2018 for regression.

Each member is a Hoeffding tree whose leaves watch a few random columns, with two ADWINs on its
errors. The more sensitive one starts a successor in the background; the other swaps it in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import uniform
from driftline.core.settings import Count, Probability
from driftline.core.state import new_record, require_within
from driftline.detectors.univariate.adwin import WINDOW_SIZE, check_windows, window_add
from driftline.models.online import OnlineSteps, step_weight
from driftline.models.online_trees.forest import (
    ForestArrays,
    ForestWorkspace,
    is_full,
    locate,
    reset_tree,
)
from driftline.models.online_trees.leaves import tree_answer, tree_evaluate
from driftline.models.online_trees.splitting import tree_learn
from driftline.models.online_trees.tree_model import SplittingModel

WARNING, DRIFT = range(2)
MEAN_REPEATS = 6.0  # how often a member sees each row, on average; from the paper
# Tuned against river's trees on generated streams: a regression leaf's linear model needs many.
LINEAR_COLUMNS = 16
ERROR_RANGE = 6  # root mean squared errors between 0 and 1 on ADWIN's scale; chosen by hand
_REPEATS_CDF = np.cumsum(
    [math.exp(-MEAN_REPEATS) * MEAN_REPEATS**k / math.factorial(k) for k in range(32)]
)


class ForestMembers(NamedTuple):
    """Member m owns the trees 2m and 2m + 1."""

    # Which of the two serves, whether the other grows, and since the swap: labels, summed loss.
    status: np.ndarray  # [members] records
    windows: np.ndarray  # [members, 2, WINDOW_SIZE]


class AdaptiveForest(SplittingModel):
    name = "arf"
    adapts = True
    saved = ("forest", "members")

    trees: Count = 10
    max_features: Count | None = None  # columns that a leaf watches
    grace_period: Count = 50
    delta: Probability = 0.01
    warning_delta: Probability = 0.01
    drift_delta: Probability = 0.001

    def reset(self) -> None:
        super().reset()
        status = np.tile(new_record(serving=0, warned=0, labels=0, loss=0.0), self.trees)
        self.members = ForestMembers(status, np.zeros((self.trees, 2, WINDOW_SIZE)))

    def tree_count(self) -> int:
        return 2 * self.trees

    def columns_per_leaf(self) -> int:
        least = 1 if self.layout.classes else LINEAR_COLUMNS
        usual = max(round(math.sqrt(self.layout.width)) + 1, least)
        return min(self.max_features or usual, self.layout.width)

    def advance(self, steps: OnlineSteps, start: int) -> int:
        deltas = (self.warning_delta, self.drift_delta)
        return _advance(self.forest, self.work, self.members, deltas, steps, start)

    def check(self) -> None:
        super().check()
        for field in ("serving", "warned"):
            require_within(self.members.status[field], 0, 2, "a member's tree")
        check_windows(self.members.windows)


@kernel
def _advance(
    forest: ForestArrays,
    work: ForestWorkspace,
    members: ForestMembers,
    deltas: tuple[float, float],
    steps: OnlineSteps,
    start: int,
) -> int:
    predictions, located = np.empty(len(members.status)), -1
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        row = steps.x[slot]
        if slot != located:
            locate(forest, work, row)
        located = slot if np.isnan(label) else -1
        if np.isnan(label):
            _vote(forest, work, members, row, predictions, steps.answer[slot])
        elif is_full(forest, work):
            return i
        else:
            _learn(forest, work, members, deltas, row, label, step_weight(steps, i))
    return len(steps.slots)


@kernel(inner=True)
def _vote(
    forest: ForestArrays,
    work: ForestWorkspace,
    members: ForestMembers,
    row: np.ndarray,
    predictions: np.ndarray,
    answer: np.ndarray,
) -> None:
    """Average the members' probabilities by their accuracy, or the middle ones of their numbers."""
    answer.fill(0.0)
    total = 0.0
    for member in range(len(predictions)):
        status = members.status[member]
        tree_answer(forest, work, 2 * member + status.serving, row)
        predictions[member] = work.answer[0]
        weight = (status.labels - status.loss + 1) / (status.labels + 2)
        total += weight
        for k in range(work.classes):
            answer[k] += weight * work.answer[k]
    for k in range(work.classes):
        answer[k] /= total
    if not work.classes:
        answer[0] = _trimmed_mean(predictions)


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
    forest: ForestArrays,
    work: ForestWorkspace,
    members: ForestMembers,
    deltas: tuple[float, float],
    row: np.ndarray,
    label: float,
    weight: float,
) -> None:
    for member in range(len(members.status)):
        status = members.status[member]
        serving, repeats = 2 * member + status.serving, _repeats(forest.random)
        chosen = tree_evaluate(forest, work, serving, row, label, repeats * weight)
        for is_spare in range(1 + status.warned if repeats * weight > 0 else 0):
            tree_learn(forest, work, serving ^ is_spare, row, label, repeats * weight)
        error = _count_loss(status, label, chosen, work.classes > 0)
        _adapt(forest, work, members, member, error, deltas)


@kernel(lean=True)
def _repeats(random: np.ndarray) -> int:
    """A Poisson draw."""
    draw, count = uniform(random), 0
    for below in _REPEATS_CDF:
        count += draw > below
    return count


@kernel(inner=True)
def _count_loss(status: Any, label: float, chosen: float, classify: bool) -> float:
    """Count an answer's loss, and return its error on a scale from 0 to 1."""
    loss = 1.0 * (label != chosen) if classify else (label - chosen) ** 2
    status.labels += 1
    status.loss += loss
    if classify:
        return loss
    spread = math.sqrt(status.loss / status.labels)
    return (
        min(max(0.5 + (label - chosen) / (ERROR_RANGE * spread), 0.0), 1.0) if spread > 0 else 0.5
    )


@kernel(inner=True)
def _adapt(
    forest: ForestArrays,
    work: ForestWorkspace,
    members: ForestMembers,
    member: int,
    error: float,
    deltas: tuple[float, float],
) -> None:
    windows, status = members.windows[member], members.status[member]
    spare = 2 * member + 1 - status.serving
    for level in range(2):
        if window_add(windows[level], error, deltas[level]) == 0:
            continue
        windows[WARNING].fill(0.0)
        status.warned = level == WARNING
        if level == WARNING:
            reset_tree(forest, work, spare)
        else:  # without a warning before, the spare tree is still one leaf
            reset_tree(forest, work, spare ^ 1)
            windows[DRIFT].fill(0.0)
            status.serving, status.labels, status.loss = status.serving ^ 1, 0, 0.0
