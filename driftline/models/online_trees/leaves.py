"""What a leaf learns from a row, and what it answers.

A leaf has a plain answer (its classes' shares, or its mean) and a model (naive Bayes, or a linear
one), and serves whichever has done better on its own rows: Holmes, Kirkby and Pfahringer, 2005.
"""

import math
from typing import Any

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online_trees.forest import (
    ABOVE,
    ALL,
    BELOW,
    CATEGORICAL_CELLS,
    HIGH,
    LOW,
    MEAN,
    NUMERIC_CELLS,
    SLOPES,
    SQUARES,
    UNKNOWN,
    WEIGHT,
    ForestArrays,
    ForestWorkspace,
    as_int,
    bucket_of,
)

# Chosen by hand.
PRIOR_WEIGHT = 0.5  # of the whole leaf in a class's estimates, so that no variance or share is zero
MAX_DISTANCE = 50.0  # in variances: one wild cell cannot outvote all the others
MAX_DEVIATIONS = 3.0  # of an input of the linear model
LOSS_DECAY = 0.95
# Tuned against river's trees on generated streams.
STEP = 0.1  # the share of a row's error that the linear model corrects
RECENT_ERROR_RATE = 0.5

NO_VARIANCE = 1e-200


@kernel(inner=True)
def naive_bayes(
    forest: ForestArrays, work: ForestWorkspace, tree: int, node: int, row: np.ndarray
) -> None:
    """Each class's probability up to a factor, in `work.answer`; 0 if the leaf has not seen it."""
    leaf = forest.nodes[tree, node].child
    cells, seen = forest.cells[tree, leaf], forest.seen[tree, leaf]
    # A probability's square is exp(`sums`) times `products`, which spares a log per column.
    sums, products = work.answer, work.scratch[0]
    for k in range(work.classes):
        sums[k], products[k] = 0.0, (seen[k + 1] + forest.inherited[tree, leaf, k + 1]) ** 2
    end = 0
    for column in forest.watched[tree, leaf]:
        at, value, categorical = end, row[column], work.categorical[column]
        end += CATEGORICAL_CELLS if categorical else NUMERIC_CELLS
        if np.isnan(value) or cells[ALL, at + WEIGHT] == 0:
            continue
        cell = at + 1 + bucket_of(value, node) if categorical else at + SQUARES
        pooled = cells[ALL, cell] / cells[ALL, at + WEIGHT]  # the bucket's share, or the variance
        if pooled < NO_VARIANCE:
            continue
        for k in range(work.classes):
            if seen[k + 1] == 0:
                continue
            weight = cells[k + 1, at + WEIGHT]
            inverse = (weight + PRIOR_WEIGHT) / (cells[k + 1, cell] + PRIOR_WEIGHT * pooled)
            if categorical:
                products[k] /= inverse * inverse
            else:
                mean = cells[k + 1 if weight > 0 else ALL, at + MEAN]
                sums[k] -= min((value - mean) ** 2 * inverse, MAX_DISTANCE)
                products[k] *= inverse * pooled
            if not 1e-100 < products[k] < 1e100:
                sums[k] += math.log(products[k])
                products[k] = 1.0
    top = -np.inf
    for k in range(work.classes):
        top = max(top, sums[k]) if seen[k + 1] > 0 else top
    for k in range(work.classes):
        sums[k] = math.exp((sums[k] - top) / 2) * math.sqrt(products[k]) if seen[k + 1] > 0 else 0.0


@kernel(inner=True)
def likeliest(scores: np.ndarray) -> int:
    best = 0
    for k in range(1, len(scores)):
        if scores[k] > scores[best]:
            best = k
    return best


@kernel(inner=True)
def tree_answer(forest: ForestArrays, work: ForestWorkspace, tree: int, row: np.ndarray) -> None:
    """Put the classes' probabilities or the number for a located row in `work.answer`."""
    node = as_int(work.found[tree])
    leaf = forest.nodes[tree, node].child
    stats = forest.stats[tree, leaf]
    use_model = forest.seen[tree, leaf, ALL] > 0 and stats.model_loss <= stats.plain_loss
    answer = work.answer
    if not work.classes:
        modelled = _linear(forest, work, tree, node, row, 0.0) + _expected_error(stats)
        answer[0] = modelled if use_model else stats.target_mean
        return
    if use_model:
        naive_bayes(forest, work, tree, node, row)
        work.modelled[tree] = likeliest(answer)
    else:
        _class_weights(forest, work, tree, leaf)
    total, prior = 0.0, 1 / (1 + stats.total)  # one imagined row, of no class in particular
    for k in range(work.classes):
        total += answer[k]
    factor = (1 - prior) / total if total > 0 else 0.0
    for k in range(work.classes):
        answer[k] = factor * answer[k] + prior / work.classes


@kernel(inner=True)
def tree_evaluate(
    forest: ForestArrays,
    work: ForestWorkspace,
    tree: int,
    row: np.ndarray,
    label: float,
    weight: float,
) -> float:
    """Score both answers of a located row's leaf, and return the one that it would have chosen."""
    node = as_int(work.found[tree])
    leaf = forest.nodes[tree, node].child
    stats = forest.stats[tree, leaf]
    use_model = stats.model_loss <= stats.plain_loss
    if work.classes:
        _class_weights(forest, work, tree, leaf)
        plain = modelled = float(likeliest(work.answer))
        if forest.seen[tree, leaf, ALL] > 0:
            if work.modelled[tree] == UNKNOWN:
                naive_bayes(forest, work, tree, node, row)
                work.modelled[tree] = likeliest(work.answer)
            modelled = float(work.modelled[tree])
        stats.plain_loss += weight * (plain != label)
        stats.model_loss += weight * (modelled != label)
    else:
        plain = stats.target_mean
        modelled = _linear(forest, work, tree, node, row, 0.0) + _expected_error(stats)
        stats.plain_loss = LOSS_DECAY * stats.plain_loss + abs(label - plain)
        stats.model_loss = LOSS_DECAY * stats.model_loss + abs(label - modelled)
    return modelled if use_model else plain


@kernel(inner=True)
def leaf_learn(
    forest: ForestArrays,
    work: ForestWorkspace,
    tree: int,
    node: int,
    row: np.ndarray,
    label: float,
    weight: float,
) -> None:
    stats = forest.stats[tree, forest.nodes[tree, node].child]
    is_first = stats.total == 0
    stats.total += weight
    if work.classes:
        group, group_weight = int(label) + 1, weight
    else:
        if is_first:
            stats.target_mean = stats.intercept = label
            stats.plain_loss = stats.model_loss = 0.0
        residual = label - stats.target_mean
        error = label - _linear(forest, work, tree, node, row, 0.0)
        stats.target_mean += residual * weight / stats.total
        stats.target_squares += weight * residual * residual
        _linear(forest, work, tree, node, row, STEP * error)
        _track_error(stats, error)
        group, group_weight = ABOVE if residual > 0 else BELOW, weight * abs(residual)
    _observe(forest, work, tree, node, row, as_int(ALL), weight)
    if group_weight > 0:
        _observe(forest, work, tree, node, row, group, group_weight)


@kernel(inner=True)
def _observe(
    forest: ForestArrays,
    work: ForestWorkspace,
    tree: int,
    node: int,
    row: np.ndarray,
    group: int,
    weight: float,
) -> None:
    """Add a row to one group's description of each watched column."""
    leaf = forest.nodes[tree, node].child
    forest.seen[tree, leaf, group] += weight
    cells, end = forest.cells[tree, leaf, group], 0
    for column in forest.watched[tree, leaf]:
        at, value, categorical = end, row[column], work.categorical[column]
        end += CATEGORICAL_CELLS if categorical else NUMERIC_CELLS
        if np.isnan(value):
            continue
        before = cells[at + WEIGHT]
        cells[at + WEIGHT] = before + weight
        if categorical:
            cells[at + 1 + bucket_of(value, node)] += weight
        elif before == 0:
            cells[at + MEAN] = cells[at + LOW] = cells[at + HIGH] = value
        else:
            gap = value - cells[at + MEAN]
            move = gap * weight / (before + weight)
            cells[at + MEAN] += move
            cells[at + SQUARES] += before * gap * move
            cells[at + LOW] = min(cells[at + LOW], value)
            cells[at + HIGH] = max(cells[at + HIGH], value)


@kernel(inner=True)
def _class_weights(forest: ForestArrays, work: ForestWorkspace, tree: int, leaf: int) -> None:
    for k in range(work.classes):
        work.answer[k] = forest.seen[tree, leaf, k + 1] + forest.inherited[tree, leaf, k + 1]


@kernel(inner=True)
def _expected_error(stats: Any) -> float:
    """The part of the recent error that is expected again: none where rows are independent."""
    if stats.error_products <= 0:
        return 0.0
    return stats.recent_error * min(stats.error_products / (stats.error_squares + NO_VARIANCE), 1.0)


@kernel(inner=True)
def _track_error(stats: Any, error: float) -> None:
    stats.error_products = LOSS_DECAY * stats.error_products + stats.recent_error * error
    stats.error_squares = LOSS_DECAY * stats.error_squares + stats.recent_error**2
    stats.recent_error += RECENT_ERROR_RATE * (error - stats.recent_error)


@kernel(inner=True)
def _linear(
    forest: ForestArrays,
    work: ForestWorkspace,
    tree: int,
    node: int,
    row: np.ndarray,
    correction: float,
) -> float:
    """The linear model's answer, after a step that moves it by about `correction`."""
    leaf = forest.nodes[tree, node].child
    cells, watched = forest.cells[tree, leaf], forest.watched[tree, leaf]
    forest.stats[tree, leaf].intercept += correction / 2
    answer, end = forest.stats[tree, leaf].intercept, 0
    for column in watched:
        at, value, categorical = end, row[column], work.categorical[column]
        end += CATEGORICAL_CELLS if categorical else NUMERIC_CELLS
        if np.isnan(value):
            continue
        if categorical:
            cell, size = at + 1 + bucket_of(value, node), 1.0
        elif cells[ALL, at + SQUARES] > NO_VARIANCE:
            deviation = math.sqrt(cells[ALL, at + SQUARES] / cells[ALL, at + WEIGHT])
            size = (value - cells[ALL, at + MEAN]) / deviation
            cell, size = at, min(max(size, -MAX_DEVIATIONS), MAX_DEVIATIONS)
        else:
            continue
        cells[SLOPES, cell] += correction * size / (2 * len(watched))
        answer += cells[SLOPES, cell] * size
    return answer
