"""Fits trees on a draw from the long memory: one set on all of it, one on its recent part."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from driftline.core.rows import Layout
from driftline.core.sample import Sample, rarities
from driftline.features.entity import LEVEL, MAX_LABEL_MISS, SIZE
from driftline.models.blend.buffer import MISSING
from driftline.models.blend.gradient_boosting import (
    BINS,
    FINE_BINS,
    BoostingParams,
    CompleteTrees,
    boost,
)
from driftline.models.blend.long.inputs import all_inputs, fill, sources_of
from driftline.models.blend.long.trees import LongTrees

# Tuned on the streams of docs/production.md, as are the numbers in the last functions.
PROBE = 4_096  # rows that decide which inputs are used
LEAST_RECENT = 1 / 64  # of a row's weight, below which the recent trees leave it out
ROWS, RECENT_ROWS = 100_000, 40_000  # the most in a fit
RECENT_ROUNDS = 0.5  # of the rounds
MAX_CELLS, CLASS_CELLS = 18_000_000, 5  # of rows times inputs; a class counts as so many
MAX_LEAVES = 400_000  # of all trees, times the classes
MAX_WEIGHT = 20  # over the 99th percentile, so that no absurd label has a say
ROWS_PER_RARE, LEAST_ROWS = 6, 10_000  # where all classes but one are rare
LEAST_ROUNDS = 30
RARITY_POWER = 0.75
MAX_CODES = 128  # a column with more categories is left to its histories
NUMBER_PARAMS = BoostingParams(
    200,
    6,
    0.2,
    30.0,
    bins=FINE_BINS,
    edge_sample=8_192,
    inputs=14,
    huber_share=0.4,
)
CLASS_PARAMS = NUMBER_PARAMS._replace(rate=0.05)


class Population(NamedTuple):
    """The remembered rows, end to end."""

    y: np.ndarray  # a class, or the label less the row's level, over its size
    number: np.ndarray
    weights: np.ndarray
    favour: np.ndarray  # how much more often than by its weight a row is drawn
    most: int  # rows to draw


class Draw(NamedTuple):
    """The arguments of `boost`."""

    x: np.ndarray
    categorical: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    params: BoostingParams


def fit_both(blocks: list[Sample], layout: Layout, look_back: float, seed: int) -> list[LongTrees]:
    """Side by side. A recent row's weight halves for each `look_back` rows of its age."""
    whole = population(blocks, layout)
    kept = 0.5 ** ((whole.number.max() - whole.number) / look_back)
    weights = np.where(kept > LEAST_RECENT, whole.weights * kept, 0)
    recent = whole._replace(weights=weights, most=whole.most * RECENT_ROWS // ROWS)

    def fit(rows: Population, share: float, seed: int) -> LongTrees:
        rng = np.random.default_rng(seed)
        names, drawn = draw(blocks, layout, rows, rng)
        rounds, rate = int(share * drawn.params.rounds), drawn.params.rate / share**0.5
        drawn = drawn._replace(params=drawn.params._replace(rounds=rounds, rate=rate))
        return LongTrees(names, _for_serving(boost(*drawn, rng), layout.outputs))

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(fit, (whole, recent), (1, RECENT_ROUNDS), (seed, seed + 1)))


def population(blocks: list[Sample], layout: Layout) -> Population:
    y, chance, number = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("y", "chance", "number")
    )
    cells = layout.width + len(layout.plan.names) + CLASS_CELLS * layout.classes
    most = min(ROWS, MAX_CELLS // cells)
    if layout.classes:
        counts = np.bincount(y.astype(np.int64), 1 / chance, layout.classes)
        most = min(most, max(ROWS_PER_RARE * int(np.sum(y != counts.argmax())), LEAST_ROWS))
        return Population(y, number, 1 / chance, rarities(y, counts) ** RARITY_POWER, most)
    level, size = np.concatenate([b.entity_features[:, [LEVEL, SIZE]] for b in blocks]).T
    y = np.clip((y - level) / size, -MAX_LABEL_MISS, MAX_LABEL_MISS)
    # Weighed by its size, a row's loss is again that of the label itself.
    size = np.where(np.isfinite(y), size.clip(max=MAX_WEIGHT * np.nanquantile(size, 0.99)), 0)
    return Population(y, number, size / chance, np.ones(len(y)), most)


def draw(
    blocks: list[Sample], layout: Layout, rows: Population, rng: np.random.Generator
) -> tuple[list[str], Draw]:
    """With the names of its inputs."""
    chances = rows.weights * rows.favour
    for _ in range(4):  # what the rows that are sure to be drawn leave goes to the others
        chances = np.minimum(chances * rows.most / chances.sum(), 1)
    drawn = np.flatnonzero(rng.random(len(chances)) < chances)
    y, weights = rows.y[drawn], rows.weights[drawn] / chances[drawn]
    names, categorical = _usable_inputs(blocks, layout, drawn[:: len(drawn) // PROBE | 1])
    targets, params, unit = y[None], NUMBER_PARAMS, weights.mean()
    if layout.classes:
        targets = np.arange(max(layout.classes, 2))[:, None] == y
        # The ridge counts rows, so those that were drawn for sure keep the weight 1.
        unit = min(weights[is_class].mean() for is_class in targets if is_class.any())
        params = _class_params(targets, weights)
    x = _matrix(blocks, sources_of(names, layout), drawn)
    return names, Draw(x, categorical, targets, weights / unit, _for_size(params, len(y)))


def _usable_inputs(
    blocks: list[Sample], layout: Layout, slots: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Their names, and which are categorical."""
    inputs = all_inputs(layout)
    x = _matrix(blocks, sources_of(inputs.names, layout), slots)
    usable = x.min(axis=0) < x.max(axis=0)
    for j in np.flatnonzero(inputs.categorical):
        usable[j] &= len(np.unique(x[:, j])) <= MAX_CODES
    used = np.flatnonzero(usable if usable.any() else [True])
    # A number that names an entity keeps its order unless it can be a code.
    return [inputs.names[j] for j in used], (inputs.categorical & _are_codes(x))[used]


def _class_params(targets: np.ndarray, weights: np.ndarray) -> BoostingParams:
    """Rare classes hold less to learn, and many classes share the rounds."""
    rare = targets.shape[1] - targets.sum(axis=1).max()
    params = CLASS_PARAMS._replace(ridge=float(np.clip(rare / 200, 10, 100)))
    if (targets @ weights).max() > 0.95 * weights.sum():
        params = params._replace(rounds=110, depth=5)
    rounds = min(params.rounds, max(MAX_LEAVES // len(targets) >> params.depth, LEAST_ROUNDS))
    return params._replace(rounds=rounds, rate=params.rate * min(math.log2(len(targets)), 3))


def _for_size(params: BoostingParams, rows: int) -> BoostingParams:
    """Few rows get fewer, shallower and coarser trees, whose cost would otherwise not fall."""
    if rows >= 30_000:
        return params._replace(bins=params.bins if rows > RECENT_ROWS else BINS)
    rounds = max(int(params.rounds * (rows / 30_000) ** 0.3), LEAST_ROUNDS)
    ridge = params.ridge * max(rows / 30_000, 0.1) ** 0.5
    return params._replace(rounds=rounds, ridge=ridge, bins=BINS, depth=5 if rows > 3_000 else 4)


def _are_codes(x: np.ndarray) -> np.ndarray:
    return ((x == MISSING) | ((x >= 0) & (x < FINE_BINS - 2))).all(axis=0)


def _for_serving(trees: CompleteTrees, outputs: int) -> CompleteTrees:
    leaves = np.ascontiguousarray(trees.leaves[..., :outputs])
    return trees._replace(base=trees.base[:outputs], leaves=leaves)


def _matrix(blocks: list[Sample], sources: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    x, start = np.empty((len(drawn), len(sources)), np.float32), 0
    for block in blocks:
        first, last = np.searchsorted(drawn, [start, start + block.size])
        fill(sources, block.x, block.entity_features, drawn[first:last] - start, x[first:last])
        start += block.size
    return x
