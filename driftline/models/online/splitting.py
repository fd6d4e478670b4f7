"""When and where a leaf splits: Domingos and Hulten, "Mining high-speed data streams", 2000.

Each group's values in a numeric column are taken to be normal (Pfahringer, Holmes and Kirkby,
2008). Merit is information gain for classes, and the share of variance removed for regression.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online.grove import (
    ABOVE,
    ALL,
    BELOW,
    BUCKETS,
    CATEGORICAL_CELLS,
    CHILD,
    COLUMN,
    HIGH,
    INTERCEPT,
    LOW,
    MEAN,
    MISSING_RIGHT,
    NEXT_ATTEMPT,
    NUMERIC_CELLS,
    RIGHT_BUCKETS,
    SQUARES,
    TARGET_MEAN,
    TARGET_SQUARES,
    TOTAL,
    WEIGHT,
    Grove,
    Plan,
    find_node,
    new_leaf,
)
from driftline.models.online.leaves import learn_class, learn_number, likeliest

THRESHOLDS = 10  # tried in each numeric column
REACH = 2.5  # deviations from the mean within which they lie
MIN_SHARE = 0.01  # of a leaf's weight on either side of a split
PATIENCE = 0.25  # a leaf waits for this share of its weight again, if that is more than the grace

# Rows of `Plan.work`: each group's weight on the right of a split.
TRIED, WITH_MISSING, BEST_IN_COLUMN, BEST = range(4)


class Split(NamedTuple):
    merit: float
    threshold: float
    right_buckets: int
    missing_right: bool


@kernel(lean=True)
def tree_learn(
    grove: Grove, plan: Plan, tree: int, row: np.ndarray, label: float, weight: float
) -> float:
    """Learn a row, and split its leaf if it is time. Returns what the tree would have chosen."""
    node = find_node(grove, plan, tree, row)
    if plan.classes:
        chosen = float(learn_class(grove, plan, tree, node, row, int(label), weight))
    else:
        chosen = learn_number(grove, plan, tree, node, row, label, weight)
    leaf = grove.nodes[tree, node, CHILD]
    seen = grove.seen[tree, leaf, ALL]
    due = seen >= max(grove.tallies[tree, leaf, NEXT_ATTEMPT], plan.grace)
    if due and grove.sizes[tree] < min(plan.max_leaves, grove.tallies.shape[1]):
        grove.tallies[tree, leaf, NEXT_ATTEMPT] = seen + max(plan.grace, PATIENCE * seen)
        _attempt(grove, plan, tree, node)
    return chosen


@kernel
def _attempt(grove: Grove, plan: Plan, tree: int, node: int) -> None:
    leaf = grove.nodes[tree, node, CHILD]
    cells, seen, tally = grove.cells[tree, leaf], grove.seen[tree, leaf], grove.tallies[tree, leaf]
    present, impurity = 0, tally[TARGET_SQUARES]
    if plan.classes:
        impurity = _xlogx(seen[ALL])
        for group in range(1, len(seen)):
            present += seen[group] + grove.inherited[tree, leaf, group] > 0
            impurity -= _xlogx(seen[group])
    bound = math.log2(max(present, 2)) * math.sqrt(plan.surprise / (2 * tally[TOTAL]))
    if impurity <= 0 or (plan.classes and plan.tie <= bound >= impurity / seen[ALL]):
        return  # not even a perfect split would pass

    best, best_column, runner_up, at = Split(0.0, 0.0, 0, False), 0, 0.0, 0
    for column in grove.watched[tree, leaf]:
        if plan.categorical[column]:
            split = _best_subset(plan, cells[:, at:], seen, impurity)
            at += CATEGORICAL_CELLS
        else:
            split = _best_threshold(plan, cells[:, at:], seen, impurity)
            at += NUMERIC_CELLS
        runner_up = max(runner_up, min(split.merit, best.merit))
        if split.merit > best.merit:
            best, best_column = split, column
            for group in range(len(seen)):
                plan.work[BEST, group] = plan.work[BEST_IN_COLUMN, group]
    lead = (best.merit - runner_up) / (1.0 if plan.classes else best.merit)
    if best.merit > 1e-9 and (lead > bound or bound < plan.tie):
        _divide(grove, plan, tree, node, best_column, best)


@kernel(lean=True)
def _best_threshold(plan: Plan, cells: np.ndarray, seen: np.ndarray, impurity: float) -> Split:
    best, right = Split(0.0, 0.0, 0, False), plan.work[TRIED]
    if cells[ALL, WEIGHT] == 0:
        return best
    reach = REACH * math.sqrt(cells[ALL, SQUARES] / cells[ALL, WEIGHT])
    low = max(cells[ALL, LOW], cells[ALL, MEAN] - reach)
    high = min(cells[ALL, HIGH], cells[ALL, MEAN] + reach)
    # The last threshold parts the missing values from all the rest.
    for step in range(1 if high > low else THRESHOLDS + 1, THRESHOLDS + 2):
        threshold = low + (high - low) * step / (THRESHOLDS + 1)
        if step > THRESHOLDS:
            threshold = np.finfo(np.float64).max
        for group in range(len(seen)):
            right[group] = _weight_above(cells[group], threshold)
        best = _better(plan, cells, seen, impurity, best, threshold, np.int64(0))
    return best


@kernel(lean=True)
def _weight_above(cells: np.ndarray, threshold: float) -> float:
    if cells[WEIGHT] == 0 or threshold >= cells[HIGH]:
        return 0.0
    if threshold < cells[LOW] or cells[SQUARES] <= 0:
        return cells[WEIGHT]
    spread = math.sqrt(2 * cells[SQUARES] / cells[WEIGHT])
    return cells[WEIGHT] * math.erfc((threshold - cells[MEAN]) / spread) / 2


@kernel(lean=True)
def _best_subset(plan: Plan, cells: np.ndarray, seen: np.ndarray, impurity: float) -> Split:
    """Move buckets to the right one by one, by their mean or their share of the commonest class."""
    best, right, moved = Split(0.0, 0.0, 0, False), plan.work[TRIED], 0
    right.fill(0.0)
    leading = likeliest(seen[1:]) + 1 if plan.classes else ABOVE
    while True:
        chosen, top = -1, -np.inf
        for bucket in range(BUCKETS):
            weight = cells[ALL, 1 + bucket]
            if weight > 0 and not moved >> bucket & 1:
                against = 0.0 if plan.classes else cells[BELOW, 1 + bucket]
                key = (cells[leading, 1 + bucket] - against) / weight
                if key > top:
                    chosen, top = bucket, key
        if chosen < 0:
            return best
        moved |= 1 << chosen
        for group in range(len(seen)):
            right[group] += cells[group, 1 + chosen]
        best = _better(plan, cells, seen, impurity, best, 0.0, moved)


@kernel(lean=True)
def _better(
    plan: Plan,
    cells: np.ndarray,
    seen: np.ndarray,
    impurity: float,
    best: Split,
    threshold: float,
    buckets: int,
) -> Split:
    """`best`, or the split just tried with its missing values on the better side."""
    right = plan.work[WITH_MISSING]
    has_missing = cells[ALL, WEIGHT] < seen[ALL]
    for missing_right in range(1 + has_missing):
        for group in range(len(seen)):
            missing = seen[group] - cells[group, WEIGHT]
            right[group] = plan.work[TRIED, group] + missing_right * missing
        merit = _merit(plan, seen, right, impurity)
        if merit > best.merit:
            goes_right = missing_right == 1 if has_missing else 2 * right[ALL] > seen[ALL]
            best = Split(merit, threshold, buckets, goes_right)
            for group in range(len(seen)):
                plan.work[BEST_IN_COLUMN, group] = right[group]
    return best


@kernel(lean=True)
def _merit(plan: Plan, seen: np.ndarray, right: np.ndarray, impurity: float) -> float:
    if plan.classes:
        right[ALL] = 0.0
        for group in range(1, len(seen)):
            right[ALL] += right[group]
    left = seen[ALL] - right[ALL]
    if min(left, right[ALL]) < MIN_SHARE * seen[ALL]:
        return 0.0
    if not plan.classes:
        whole, part = seen[ABOVE] - seen[BELOW], right[ABOVE] - right[BELOW]
        removed = part**2 / right[ALL] + (whole - part) ** 2 / left - whole**2 / seen[ALL]
        return removed / impurity
    remaining = _xlogx(left) + _xlogx(right[ALL])
    for group in range(1, len(seen)):
        remaining -= _xlogx(right[group]) + _xlogx(seen[group] - right[group])
    return (impurity - remaining) / seen[ALL]


@kernel(lean=True)
def _xlogx(weight: float) -> float:
    return weight * math.log2(weight) if weight > 0 else 0.0


@kernel(lean=True)
def _divide(grove: Grove, plan: Plan, tree: int, node: int, column: int, split: Split) -> None:
    leaf, size = grove.nodes[tree, node, CHILD], grove.sizes[tree]
    mean, right, left = grove.tallies[tree, leaf, TARGET_MEAN], plan.work[BEST], plan.work[TRIED]
    for group in range(len(left)):
        left[group] = max(grove.seen[tree, leaf, group] - right[group], 0.0)
    drift = 0.0  # of the residuals, which were taken from a moving mean
    if not plan.classes:
        seen = grove.seen[tree, leaf]
        drift = (seen[ABOVE] - seen[BELOW]) / seen[ALL]
    for side in range(2):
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
    fields = grove.nodes[tree, node]
    fields[COLUMN], fields[CHILD] = column, 2 * size - 1
    fields[MISSING_RIGHT], fields[RIGHT_BUCKETS] = split.missing_right, split.right_buckets
    grove.thresholds[tree, node] = split.threshold
    grove.sizes[tree] = size + 1
