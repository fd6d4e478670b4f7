"""A fitted set of the long memory's trees, whose inputs go by name."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout, Rows
from driftline.core.state import State, require
from driftline.models.blend.booster import NEW_CLASS_SCORE, find_leaves
from driftline.models.blend.gradient_boosting import (
    CompleteTrees,
    loaded_trees,
    saved_trees,
)
from driftline.models.blend.long.inputs import ABSENT, fill_row, sources_of

LOST_GAIN = 0.02  # trees are void once the inputs of more than this share are no longer kept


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
