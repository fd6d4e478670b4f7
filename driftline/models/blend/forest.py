"""Extremely randomised trees that grow with each label; a leaf remembers its newest rows.

After Geurts, Ernst and Wehenkel, "Extremely randomized trees", 2006. The trees take turns at being
regrown from the recent rows, so none keeps the structure of an old concept for long.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import below, random_state, uniform
from driftline.core.rows import Layout
from driftline.models.blend.member import Index, Member, Steps, cast_vote
from driftline.models.blend.memory import CAPACITY, REACH, WRAP, Memory, Recent

T = dict(trees=24, leaf=8, tries=4, life=200.0, floor=0.05, split=8, judges=32)
NODES = 3_072  # per tree
LIFE = 4_096  # labels between two regrowths of a tree
GROWN_ON = REACH - LIFE  # rows; any more, and a leaf could outlive the memory of its rows
DRAWS = 2_048
VACANT = CAPACITY


class Knobs(NamedTuple):
    tries: int
    life: float
    floor: float
    split: int
    judges: int


class Woods(NamedTuple):
    links: np.ndarray  # [trees, NODES, 2] uint16: the column, and the left child or 0 for a leaf
    bounds: np.ndarray  # [trees, NODES, 2] float32: above the first, up to the second, goes right
    rows: np.ndarray  # [trees, NODES, LEAF] uint16: places in the memory, the newest first
    sizes: np.ndarray  # [trees] nodes in use
    draws: np.ndarray  # inputs, each as often as its importance says
    random: np.ndarray


class Forest(Member):
    """Votes twice: by all the rows in the leaves, and mostly by the newest."""

    votes = 2

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        shape = (T["trees"], NODES)
        self.arrays = Woods(
            np.zeros((*shape, 2), np.uint16),
            np.zeros((*shape, 2), np.float32),
            np.full((*shape, T["leaf"]), VACANT, np.uint16),
            np.ones(shape[0], np.int64),
            np.zeros(DRAWS, np.uint16),
            random_state(seed),
        )

    def grow(self, layout: Layout) -> None:
        self.width = layout.width

    def refresh(self, memory: Memory) -> None:
        ends = np.cumsum(memory.importance)
        self.arrays.draws[:] = np.searchsorted(ends, (np.arange(DRAWS) + 0.5) / DRAWS * ends[-1])

    def run(self, steps: Steps, memory: Memory) -> None:
        k = Knobs(T["tries"], T["life"], T["floor"], T["split"], T["judges"])
        _run(self.arrays, memory.recent, memory.roles.categorical, steps, self.first, k)


@kernel
def _run(
    woods: Woods, recent: Recent, categorical: np.ndarray, steps: Steps, first: int, knobs: Knobs
) -> None:
    links, bounds, rows, sizes, _, _ = woods
    x, y, outputs = steps.x, recent.y, steps.memo.shape[2]
    trees = len(links)
    leaves, walking = np.empty(trees, np.uint32), np.empty(trees + 1, np.uint32)
    tallies = np.empty((2, outputs))
    scratch = Scratch(
        np.empty(2 * GROWN_ON, np.uint16),
        np.empty((NODES, 3), np.int64),
        np.zeros((2, outputs)),
        categorical,
        steps.classify,
        knobs,
    )
    places = scratch.places
    for i in range(Index(len(x))):
        _find_leaves(links, bounds, x, i, leaves, walking)
        label, known = steps.labels[i], steps.known[i]
        if np.isnan(label):
            _vote(rows, leaves, y, tallies, steps, i, first, knobs)
            continue
        for tree in range(trees):
            leaf = leaves[tree]
            mixed = False
            for r in range(rows.shape[2] - 1, 0, -1):
                rows[tree, leaf, r] = rows[tree, leaf, r - 1]
            rows[tree, leaf, 0] = known & WRAP
            if rows[tree, leaf, knobs.split - 1] == VACANT:
                continue
            size = 0
            for r in range(rows.shape[2]):
                if rows[tree, leaf, r] != VACANT:
                    places[r] = rows[tree, leaf, r]
                    mixed |= y[places[r]] != label
                    size += 1
            if mixed:
                _grow(woods, recent, scratch, tree, leaf, size)
        # A young forest is regrown more often: whenever the labels have doubled.
        count, life = known + 1, LIFE
        while life > max(count, 64):
            life //= 2
        turn = count % life * trees // life
        if turn != known % life * trees // life:
            size = min(count, GROWN_ON)
            for r in range(size):
                places[r] = (known - r) & WRAP
            sizes[turn] = 1
            _grow(woods, recent, scratch, turn, 0, size)


class Scratch(NamedTuple):
    places: np.ndarray
    stack: np.ndarray
    tallies: np.ndarray
    categorical: np.ndarray
    classify: bool
    knobs: Knobs


@kernel(inline=True)
def _find_leaves(
    links: np.ndarray,
    bounds: np.ndarray,
    x: np.ndarray,
    i: int,
    leaves: np.ndarray,
    walking: np.ndarray,
) -> None:
    """Walk all trees a level at a time, so that their loads overlap."""
    count = Index(0)
    for tree in range(Index(len(links))):
        leaves[tree], walking[count] = 0, tree
        count += Index(links[tree, 0, 1] > 0)
    while count:
        still = Index(0)
        for w in range(count):
            tree = walking[w]
            node = leaves[tree]
            value = x[i, links[tree, node, 0]]
            right = (value > bounds[tree, node, 0]) & (value <= bounds[tree, node, 1])
            child = Index(links[tree, node, 1]) + Index(right)
            leaves[tree], walking[still] = child, tree
            still += Index(links[tree, child, 1] > 0)
        count = still


@kernel(inline=True)
def _vote(
    rows: np.ndarray,
    leaves: np.ndarray,
    y: np.ndarray,
    tallies: np.ndarray,
    steps: Steps,
    i: int,
    first: int,
    knobs: Knobs,
) -> None:
    for k in range(tallies.shape[1]):
        tallies[0, k] = tallies[1, k] = 0
    total, fresh_total, newest = 1e-12, 1e-12, steps.known[i] - 1
    for tree in range(Index(len(rows))):
        for r in range(Index(rows.shape[2])):
            place = rows[tree, leaves[tree], r]
            if place == VACANT:
                break
            fresh = knobs.life / (knobs.life + ((newest - place) & WRAP))
            fresh *= fresh
            if steps.classify:
                tallies[0, Index(y[place])] += 1 / len(rows)
                tallies[1, Index(y[place])] += fresh / len(rows)
            else:
                tallies[0, 0] += y[place]
                tallies[1, 0] += fresh * y[place]
                total += 1
                fresh_total += fresh
    slot = steps.slots[i]
    if steps.classify:
        cast_vote(steps.memo, slot, first, tallies[0], knobs.floor)
        cast_vote(steps.memo, slot, first + 1, tallies[1], knobs.floor * 0.1)
    else:
        steps.memo[slot, first, 0] = tallies[0, 0] / total
        steps.memo[slot, first + 1, 0] = tallies[1, 0] / fresh_total


@kernel
def _grow(woods: Woods, recent: Recent, scratch: Scratch, tree: int, root: int, size: int) -> None:
    """Make `root` a subtree of the first `size` of `scratch.places`, which are newest first."""
    links, bounds, rows, sizes, draws, random = woods
    x, y = recent.x, recent.y
    places, stack, tallies, categorical, classify, knobs = scratch
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, size
    height = 1
    while height:
        height -= 1
        node, start, stop = stack[height, 0], stack[height, 1], stack[height, 2]
        size = stop - start
        best, column, low, high = -1.0, 0, np.float32(0), np.float32(0)
        if size >= knobs.split and sizes[tree] + 2 <= NODES:
            tries = 0
            for _ in range(4 * knobs.tries):
                # A threshold between two rows of different labels cannot be wholly useless.
                at = below(random, size)
                one, other = places[start + at], places[start + at]
                at = below(random, size)
                for _ in range(size):
                    at = at + 1 if at + 1 < size else 0
                    other = places[Index(start + at)]
                    if y[other] != y[one]:
                        break
                if y[other] == y[one]:
                    break
                j = draws[below(random, DRAWS)]
                a, b = x[one, j], x[other, j]
                if a == b:
                    continue
                if categorical[j]:
                    lo, hi = max(a, b) - np.float32(0.5), max(a, b)
                else:
                    lo, hi = np.float32(a + (b - a) * uniform(random)), np.float32(np.inf)
                    lo = lo if lo < max(a, b) else min(a, b)
                stride = Index((size + knobs.judges - 1) // knobs.judges)
                judged = right_count = 0
                left_sum = right_sum = 0.0
                for r in range(Index(start), Index(stop), stride):
                    place = places[r]
                    right = (x[place, j] > lo) & (x[place, j] <= hi)
                    if classify:
                        k = Index(y[place])
                        term = 2 * tallies[Index(right), k] + 1
                        tallies[Index(right), k] += 1
                    else:
                        term = y[place] - y[one]
                    right_sum += term * right
                    left_sum += term * (1 - right)
                    right_count += right
                    judged += 1
                if classify:
                    for k in range(tallies.shape[1]):
                        tallies[0, k] = tallies[1, k] = 0
                    score = left_sum / max(judged - right_count, 1) + right_sum / max(
                        right_count, 1
                    )
                else:
                    score = left_sum**2 / max(judged - right_count, 1) + right_sum**2 / max(
                        right_count, 1
                    )
                    score = max(score - (left_sum + right_sum) ** 2 / judged, 0.0)
                if score > best:
                    best, column, low, high = score, j, lo, hi
                tries += 1
                if tries == knobs.tries:
                    break
        if best < 0:
            links[tree, node, 1] = 0
            for r in range(rows.shape[2]):
                rows[tree, node, r] = places[start + r] if r < size else VACANT
            continue
        middle, moved = Index(start), Index(GROWN_ON)
        for r in range(Index(start), Index(stop)):
            place = places[r]
            right = (x[place, Index(column)] > low) & (x[place, Index(column)] <= high)
            places[middle] = places[moved] = place
            middle += Index(1 - right)
            moved += Index(right)
        for r in range(moved - Index(GROWN_ON)):
            places[middle + r] = places[Index(GROWN_ON) + r]
        child = sizes[tree]
        sizes[tree] += 2
        links[tree, node, 0], links[tree, node, 1] = column, child
        bounds[tree, node, 0], bounds[tree, node, 1] = low, high
        stack[height, 0], stack[height, 1], stack[height, 2] = child, start, middle
        stack[height + 1, 0], stack[height + 1, 1], stack[height + 1, 2] = child + 1, middle, stop
        height += 2
