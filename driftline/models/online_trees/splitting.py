"""When and where a leaf splits: Domingos and Hulten, "Mining high-speed data streams", 2000.

Columns compete by information gain, or for regression by the share of variance that they remove.
"""

import math

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online_trees.candidates import RIGHT, Split, best_split
from driftline.models.online_trees.forest import (
    ABOVE,
    ALL,
    BELOW,
    CATEGORICAL_CELLS,
    NUMERIC_CELLS,
    SLOPES,
    ForestArrays,
    ForestWorkspace,
    as_int,
    new_leaf,
)
from driftline.models.online_trees.leaves import leaf_learn

# Chosen by hand.
RETRY_SHARE = 0.25  # of its weight, that a leaf waits for again if it exceeds the grace period
MIN_GAIN = 1e-9

BEST = 1  # the row of `work.scratch` with each group's weight on the right of the best split


@kernel(inner=True)
def tree_learn(
    forest: ForestArrays,
    work: ForestWorkspace,
    tree: int,
    row: np.ndarray,
    label: float,
    weight: float,
) -> None:
    """Learn a located row, and split its leaf if it is time. The weight is above zero."""
    node = as_int(work.found[tree])
    leaf_learn(forest, work, tree, node, row, label, weight)
    leaf = forest.nodes[tree, node].child
    seen = forest.seen[tree, leaf, ALL]
    due = seen >= max(forest.stats[tree, leaf].next_attempt, work.grace_period)
    if due and forest.sizes[tree] < min(work.max_leaves, forest.stats.shape[1]):
        forest.stats[tree, leaf].next_attempt = seen + max(work.grace_period, RETRY_SHARE * seen)
        _attempt_split(forest, work, tree, node)


@kernel
def _attempt_split(forest: ForestArrays, work: ForestWorkspace, tree: int, node: int) -> None:
    leaf = forest.nodes[tree, node].child
    groups, stats = work.classes + 1 if work.classes else SLOPES, forest.stats[tree, leaf]
    cells, seen = forest.cells[tree, leaf, :groups], forest.seen[tree, leaf, :groups]
    present, impurity = 0, stats.target_squares
    if work.classes:
        impurity = _xlogx(seen[ALL])
        for group in range(1, len(seen)):
            present += seen[group] + forest.inherited[tree, leaf, group] > 0
            impurity -= _xlogx(seen[group])
    bound = math.log2(max(present, 2)) * math.sqrt(work.log_inverse_delta / (2 * stats.total))
    if impurity <= 0 or (work.classes and work.tie <= bound >= impurity / seen[ALL]):
        return  # not even a perfect split would pass

    best, best_column, top, runner_up, at = Split(0.0, 0.0, 0, False), 0, 0.0, 0.0, 0
    for column in forest.watched[tree, leaf]:
        split = best_split(work, cells[:, at:], seen, work.categorical[column])
        at += CATEGORICAL_CELLS if work.categorical[column] else NUMERIC_CELLS
        gain = _gain(work, seen, split, impurity)
        runner_up = max(runner_up, min(gain, top))
        if gain > top:
            best, best_column, top = split, column, gain
            for group in range(len(seen)):
                work.scratch[BEST, group] = work.scratch[RIGHT, group]
    lead = (top - runner_up) / (1.0 if work.classes else top)
    if top > MIN_GAIN and (lead > bound or bound < work.tie):
        _split_leaf(forest, work, tree, node, best_column, best)


@kernel(inner=True)
def _gain(work: ForestWorkspace, seen: np.ndarray, split: Split, impurity: float) -> float:
    """Of a column's best split: bits per row, or the share of variance removed."""
    if split.score == 0:
        return 0.0
    if not work.classes:
        return (split.score - (seen[ABOVE] - seen[BELOW]) ** 2 / seen[ALL]) / impurity
    right = work.scratch[RIGHT]
    remaining = _xlogx(seen[ALL] - right[ALL]) + _xlogx(right[ALL])
    for group in range(1, len(seen)):
        remaining -= _xlogx(right[group]) + _xlogx(seen[group] - right[group])
    return (impurity - remaining) / seen[ALL]


@kernel(inner=True)
def _xlogx(weight: float) -> float:
    return weight * math.log2(weight) if weight > 0 else 0.0


@kernel(inner=True)
def _split_leaf(
    forest: ForestArrays, work: ForestWorkspace, tree: int, node: int, column: int, split: Split
) -> None:
    leaf, size = forest.nodes[tree, node].child, forest.sizes[tree]
    mean, right, left = (
        forest.stats[tree, leaf].target_mean,
        work.scratch[BEST],
        work.scratch[RIGHT],
    )
    for group in range(len(left)):
        left[group] = max(forest.seen[tree, leaf, group] - right[group], 0.0)
    offset = 0.0  # of the residuals, which were taken from a moving mean
    if not work.classes:
        seen = forest.seen[tree, leaf]
        offset = (seen[ABOVE] - seen[BELOW]) / seen[ALL]
    for side in (1, 0):  # the left child takes the parent's place, so it comes last
        weights, child = (right, size) if side else (left, leaf)
        new_leaf(forest, work, tree, 2 * size - 1 + side, child)
        stats = forest.stats[tree, child]
        stats.total = weights[ALL]
        if work.classes:
            for group in range(len(weights)):
                forest.inherited[tree, child, group] = weights[group]
        else:
            shift = (weights[ABOVE] - weights[BELOW]) / weights[ALL] - offset
            stats.target_mean = stats.intercept = mean + shift
            if forest.watched.shape[2] == len(work.categorical):  # so slopes keep their places
                for cell in range(forest.cells.shape[3]):
                    source = leaf if side else size
                    forest.cells[tree, child, SLOPES, cell] = forest.cells[
                        tree, source, SLOPES, cell
                    ]
    parent = forest.nodes[tree, node]
    parent.column, parent.child, parent.threshold = column, 2 * size - 1, split.threshold
    parent.missing_right, parent.right_buckets = split.missing_right, split.right_buckets
    forest.sizes[tree] = size + 1
