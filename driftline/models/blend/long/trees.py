"""Boosted trees on a sample of the long memory: one set on all of it, one on its recent part."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample, rarities
from driftline.core.state import State, require
from driftline.features.entity import LEVEL, MAX_LABEL_MISS, SIZE
from driftline.models.blend.booster import NEW_CLASS_SCORE, find_leaves
from driftline.models.blend.buffer import MISSING
from driftline.models.blend.gradient_boosting import (
    BoostingParams,
    CompleteTrees,
    boost,
    loaded_trees,
    saved_trees,
)
from driftline.models.blend.long.inputs import ABSENT, all_inputs, fill, fill_row, sources_of

# Tuned on the streams of docs/production.md.
ROWS, RECENT_ROWS = 100_000, 40_000  # the most in a fit
MAX_CELLS = 15_000_000  # likewise, of rows times inputs
ROWS_PER_RARE, LEAST_ROWS = 12, 10_000  # where all classes but one are rare
RARITY_POWER = 0.75
MAX_CODES = 128  # a column with more categories is left to its histories
LOST_GAIN = 0.02  # trees are void once the inputs of more than this share are no longer kept
NUMBER_PARAMS = BoostingParams(
    200,
    6,
    0.16,
    30.0,
    bins=256,
    edge_sample=8_192,
    inputs=14,
    huber_share=0.4,
)
CLASS_PARAMS = NUMBER_PARAMS._replace(rate=0.05)


class LongTrees(NamedTuple):
    """For numbers they predict the label less the row's level, over its size."""

    names: list[str]  # of the inputs
    trees: CompleteTrees

    def save(self) -> State:
        return {"inputs": self.names, **saved_trees(self.trees)}

    @classmethod
    def load(cls, saved: State) -> "LongTrees":
        names, trees = saved["inputs"], loaded_trees(saved)
        require(all(isinstance(name, str) for name in names), "an input has no name")
        trees.check(len(names), len(trees.base))
        return cls(names, trees)

    def sources(self, layout: Layout) -> np.ndarray | None:
        """Where the inputs are, unless too many of them are gone."""
        sources, gains = sources_of(self.names, layout), self.trees.gains
        is_void = gains[sources["how"] == ABSENT].sum() > LOST_GAIN * gains.sum()
        return None if is_void or len(self.trees.base) > layout.outputs else sources

    def score(self, sources: np.ndarray, rows: Rows, slots: np.ndarray, out: np.ndarray) -> None:
        _score(self.trees, sources, rows.x, rows.entity_features, slots, out)


def fit_both(blocks: list[Sample], layout: Layout, look_back: float, seed: int) -> list[LongTrees]:
    """Side by side. A recent row's weight halves for each `look_back` rows of its age."""
    y, chance, number = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("y", "chance", "number")
    )
    weights, most = 1 / chance, ROWS
    if layout.classes:
        counts = np.bincount(y.astype(np.int64), weights, layout.classes)
        favour = rarities(y, counts) ** RARITY_POWER
        most = min(most, max(ROWS_PER_RARE * int(np.sum(y != counts.argmax())), LEAST_ROWS))
    else:
        level, size = np.concatenate([b.entity_features[:, [LEVEL, SIZE]] for b in blocks]).T
        y, favour = np.clip((y - level) / size, -MAX_LABEL_MISS, MAX_LABEL_MISS), np.ones(len(y))
        weights = np.where(np.isfinite(y), weights * size, 0)
    most = min(most, MAX_CELLS // (layout.width + len(layout.plan.names)))
    recent = weights * 0.5 ** ((number.max() - number) / look_back)
    recent[recent < weights / 64] = 0
    tasks = (weights, most, seed), (recent, most * RECENT_ROWS // ROWS, seed + 1)
    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(lambda task: _fit(blocks, layout, y, favour, *task), tasks))


def _fit(
    blocks: list[Sample],
    layout: Layout,
    y: np.ndarray,
    favour: np.ndarray,
    weights: np.ndarray,
    most: int,
    seed: int,
) -> LongTrees:
    rng = np.random.default_rng(seed)
    chances = weights * favour
    for _ in range(4):  # what the rows that are sure to be drawn leave goes to the others
        chances = np.minimum(chances * most / chances.sum(), 1)
    drawn = np.flatnonzero(rng.random(len(y)) < chances)
    y, weights = y[drawn], weights[drawn] / chances[drawn]
    inputs = all_inputs(layout)
    probe = _matrix(blocks, sources_of(inputs.names, layout), drawn[:: len(drawn) // 4_096 | 1])
    usable = probe.min(axis=0) < probe.max(axis=0)
    for j in np.flatnonzero(inputs.categorical):
        usable[j] &= len(np.unique(probe[:, j])) <= MAX_CODES
    used = np.flatnonzero(usable if usable.any() else [True])
    names = [inputs.names[j] for j in used]
    x = _matrix(blocks, sources_of(names, layout), drawn)
    # A number that names an entity keeps its order unless it can be a code.
    categorical = inputs.categorical[used] & _are_codes(probe[:, used])
    targets, params = y[None], NUMBER_PARAMS
    if layout.classes:
        targets = np.arange(max(layout.classes, 2))[:, None] == y
        # The ridge counts rows, so those that were drawn for sure keep the weight 1.
        weights /= min(weights[is_class].mean() for is_class in targets if is_class.any())
        params = _class_params(targets)
    else:
        weights /= weights.mean()
    trees = boost(x, categorical, targets, weights, _for_size(params, len(y)), rng)
    return LongTrees(names, _for_serving(trees, layout.outputs))


def _class_params(targets: np.ndarray) -> BoostingParams:
    """Rare classes hold less to learn, and many classes share the rounds."""
    rare = targets.shape[1] - targets.sum(axis=1).max()
    params = CLASS_PARAMS._replace(ridge=float(np.clip(rare / 200, 10, 100)))
    if rare < targets.shape[1] / 10:
        params = params._replace(rounds=120, depth=5)
    return params._replace(rate=params.rate * min(math.log2(len(targets)), 3))


def _for_size(params: BoostingParams, rows: int) -> BoostingParams:
    """Few rows get fewer, shallower and coarser trees, whose cost would otherwise not fall."""
    if rows >= 30_000:
        return params._replace(bins=params.bins if rows > RECENT_ROWS else 64)
    rounds = max(int(params.rounds * (rows / 30_000) ** 0.3), 30)
    ridge = params.ridge * max(rows / 30_000, 0.1) ** 0.5
    return params._replace(rounds=rounds, ridge=ridge, bins=64, depth=5 if rows > 3_000 else 4)


def _are_codes(x: np.ndarray) -> np.ndarray:
    return ((x == MISSING) | ((x >= 0) & (x < 254))).all(axis=0)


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


@kernel
def _score(
    trees: CompleteTrees,
    sources: np.ndarray,
    x: np.ndarray,
    features: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    row, nodes = np.empty((1, len(sources)), np.float32), np.empty(len(trees.leaves), np.uint32)
    for i in range(len(slots)):
        fill_row(sources, x[slots[i]], features[slots[i]], row[0])
        find_leaves(trees, row, 0, nodes)
        for k in range(out.shape[1]):
            score = trees.base[k] if k < len(trees.base) else trees.base.min() + NEW_CLASS_SCORE
            for tree in range(len(nodes) if k < len(trees.base) else 0):
                score += trees.leaves[tree, nodes[tree], k]
            out[i, k] = score
