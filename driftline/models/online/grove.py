"""Growing trees as fixed-width arrays: their layout, their size and the way to a leaf."""

from typing import Any, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import below, random_state
from driftline.core.rows import Layout
from driftline.core.state import require, require_within

# numba compiles a kernel again for each constant or unsigned argument, unless it is cast.
as_int: Any = np.int64

# A node. A split's children are CHILD and CHILD + 1. A leaf has no COLUMN, and CHILD is its number.
COLUMN, CHILD, MISSING_RIGHT, RIGHT_BUCKETS = range(4)
NO_COLUMN = UNKNOWN = -1

# A leaf's tallies. TOTAL includes the weight inherited at the split.
TOTAL, NEXT_ATTEMPT, PLAIN_LOSS, MODEL_LOSS = range(4)
# For regression. ECHO is the linear model's recent error, and the last two say how much persists.
TARGET_MEAN, TARGET_SQUARES, INTERCEPT, ECHO, ECHO_PRODUCTS, ECHO_SQUARES = range(4, 10)
TALLIES = 10

# A leaf describes each column that it watches once per group of rows: all of them, then each class.
# For regression the rows above and below the leaf's mean stand in for classes, weighted by their
# distance from it, and a last group holds the slopes of the leaf's linear model.
ALL, ABOVE, BELOW, SLOPES = range(4)

# The cells that describe a column. A categorical one has WEIGHT, then the weight in each bucket.
WEIGHT, MEAN, SQUARES, LOW, HIGH = range(5)
BUCKETS = 32
NUMERIC_CELLS, CATEGORICAL_CELLS = 5, 1 + BUCKETS


class Grove(NamedTuple):
    sizes: np.ndarray  # [trees] leaves in use
    nodes: np.ndarray  # [trees, 2 * room, 4]
    thresholds: np.ndarray  # [trees, 2 * room] a larger number goes right
    tallies: np.ndarray  # [trees, room, TALLIES]
    inherited: np.ndarray  # [trees, room, groups] weight estimated when the leaf was made
    seen: np.ndarray  # [trees, room, groups] weight since then
    watched: np.ndarray  # [trees, room, watch] columns
    cells: np.ndarray  # [trees, room, groups, cells] for each watched column in turn
    random: np.ndarray

    @property
    def room(self) -> int:
        return self.tallies.shape[1]

    @classmethod
    def seedlings(cls, trees: int, layout: Layout, watch: int, seed: int) -> "Grove":
        """Room for trees of one leaf each, ready for `replant`."""
        shapes = _shapes(trees, 1, layout, watch)
        arrays = {name: np.zeros(shape) for name, shape in shapes.items()}
        arrays |= {name: arrays[name].astype(np.int64) for name in ("sizes", "nodes", "watched")}
        return cls(**arrays, random=random_state(seed))

    def resized(self, room: int, layout: Layout, watch: int) -> "Grove":
        """A larger copy. Leaves that may now watch more columns take the newest."""
        arrays = {}
        for name, shape in _shapes(len(self.sizes), room, layout, watch).items():
            old = getattr(self, name)
            arrays[name] = np.zeros(shape, old.dtype)
            arrays[name][tuple(map(slice, old.shape))] = old
        known = self.watched.shape[2]
        arrays["watched"][:, :, known:] = np.arange(layout.width - (watch - known), layout.width)
        return self._replace(**arrays)

    def check(self, trees: int, layout: Layout, watch: int) -> None:
        for name, shape in _shapes(trees, self.room, layout, watch).items():
            require(getattr(self, name).shape == shape, f"the trees' {name} have the wrong shape")
        require(self.random.shape == (1,), "the trees' random state has the wrong shape")
        require_within(self.sizes, 1, self.room + 1, "a tree's size")
        require_within(self.watched, 0, layout.width, "a watched column")
        for size, nodes, watched in zip(self.sizes, self.nodes, self.watched, strict=True):
            columns, children = nodes[: 2 * size - 1, COLUMN], nodes[: 2 * size - 1, CHILD]
            splits = np.flatnonzero(columns != NO_COLUMN)
            require_within(columns, NO_COLUMN, layout.width, "a split's column")
            require(len(splits) == size - 1, "a tree has the wrong number of splits")
            require(size == 1 or splits[0] == 0, "a tree has no root")
            require_within(children[splits], 1, 2 * size - 2, "a split's child")
            require(np.all(children[splits] > splits), "a tree loops")
            require_within(children[columns == NO_COLUMN], 0, size, "a leaf")
            needed = _cell_counts(layout)[watched[:size]].sum(axis=1)
            require(needed.max() <= self.cells.shape[3], "a leaf watches too much")


class Plan(NamedTuple):
    """How trees grow, and space to work in. None of it is saved."""

    categorical: np.ndarray  # [width]
    answer: np.ndarray  # [outputs]
    work: np.ndarray  # [2, groups]
    candidates: np.ndarray  # [groups + 3, BUCKETS] for the splits that a column offers
    found: np.ndarray  # [trees] see `locate`; unsigned, which spares indexing a test
    moving: np.ndarray
    modelled: np.ndarray  # [trees] naive Bayes's class for the located row, once worked out
    classes: int
    max_leaves: int = 1
    grace: float = 0.0  # weight between attempts to split
    surprise: float = 0.0  # ln(1 / delta)
    tie: float = 0.0

    @classmethod
    def of(cls, trees: int, layout: Layout) -> "Plan":
        groups = _group_count(layout)
        space = np.zeros(layout.outputs), np.zeros((2, groups)), np.zeros((groups + 3, BUCKETS))
        found, moving = np.zeros((2, trees), np.uint64)
        return cls(
            layout.categorical, *space, found, moving, np.zeros(trees, np.int64), layout.classes
        )


def _group_count(layout: Layout) -> int:
    return 1 + (layout.classes or SLOPES)


def leaf_bytes(layout: Layout, watch: int) -> int:
    return 8 * sum(int(np.prod(shape)) for shape in _shapes(1, 1, layout, watch).values())


def _cell_counts(layout: Layout) -> np.ndarray:
    return np.where(layout.categorical, CATEGORICAL_CELLS, NUMERIC_CELLS)


def _shapes(trees: int, room: int, layout: Layout, watch: int) -> dict[str, tuple[int, ...]]:
    groups = _group_count(layout)
    cells = int(np.sort(_cell_counts(layout))[::-1][:watch].sum())
    return {
        "sizes": (trees,),
        "nodes": (trees, 2 * room, 4),
        "thresholds": (trees, 2 * room),
        "tallies": (trees, room, TALLIES),
        "inherited": (trees, room, groups),
        "seen": (trees, room, groups),
        "watched": (trees, room, watch),
        "cells": (trees, room, groups, cells),
    }


@kernel(inner=True)
def bucket_of(value: float, node: int) -> int:
    """Later categories share buckets, differently at each node, so a deeper split can part them."""
    code = max(int(value), 0)
    if code < BUCKETS:
        return code
    return ((code * (2 * node + 1) * 0x9E3779B1) >> 27) & (BUCKETS - 1)


@kernel(inner=True)
def locate(grove: Grove, plan: Plan, row: np.ndarray) -> None:
    """Put in `plan.found` the node of the leaf that a row reaches in each tree.

    The trees take a step each in turn, so that the processor waits for all their memory at once.
    """
    found, moving, count = plan.found, plan.moving, 0
    for tree in range(len(found)):
        found[tree], moving[count], plan.modelled[tree] = 0, tree, UNKNOWN
        count += grove.sizes[tree] > 1
    while count:
        turns, count = count, 0
        for turn in range(turns):
            tree = moving[turn]
            node = found[tree]
            column = np.uint64(grove.nodes[tree, node, COLUMN])
            if np.isnan(row[column]):
                right = grove.nodes[tree, node, MISSING_RIGHT] & 1
            elif plan.categorical[column]:
                bucket = bucket_of(row[column], as_int(node))
                right = grove.nodes[tree, node, RIGHT_BUCKETS] >> bucket & 1
            else:
                right = int(row[column] > grove.thresholds[tree, node])
            child = np.uint64(grove.nodes[tree, node, CHILD] + right)
            found[tree], moving[count] = child, tree
            count += grove.nodes[tree, child, COLUMN] != NO_COLUMN


@kernel
def new_leaf(grove: Grove, plan: Plan, tree: int, node: int, leaf: int) -> None:
    """Make a node an empty leaf that watches a random choice of columns."""
    grove.nodes[tree, node, COLUMN], grove.nodes[tree, node, CHILD] = NO_COLUMN, leaf
    grove.tallies[tree, leaf].fill(0.0)
    grove.inherited[tree, leaf].fill(0.0)
    grove.seen[tree, leaf].fill(0.0)
    grove.cells[tree, leaf].fill(0.0)
    watched, width, taken = grove.watched[tree, leaf], len(plan.categorical), 0
    for column in range(width):  # selection sampling: Knuth, TAOCP volume 2, algorithm S
        if below(grove.random, width - column) < len(watched) - taken:
            watched[taken] = column
            taken += 1


@kernel
def replant(grove: Grove, plan: Plan, tree: int) -> None:
    grove.sizes[tree] = 1
    new_leaf(grove, plan, tree, as_int(0), as_int(0))


@kernel(inner=True)
def needs_room(grove: Grove, plan: Plan) -> bool:
    largest = 0
    for size in grove.sizes:
        largest = max(largest, size)
    return largest == grove.tallies.shape[1] < plan.max_leaves
