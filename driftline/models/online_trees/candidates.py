"""The best split that one column offers a leaf: the one that removes most variance.

For classes that is Gini's index. Each group's values in a numeric column are taken to be normal:
Pfahringer, Holmes and Kirkby, "Handling numeric attributes in Hoeffding trees", 2008.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.models.online_trees.forest import (
    ABOVE,
    ALL,
    BELOW,
    BUCKETS,
    HIGH,
    LOW,
    MEAN,
    SQUARES,
    WEIGHT,
    ForestWorkspace,
)
from driftline.models.online_trees.leaves import NO_VARIANCE, likeliest

# Chosen by hand.
THRESHOLDS = 11  # tried in a numeric column; one more parts the missing values from the rest
MAX_SPREAD = 2.5  # deviations from the mean within which they lie
MIN_SHARE = 0.01  # of a leaf's weight on either side of a split

RIGHT = 0  # the row of `work.scratch` with each group's weight on the right of the split

# `work.candidates` has a column per split, and a row per group for its weight on the right. Then:
RULE, ON_LEFT, ON_RIGHT = -3, -2, -1  # a threshold or a mask of buckets, and sums of squares


class Split(NamedTuple):
    score: float  # the variance removed, plus a constant of the leaf; 0 if there is no split
    threshold: float
    right_buckets: int
    missing_right: bool


@kernel(inner=True)
def best_split(
    work: ForestWorkspace, cells: np.ndarray, seen: np.ndarray, categorical: bool
) -> Split:
    """`cells` start at the column's own."""
    table, best = work.candidates, Split(0.0, 0.0, 0, False)
    if cells[ALL, WEIGHT] == 0:
        return best
    count = _list_subsets(work, cells, seen) if categorical else _list_thresholds(table, cells)
    has_missing = cells[ALL, WEIGHT] < seen[ALL]
    for side in range(1 + has_missing):
        for group in range(len(seen) * side):  # the second time, missing values go right
            for i in range(count):
                table[group, i] += seen[group] - cells[group, WEIGHT]
        score, i = _pick(work, seen, count)
        if score > best.score:
            missing_right = side == 1 if has_missing else 2 * table[ALL, i] > seen[ALL]
            buckets = int(table[RULE, i]) if categorical else 0
            best = Split(score, table[RULE, i], buckets, missing_right)
            for group in range(len(seen)):
                work.scratch[RIGHT, group] = table[group, i]
    return best


@kernel(inner=True)
def _list_thresholds(table: np.ndarray, cells: np.ndarray) -> int:
    reach = MAX_SPREAD * math.sqrt(cells[ALL, SQUARES] / cells[ALL, WEIGHT])
    low = max(cells[ALL, LOW], cells[ALL, MEAN] - reach)
    high = min(cells[ALL, HIGH], cells[ALL, MEAN] + reach)
    for i in range(THRESHOLDS):
        table[RULE, i] = low + (high - low) * ((i + 1) / (THRESHOLDS + 1))
    table[RULE, THRESHOLDS] = MAX_MAGNITUDE
    for group in range(len(cells)):
        weight, mean = cells[group, WEIGHT], cells[group, MEAN]
        least, most = cells[group, LOW], cells[group, HIGH]
        inverse_spread = math.sqrt(weight / max(cells[group, SQUARES], NO_VARIANCE))
        for i in range(THRESHOLDS + 1):
            threshold = table[RULE, i]
            share = _upper_tail((threshold - mean) * inverse_spread)
            share = 1.0 if threshold < least else share
            table[group, i] = 0.0 if threshold >= most else weight * share
    return THRESHOLDS + 1


@kernel(inner=True)
def _upper_tail(z: float) -> float:
    """Of the sum of three uniforms, which is within 0.01 of the normal and far cheaper."""
    tail = (max(3 - abs(z), 0.0) ** 3 - 3 * max(1 - abs(z), 0.0) ** 3) * (1 / 48)
    return tail if z > 0 else 1 - tail


@kernel(inner=True)
def _list_subsets(work: ForestWorkspace, cells: np.ndarray, seen: np.ndarray) -> int:
    """Move buckets right one by one, by their mean or by their share of the commonest class."""
    table, leading = work.candidates, likeliest(seen[1:]) + 1 if work.classes else ABOVE
    keys, order, count = table[ON_LEFT], table[ON_RIGHT], 0
    for bucket in range(BUCKETS):
        if cells[ALL, 1 + bucket] > 0:
            against = 0.0 if work.classes else cells[BELOW, 1 + bucket]
            key, place = (cells[leading, 1 + bucket] - against) / cells[ALL, 1 + bucket], count
            while place > 0 and keys[place - 1] < key:
                keys[place], order[place] = keys[place - 1], order[place - 1]
                place -= 1
            keys[place], order[place] = key, bucket
            count += 1
    for i in range(count):
        bucket = int(order[i])
        table[RULE, i] = (table[RULE, i - 1] if i else 0.0) + (1 << bucket)
        for group in range(len(seen)):
            table[group, i] = (table[group, i - 1] if i else 0.0) + cells[group, 1 + bucket]
    return count


@kernel(inner=True)
def _pick(work: ForestWorkspace, seen: np.ndarray, count: int) -> tuple[float, int]:
    """The best score among the listed splits, and its place."""
    table = work.candidates
    if work.classes:
        for i in range(count):
            table[ALL, i] = table[ON_LEFT, i] = table[ON_RIGHT, i] = 0.0
        for group in range(1, len(seen)):
            for i in range(count):
                table[ALL, i] += table[group, i]
                table[ON_LEFT, i] += (seen[group] - table[group, i]) ** 2
                table[ON_RIGHT, i] += table[group, i] ** 2
    else:
        for i in range(count):
            residual = table[ABOVE, i] - table[BELOW, i]
            table[ON_LEFT, i] = (seen[ABOVE] - seen[BELOW] - residual) ** 2
            table[ON_RIGHT, i] = residual**2
    best, place = 0.0, 0
    for i in range(count):
        left, right = seen[ALL] - table[ALL, i], table[ALL, i]
        score = table[ON_LEFT, i] / left + table[ON_RIGHT, i] / right
        if score > best and min(left, right) >= MIN_SHARE * seen[ALL]:
            best, place = score, i
    return best, place
