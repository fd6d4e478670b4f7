"""When and where a leaf splits: Domingos and Hulten, "Mining high-speed data streams", 2000.

Columns compete by information gain, or for regression by the share of variance that they remove.
"""

import math

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online.candidates import RIGHT, Split, best_split
from driftline.models.online.grove import (
    ABOVE,
    ALL,
    BELOW,
    CATEGORICAL_CELLS,
    CHILD,
    COLUMN,
    INTERCEPT,
    MISSING_RIGHT,
    NEXT_ATTEMPT,
    NUMERIC_CELLS,
    RIGHT_BUCKETS,
    SLOPES,
    TARGET_MEAN,
    TARGET_SQUARES,
    TOTAL,
    Grove,
    Plan,
    as_int,
    new_leaf,
)
from driftline.models.online.leaves import leaf_learn

PATIENCE = 0.25  # a leaf waits for this share of its weight again, if that is more than the grace
BEST = 1  # the row of `Plan.work` with each group's weight on the right of the best split


@kernel(inner=True)
def tree_learn(
    grove: Grove, plan: Plan, tree: int, row: np.ndarray, label: float, weight: float
) -> None:
    """Learn a located row, and split its leaf if it is time. The weight is above zero."""
    node = as_int(plan.found[tree])
    leaf_learn(grove, plan, tree, node, row, label, weight)
    leaf = grove.nodes[tree, node, CHILD]
    seen = grove.seen[tree, leaf, ALL]
    due = seen >= max(grove.tallies[tree, leaf, NEXT_ATTEMPT], plan.grace)
    if due and grove.sizes[tree] < min(plan.max_leaves, grove.tallies.shape[1]):
        grove.tallies[tree, leaf, NEXT_ATTEMPT] = seen + max(plan.grace, PATIENCE * seen)
        _attempt(grove, plan, tree, node)


@kernel
def _attempt(grove: Grove, plan: Plan, tree: int, node: int) -> None:
    leaf = grove.nodes[tree, node, CHILD]
    groups, tally = plan.classes + 1 if plan.classes else SLOPES, grove.tallies[tree, leaf]
    cells, seen = grove.cells[tree, leaf, :groups], grove.seen[tree, leaf, :groups]
    present, impurity = 0, tally[TARGET_SQUARES]
    if plan.classes:
        impurity = _xlogx(seen[ALL])
        for group in range(1, len(seen)):
            present += seen[group] + grove.inherited[tree, leaf, group] > 0
            impurity -= _xlogx(seen[group])
    bound = math.log2(max(present, 2)) * math.sqrt(plan.surprise / (2 * tally[TOTAL]))
    if impurity <= 0 or (plan.classes and plan.tie <= bound >= impurity / seen[ALL]):
        return  # not even a perfect split would pass

    best, best_column, top, runner_up, at = Split(0.0, 0.0, 0, False), 0, 0.0, 0.0, 0
    for column in grove.watched[tree, leaf]:
        split = best_split(plan, cells[:, at:], seen, plan.categorical[column])
        at += CATEGORICAL_CELLS if plan.categorical[column] else NUMERIC_CELLS
        gain = _gain(plan, seen, split, impurity)
        runner_up = max(runner_up, min(gain, top))
        if gain > top:
            best, best_column, top = split, column, gain
            for group in range(len(seen)):
                plan.work[BEST, group] = plan.work[RIGHT, group]
    lead = (top - runner_up) / (1.0 if plan.classes else top)
    if top > 1e-9 and (lead > bound or bound < plan.tie):
        _divide(grove, plan, tree, node, best_column, best)


@kernel(inner=True)
def _gain(plan: Plan, seen: np.ndarray, split: Split, impurity: float) -> float:
    """Of a column's best split: bits per row, or the share of variance removed."""
    if split.merit == 0:
        return 0.0
    if not plan.classes:
        return (split.merit - (seen[ABOVE] - seen[BELOW]) ** 2 / seen[ALL]) / impurity
    right = plan.work[RIGHT]
    remaining = _xlogx(seen[ALL] - right[ALL]) + _xlogx(right[ALL])
    for group in range(1, len(seen)):
        remaining -= _xlogx(right[group]) + _xlogx(seen[group] - right[group])
    return (impurity - remaining) / seen[ALL]


@kernel(inner=True)
def _xlogx(weight: float) -> float:
    return weight * math.log2(weight) if weight > 0 else 0.0


@kernel(inner=True)
def _divide(grove: Grove, plan: Plan, tree: int, node: int, column: int, split: Split) -> None:
    leaf, size = grove.nodes[tree, node, CHILD], grove.sizes[tree]
    mean, right, left = grove.tallies[tree, leaf, TARGET_MEAN], plan.work[BEST], plan.work[0]
    for group in range(len(left)):
        left[group] = max(grove.seen[tree, leaf, group] - right[group], 0.0)
    drift = 0.0  # of the residuals, which were taken from a moving mean
    if not plan.classes:
        seen = grove.seen[tree, leaf]
        drift = (seen[ABOVE] - seen[BELOW]) / seen[ALL]
    for side in (1, 0):  # the left child takes the parent's place, so it comes last
        weights, child = (right, size) if side else (left, leaf)
        new_leaf(grove, plan, tree, 2 * size - 1 + side, child)
        tally = grove.tallies[tree, child]
        tally[TOTAL] = weights[ALL]
        if plan.classes:
            for group in range(len(weights)):
                grove.inherited[tree, child, group] = weights[group]
        else:
            shift = (weights[ABOVE] - weights[BELOW]) / weights[ALL] - drift
            tally[TARGET_MEAN] = tally[INTERCEPT] = mean + shift
            if grove.watched.shape[2] == len(plan.categorical):  # so slopes keep their places
                for cell in range(grove.cells.shape[3]):
                    donor = leaf if side else size
                    grove.cells[tree, child, SLOPES, cell] = grove.cells[tree, donor, SLOPES, cell]
    fields = grove.nodes[tree, node]
    fields[COLUMN], fields[CHILD] = column, 2 * size - 1
    fields[MISSING_RIGHT], fields[RIGHT_BUCKETS] = split.missing_right, split.right_buckets
    grove.thresholds[tree, node] = split.threshold
    grove.sizes[tree] = size + 1
