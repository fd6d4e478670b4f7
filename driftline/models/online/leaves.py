"""What a leaf learns from a row, and what it answers.

A leaf has a plain answer (its classes' shares, or its mean) and a model (naive Bayes, or a linear
one), and serves whichever has done better on its own rows: Holmes, Kirkby and Pfahringer, 2005.
"""

import math

import numpy as np

from driftline.core.jit import kernel
from driftline.models.online.grove import (
    ABOVE,
    ALL,
    BELOW,
    CATEGORICAL_CELLS,
    CHILD,
    ECHO,
    ECHO_PRODUCTS,
    ECHO_SQUARES,
    HIGH,
    INTERCEPT,
    LOW,
    MEAN,
    MODEL_LOSS,
    NUMERIC_CELLS,
    PLAIN_LOSS,
    SLOPES,
    SQUARES,
    TARGET_MEAN,
    TARGET_SQUARES,
    TOTAL,
    UNKNOWN,
    WEIGHT,
    Grove,
    Plan,
    as_int,
    bucket_of,
)

PRIOR_WEIGHT = 0.5  # of the whole leaf in a class's estimates, so that no variance or share is zero
MAX_DISTANCE = 50.0  # in variances: one wild cell cannot outvote all the others
NO_VARIANCE = 1e-200
LOSS_DECAY = 0.95
STEP = 0.1  # the share of a row's error that the linear model corrects
ECHO_STEP = 0.5
MAX_DEVIATIONS = 3.0


@kernel(inner=True)
def naive_bayes(grove: Grove, plan: Plan, tree: int, node: int, row: np.ndarray) -> None:
    """Each class's probability up to a factor, in `plan.answer`; 0 if the leaf has not seen it."""
    leaf = grove.nodes[tree, node, CHILD]
    cells, seen = grove.cells[tree, leaf], grove.seen[tree, leaf]
    # A probability's square is exp(`sums`) times `products`, which spares a log per column.
    sums, products = plan.answer, plan.work[0]
    for k in range(plan.classes):
        sums[k], products[k] = 0.0, (seen[k + 1] + grove.inherited[tree, leaf, k + 1]) ** 2
    end = 0
    for column in grove.watched[tree, leaf]:
        at, value, categorical = end, row[column], plan.categorical[column]
        end += CATEGORICAL_CELLS if categorical else NUMERIC_CELLS
        if np.isnan(value) or cells[ALL, at + WEIGHT] == 0:
            continue
        cell = at + 1 + bucket_of(value, node) if categorical else at + SQUARES
        pooled = cells[ALL, cell] / cells[ALL, at + WEIGHT]  # the bucket's share, or the variance
        if pooled < NO_VARIANCE:
            continue
        for k in range(plan.classes):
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
    for k in range(plan.classes):
        top = max(top, sums[k]) if seen[k + 1] > 0 else top
    for k in range(plan.classes):
        sums[k] = math.exp((sums[k] - top) / 2) * math.sqrt(products[k]) if seen[k + 1] > 0 else 0.0


@kernel(inner=True)
def likeliest(scores: np.ndarray) -> int:
    best = 0
    for k in range(1, len(scores)):
        if scores[k] > scores[best]:
            best = k
    return best


@kernel(inner=True)
def tree_answer(grove: Grove, plan: Plan, tree: int, row: np.ndarray) -> None:
    """Put the classes' probabilities or the number for a located row in `plan.answer`."""
    node = as_int(plan.found[tree])
    leaf = grove.nodes[tree, node, CHILD]
    tally = grove.tallies[tree, leaf]
    use_model = grove.seen[tree, leaf, ALL] > 0 and tally[MODEL_LOSS] <= tally[PLAIN_LOSS]
    answer = plan.answer
    if not plan.classes:
        modelled = _linear(grove, plan, tree, node, row, 0.0) + _echo(tally)
        answer[0] = modelled if use_model else tally[TARGET_MEAN]
        return
    if use_model:
        naive_bayes(grove, plan, tree, node, row)
        plan.modelled[tree] = likeliest(answer)
    else:
        _class_weights(grove, plan, tree, leaf)
    total, doubt = 0.0, 1 / (1 + tally[TOTAL])  # one imagined row, of no class in particular
    for k in range(plan.classes):
        total += answer[k]
    factor = (1 - doubt) / total if total > 0 else 0.0
    for k in range(plan.classes):
        answer[k] = factor * answer[k] + doubt / plan.classes


@kernel(inner=True)
def tree_judge(
    grove: Grove, plan: Plan, tree: int, row: np.ndarray, label: float, weight: float
) -> float:
    """Score both answers of a located row's leaf, and return the one that it would have chosen."""
    node = as_int(plan.found[tree])
    leaf = grove.nodes[tree, node, CHILD]
    tally = grove.tallies[tree, leaf]
    use_model = tally[MODEL_LOSS] <= tally[PLAIN_LOSS]
    if plan.classes:
        _class_weights(grove, plan, tree, leaf)
        plain = modelled = float(likeliest(plan.answer))
        if grove.seen[tree, leaf, ALL] > 0:
            if plan.modelled[tree] == UNKNOWN:
                naive_bayes(grove, plan, tree, node, row)
                plan.modelled[tree] = likeliest(plan.answer)
            modelled = float(plan.modelled[tree])
        tally[PLAIN_LOSS] += weight * (plain != label)
        tally[MODEL_LOSS] += weight * (modelled != label)
    else:
        plain = tally[TARGET_MEAN]
        modelled = _linear(grove, plan, tree, node, row, 0.0) + _echo(tally)
        tally[PLAIN_LOSS] = LOSS_DECAY * tally[PLAIN_LOSS] + abs(label - plain)
        tally[MODEL_LOSS] = LOSS_DECAY * tally[MODEL_LOSS] + abs(label - modelled)
    return modelled if use_model else plain


@kernel(inner=True)
def leaf_learn(
    grove: Grove, plan: Plan, tree: int, node: int, row: np.ndarray, label: float, weight: float
) -> None:
    tally = grove.tallies[tree, grove.nodes[tree, node, CHILD]]
    is_first = tally[TOTAL] == 0
    tally[TOTAL] += weight
    if plan.classes:
        group, pull = int(label) + 1, weight
    else:
        if is_first:
            tally[TARGET_MEAN] = tally[INTERCEPT] = label
            tally[PLAIN_LOSS] = tally[MODEL_LOSS] = 0.0
        residual, error = (
            label - tally[TARGET_MEAN],
            label - _linear(grove, plan, tree, node, row, 0.0),
        )
        tally[TARGET_MEAN] += residual * weight / tally[TOTAL]
        tally[TARGET_SQUARES] += weight * residual * residual
        _linear(grove, plan, tree, node, row, STEP * error)
        _hear(tally, error)
        group, pull = ABOVE if residual > 0 else BELOW, weight * abs(residual)
    _observe(grove, plan, tree, node, row, as_int(ALL), weight)
    if pull > 0:
        _observe(grove, plan, tree, node, row, group, pull)


@kernel(inner=True)
def _observe(
    grove: Grove, plan: Plan, tree: int, node: int, row: np.ndarray, group: int, weight: float
) -> None:
    """Add a row to one group's description of each watched column."""
    leaf = grove.nodes[tree, node, CHILD]
    grove.seen[tree, leaf, group] += weight
    cells, end = grove.cells[tree, leaf, group], 0
    for column in grove.watched[tree, leaf]:
        at, value, categorical = end, row[column], plan.categorical[column]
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
def _class_weights(grove: Grove, plan: Plan, tree: int, leaf: int) -> None:
    for k in range(plan.classes):
        plan.answer[k] = grove.seen[tree, leaf, k + 1] + grove.inherited[tree, leaf, k + 1]


@kernel(inner=True)
def _echo(tally: np.ndarray) -> float:
    """The part of the recent error that is expected again: none where rows are independent."""
    if tally[ECHO_PRODUCTS] <= 0:
        return 0.0
    return tally[ECHO] * min(tally[ECHO_PRODUCTS] / (tally[ECHO_SQUARES] + NO_VARIANCE), 1.0)


@kernel(inner=True)
def _hear(tally: np.ndarray, error: float) -> None:
    tally[ECHO_PRODUCTS] = LOSS_DECAY * tally[ECHO_PRODUCTS] + tally[ECHO] * error
    tally[ECHO_SQUARES] = LOSS_DECAY * tally[ECHO_SQUARES] + tally[ECHO] ** 2
    tally[ECHO] += ECHO_STEP * (error - tally[ECHO])


@kernel(inner=True)
def _linear(
    grove: Grove, plan: Plan, tree: int, node: int, row: np.ndarray, correction: float
) -> float:
    """The linear model's answer, after a step that moves it by about `correction`."""
    leaf = grove.nodes[tree, node, CHILD]
    cells, watched = grove.cells[tree, leaf], grove.watched[tree, leaf]
    grove.tallies[tree, leaf, INTERCEPT] += correction / 2
    answer, end = grove.tallies[tree, leaf, INTERCEPT], 0
    for column in watched:
        at, value, categorical = end, row[column], plan.categorical[column]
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
