"""Boosted trees as flat arrays, which predict and are saved without LightGBM."""

import re
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.core.rows import Layout
from driftline.core.state import require, require_within
from driftline.models.batch import ABSENT

# Columns of `FlatTrees.splits`. A child is a later split, or ~leaf.
COLUMN, LEFT, RIGHT, IF_MISSING, SUBSET = range(5)
NO_SUBSET = -1


class FlatTrees(NamedTuple):
    base: np.ndarray  # [outputs] the scores before any tree
    roots: np.ndarray  # [trees, 2] where each tree starts, and the output that it adds to
    splits: np.ndarray  # [splits, 5]
    thresholds: np.ndarray  # [splits] a number up to this goes left
    subsets: np.ndarray  # per categorical split: a word count, then a bit per code that goes left
    leaves: np.ndarray  # [leaves]
    gain: np.ndarray  # [width] the loss removed by the splits on each column

    @classmethod
    def constant(cls, base: np.ndarray, width: int = 0) -> "FlatTrees":
        roots, splits = np.zeros((0, 2), np.int32), np.zeros((0, 5), np.int32)
        none = np.zeros(0)
        return cls(base, roots, splits, none, np.zeros(0, np.uint32), none, np.zeros(width))

    def check(self, layout: Layout) -> None:
        count = len(self.splits)
        shapes = (self.roots.shape[1], self.splits.shape[1], len(self.thresholds))
        require(shapes == (2, 5, count), "the trees have the wrong shape")
        require(len(self.base) <= layout.outputs, "the trees have too many outputs")
        require(len(self.gain) <= layout.width, "the trees have too many columns")
        require_within(self.roots[:, 0], -len(self.leaves), count, "a tree's root")
        require_within(self.roots[:, 1], 0, len(self.base), "a tree's output")
        require_within(self.splits[:, COLUMN], 0, len(self.gain), "a split's column")
        children = self.splits[:, LEFT:SUBSET]
        require_within(children, -len(self.leaves), count, "a split's child")
        require(np.all((children < 0) | (children > np.arange(count)[:, None])), "a tree loops")
        require_within(self.splits[:, SUBSET], NO_SUBSET, len(self.subsets), "a subset")
        starts = self.splits[self.splits[:, SUBSET] != NO_SUBSET, SUBSET].astype(np.int64)
        require_within(starts + self.subsets[starts], 0, len(self.subsets), "a subset's end")


@kernel
def tree_scores(trees: FlatTrees, row: np.ndarray, scores: np.ndarray) -> None:
    """Write one row's raw scores: the number, or what `softmax` turns into probabilities."""
    base, roots, splits, thresholds, subsets, leaves, _ = trees
    for k in range(len(scores)):
        scores[k] = base[k] if k < len(base) else ABSENT
    for tree in range(len(roots)):
        node = roots[tree, 0]
        while node >= 0:
            at = np.uint32(node)  # unsigned, so that indexing needs no test for wrapping
            value = row[np.uint32(splits[at, COLUMN])]
            subset = splits[at, SUBSET]
            if np.isnan(value):
                node = splits[at, IF_MISSING]
            elif subset == NO_SUBSET:
                node = splits[at, np.uint32(LEFT + (value > thresholds[at]))]
            elif 0 <= value < 32.0 * subsets[subset]:
                code = int(value)
                node = splits[at, RIGHT - (subsets[subset + 1 + (code >> 5)] >> (code & 31) & 1)]
            else:
                node = splits[at, RIGHT]
        scores[roots[tree, 1]] += leaves[~node]


@kernel
def tree_answers(trees: FlatTrees, x: np.ndarray, classify: bool, answers: np.ndarray) -> None:
    for i in range(len(x)):
        tree_scores(trees, x[i], answers[i])
        if classify:
            softmax(answers[i])


def from_lightgbm(text: str, base: np.ndarray, outputs: np.ndarray, width: int) -> FlatTrees:
    """Read LightGBM's model text. Its trees add to the `outputs` in turn."""
    lines: dict[str, list[str]] = {}
    for key, values in re.findall(r"\n(\w+)=(.*)", text[: text.index("end of trees")]):
        lines.setdefault(key, []).append(values)

    def field(key: str, dtype: type = np.int64) -> np.ndarray:
        joined = " ".join(lines.get(key, ())).strip()
        return np.fromstring(joined, dtype, sep=" ")

    leaf_counts = field("num_leaves")
    first_leaf = np.cumsum(leaf_counts) - leaf_counts
    first_split = first_leaf - np.arange(len(leaf_counts))
    tree = np.repeat(np.arange(len(leaf_counts)), leaf_counts - 1)
    children = np.stack([field("left_child"), field("right_child")])
    children += np.where(children >= 0, first_split[tree], -first_leaf[tree])

    decision = field("decision_type")
    categorical, missing_left, saw_missing = decision & 1 > 0, decision & 2 > 0, decision & 8 > 0
    # Where training met no missing value, LightGBM reads one as zero; the majority is safer.
    sizes = np.concatenate([field("internal_count"), field("leaf_count")[::-1]])[children]
    goes_left = np.where(saw_missing, missing_left, sizes[0] >= sizes[1]) & ~categorical

    subset = np.full(len(tree), NO_SUBSET)
    lengths = np.diff(field("cat_boundaries"))
    lengths = lengths[lengths > 0]  # the boundaries start again in each tree
    starts = np.cumsum(lengths) - lengths
    subset[categorical] = starts + np.arange(len(starts))

    columns = field("split_feature")
    roots = np.where(leaf_counts > 1, first_split, ~first_leaf)
    return FlatTrees(
        base=base,
        roots=_table(roots, np.resize(outputs, len(roots))),
        splits=_table(columns, *children, np.where(goes_left, *children), subset),
        thresholds=field("threshold", np.float64),
        subsets=np.insert(field("cat_threshold"), starts, lengths).astype(np.uint32),
        leaves=field("leaf_value", np.float64),
        gain=np.bincount(columns, field("split_gain", np.float64), width).astype(np.float64),
    )


def _table(*columns: np.ndarray) -> np.ndarray:
    return np.column_stack(columns).astype(np.int32)
