"""Growing trees as fixed-width arrays: their layout, their size and the way to a leaf."""

from typing import Any, NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.random import below, random_state
from driftline.core.rows import Layout
from driftline.core.state import new_record, require, require_within

# numba compiles a kernel again for each constant or unsigned argument, unless it is cast.
as_int: Any = np.int64

# A split's children are `child` and `child` + 1. A leaf has NO_COLUMN, and `child` is its number.
# A number above the threshold goes right, and a category whose bit is set in `right_buckets`.
NODE = new_record(column=0, child=0, missing_right=0, right_buckets=0, threshold=0.0).dtype
NO_COLUMN = UNKNOWN = -1

# `total` includes the weight inherited at the split. From `target_mean` on they are for regression;
# the last two say how much of the linear model's recent error persists.
_FIELDS = "total next_attempt plain_loss model_loss target_mean target_squares intercept"
_FIELDS += " recent_error error_products error_squares"
LEAF_STATS = np.dtype([(name, np.float64) for name in _FIELDS.split()], align=True)

# A leaf describes each column that it watches once per group of rows: all of them, then each class.
# For regression the rows above and below the leaf's mean stand in for classes, weighted by their
# distance from it, and a last group holds the slopes of the leaf's linear model.
ALL, ABOVE, BELOW, SLOPES = range(4)

# The cells that describe a column. A categorical one has WEIGHT, then the weight in each bucket.
WEIGHT, MEAN, SQUARES, LOW, HIGH = range(5)
BUCKETS = 32
NUMERIC_CELLS, CATEGORICAL_CELLS = 5, 1 + BUCKETS


class ForestArrays(NamedTuple):
    sizes: np.ndarray  # [trees] leaves in use
    nodes: np.ndarray  # [trees, 2 * capacity] NODE
    stats: np.ndarray  # [trees, capacity] LEAF_STATS
    inherited: np.ndarray  # [trees, capacity, groups] weight estimated when the leaf was made
    seen: np.ndarray  # [trees, capacity, groups] weight since then
    watched: np.ndarray  # [trees, capacity, per_leaf] columns
    cells: np.ndarray  # [trees, capacity, groups, cells] for each watched column in turn
    random: np.ndarray

    @property
    def capacity(self) -> int:
        return self.stats.shape[1]

    @classmethod
    def empty(cls, trees: int, layout: Layout, per_leaf: int, seed: int) -> "ForestArrays":
        """Trees with capacity for one leaf each, ready for `reset_tree`."""
        forms = _forms(trees, 1, layout, per_leaf)
        arrays = {name: np.zeros(*form) for name, form in forms.items()}
        return cls(**arrays, random=random_state(seed))

    def resized(self, capacity: int, layout: Layout, per_leaf: int) -> "ForestArrays":
        """A larger copy. Leaves that may now watch more columns take the newest."""
        forms = _forms(len(self.sizes), capacity, layout, per_leaf)
        arrays = {name: enlarged(getattr(self, name), forms[name][0]) for name in forms}
        known = self.watched.shape[2]
        arrays["watched"][:, :, known:] = np.arange(layout.width - (per_leaf - known), layout.width)
        return self._replace(**arrays)

    def check(self, trees: int, layout: Layout, per_leaf: int) -> None:
        for name, (shape, _) in _forms(trees, self.capacity, layout, per_leaf).items():
            require(getattr(self, name).shape == shape, f"the trees' {name} have the wrong shape")
        require(self.random.shape == (1,), "the trees' random state has the wrong shape")
        require_within(self.sizes, 1, self.capacity + 1, "a tree's size")
        require_within(self.watched, 0, layout.width, "a watched column")
        for size, nodes, watched in zip(self.sizes, self.nodes, self.watched, strict=True):
            columns, children = nodes["column"][: 2 * size - 1], nodes["child"][: 2 * size - 1]
            splits = np.flatnonzero(columns != NO_COLUMN)
            require_within(columns, NO_COLUMN, layout.width, "a split's column")
            require(len(splits) == size - 1, "a tree has the wrong number of splits")
            require(size == 1 or splits[0] == 0, "a tree has no root")
            require_within(children[splits], 1, 2 * size - 2, "a split's child")
            require(np.all(children[splits] > splits), "a tree loops")
            require_within(children[columns == NO_COLUMN], 0, size, "a leaf")
            needed = _cell_counts(layout)[watched[:size]].sum(axis=1)
            require(needed.max() <= self.cells.shape[3], "a leaf watches too much")


class ForestWorkspace(NamedTuple):
    """How trees grow, and space to work in. None of it is saved."""

    categorical: np.ndarray  # [width]
    answer: np.ndarray  # [outputs]
    scratch: np.ndarray  # [2, groups]
    candidates: np.ndarray  # [groups + 3, BUCKETS] for the splits that a column offers
    found: np.ndarray  # [trees] see `locate`; unsigned, which spares indexing a test
    moving: np.ndarray
    modelled: np.ndarray  # [trees] naive Bayes's class for the located row, once worked out
    classes: int
    max_leaves: int = 1
    grace_period: float = 0.0  # weight between attempts to split
    log_inverse_delta: float = 0.0
    tie: float = 0.0

    @classmethod
    def of(cls, trees: int, layout: Layout) -> "ForestWorkspace":
        groups = _group_count(layout)
        space = np.zeros(layout.outputs), np.zeros((2, groups)), np.zeros((groups + 3, BUCKETS))
        found, moving = np.zeros((2, trees), np.uint64)
        return cls(
            layout.categorical, *space, found, moving, np.zeros(trees, np.int64), layout.classes
        )


def _group_count(layout: Layout) -> int:
    return 1 + (layout.classes or SLOPES)


def leaf_bytes(layout: Layout, per_leaf: int) -> int:
    return sum(np.empty(*form).nbytes for form in _forms(1, 1, layout, per_leaf).values())


def _cell_counts(layout: Layout) -> np.ndarray:
    return np.where(layout.categorical, CATEGORICAL_CELLS, NUMERIC_CELLS)


def _forms(trees: int, capacity: int, layout: Layout, per_leaf: int) -> dict[str, tuple[Any, Any]]:
    """The shape and type of each array."""
    groups = _group_count(layout)
    cells = int(np.sort(_cell_counts(layout))[::-1][:per_leaf].sum())
    return {
        "sizes": ((trees,), np.int64),
        "nodes": ((trees, 2 * capacity), NODE),
        "stats": ((trees, capacity), LEAF_STATS),
        "inherited": ((trees, capacity, groups), np.float64),
        "seen": ((trees, capacity, groups), np.float64),
        "watched": ((trees, capacity, per_leaf), np.int64),
        "cells": ((trees, capacity, groups, cells), np.float64),
    }


@kernel(inner=True)
def bucket_of(value: float, node: int) -> int:
    """Later categories share buckets, differently at each node, so a deeper split can part them."""
    code = max(int(value), 0)
    if code < BUCKETS:
        return code
    # Fibonacci hashing: the factor is near 2^32 / the golden ratio, and 27 is 32 - log2(BUCKETS).
    return ((code * (2 * node + 1) * 0x9E3779B1) >> 27) & (BUCKETS - 1)


@kernel(inner=True)
def locate(forest: ForestArrays, work: ForestWorkspace, row: np.ndarray) -> None:
    """Put in `work.found` the node of the leaf that a row reaches in each tree.

    The trees take a step each in turn, so that the processor waits for all their memory at once.
    """
    found, moving, count = work.found, work.moving, 0
    for tree in range(len(found)):
        found[tree], moving[count], work.modelled[tree] = 0, tree, UNKNOWN
        count += forest.sizes[tree] > 1
    while count:
        turns, count = count, 0
        for turn in range(turns):
            tree = moving[turn]
            node = found[tree]
            split = forest.nodes[tree, node]
            column = np.uint64(split.column)
            if np.isnan(row[column]):
                right = split.missing_right & 1
            elif work.categorical[column]:
                right = split.right_buckets >> bucket_of(row[column], as_int(node)) & 1
            else:
                right = int(row[column] > split.threshold)
            child = np.uint64(split.child + right)
            found[tree], moving[count] = child, tree
            count += forest.nodes[tree, child].column != NO_COLUMN


@kernel
def new_leaf(forest: ForestArrays, work: ForestWorkspace, tree: int, node: int, leaf: int) -> None:
    """Make a node an empty leaf that watches a random choice of columns."""
    forest.nodes[tree, node].column, forest.nodes[tree, node].child = NO_COLUMN, leaf
    forest.stats[tree, leaf : leaf + 1].view(np.float64).fill(0.0)
    forest.inherited[tree, leaf].fill(0.0)
    forest.seen[tree, leaf].fill(0.0)
    forest.cells[tree, leaf].fill(0.0)
    watched, width, taken = forest.watched[tree, leaf], len(work.categorical), 0
    for column in range(width):  # selection sampling: Knuth, TAOCP volume 2, algorithm S
        if below(forest.random, width - column) < len(watched) - taken:
            watched[taken] = column
            taken += 1


@kernel
def reset_tree(forest: ForestArrays, work: ForestWorkspace, tree: int) -> None:
    forest.sizes[tree] = 1
    new_leaf(forest, work, tree, as_int(0), as_int(0))


@kernel(inner=True)
def is_full(forest: ForestArrays, work: ForestWorkspace) -> bool:
    largest = 0
    for size in forest.sizes:
        largest = max(largest, size)
    return largest == forest.stats.shape[1] < work.max_leaves
