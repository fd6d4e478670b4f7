"""Grows the forest's extremely randomised trees, from a root or from a crowded leaf.

After Geurts, Ernst and Wehenkel, "Extremely randomized trees", 2006.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import below, uniform
from driftline.models.blend.member import Index
from driftline.models.blend.memory import CAPACITY, Recent

NODES = 3_072  # per tree
LEAF = 8  # rows that a leaf remembers; with so many it splits, unless their labels agree
VACANT = CAPACITY
TRIES = 4  # random splits, of which the best is taken
JUDGES = 32  # most rows on which a split is scored


class Woods(NamedTuple):
    links: np.ndarray  # [trees, NODES, 2] uint16: the input, and the left child or 0 in a leaf
    bounds: np.ndarray  # [trees, NODES, 2] float32: above the first, up to the second, goes right
    rows: np.ndarray  # [trees, NODES, LEAF] uint16: places in the memory, the newest first
    sizes: np.ndarray  # [trees] nodes in use
    draws: np.ndarray  # uint16 inputs, each as often as its importance says
    random: np.ndarray


class Bench(NamedTuple):
    """Room for growing."""

    places: np.ndarray  # [2 * CAPACITY] uint16: the rows to share out, then a spare half
    stack: np.ndarray  # [NODES, 3]: a node to settle, and the start and end of its places
    tallies: np.ndarray  # [2, classes], all zero between uses; no columns for numbers
    categorical: np.ndarray  # [inputs]


@kernel(lean=True)
def grow_from(woods: Woods, recent: Recent, bench: Bench, tree: int, root: int, size: int) -> None:
    """Make `root` a subtree for the first `size` of `bench.places`, which are newest first."""
    links, bounds, rows, sizes, _, _ = woods
    places, stack = bench.places, bench.stack
    stack[0, 0], stack[0, 1], stack[0, 2] = root, 0, size
    height = 1
    while height:
        height -= 1
        node, start, stop = stack[height, 0], stack[height, 1], stack[height, 2]
        j, low, high = -1, np.float32(0), np.float32(0)
        if stop - start >= LEAF and sizes[tree] + 2 <= NODES:
            j, low, high = _choose_split(woods, recent, bench, start, stop)
        if j < 0:
            links[tree, node, 1] = 0
            for r in range(LEAF):
                rows[tree, node, r] = places[start + r] if start + r < stop else VACANT
            continue
        middle, moved = start, CAPACITY
        for r in range(start, stop):
            place = places[Index(r)]
            value = recent.x[place, Index(j)]
            right = (value > low) & (value <= high)
            places[Index(middle)] = places[Index(moved)] = place
            middle += 1 - right
            moved += right
        for r in range(stop - middle):
            places[Index(middle + r)] = places[CAPACITY + r]
        links[tree, node, 0], links[tree, node, 1] = j, sizes[tree]
        bounds[tree, node, 0], bounds[tree, node, 1] = low, high
        for side in range(2):
            stack[height, 0] = sizes[tree]
            stack[height, 1], stack[height, 2] = (middle, stop) if side else (start, middle)
            sizes[tree] += 1
            height += 1


@kernel(lean=True)
def _choose_split(
    woods: Woods, recent: Recent, bench: Bench, start: int, stop: int
) -> tuple[int, np.float32, np.float32]:
    """An input and its bounds, or -1. Each try parts two rows that have different labels."""
    x, y, places, random = recent.x, recent.y, bench.places, woods.random
    best, chosen, tries = -1.0, (-1, np.float32(0), np.float32(0)), 0
    for _ in range(4 * TRIES):
        one = other = places[start + below(random, stop - start)]
        at = start + below(random, stop - start)
        for _ in range(stop - start):
            at = at + 1 if at + 1 < stop else start
            other = places[Index(at)]
            if y[other] != y[one]:
                break
        if y[other] == y[one] or tries == TRIES:
            break
        j = np.int64(woods.draws[below(random, len(woods.draws))])
        lesser, greater = min(x[one, j], x[other, j]), max(x[one, j], x[other, j])
        if lesser == greater:
            continue
        low, high = np.float32(lesser + (greater - lesser) * uniform(random)), np.float32(np.inf)
        if bench.categorical[j]:
            low, high = np.float32(greater - 0.5), greater
        split = (j, low if low < greater else lesser, high)
        score = _score(recent, bench, start, stop, split)
        if score > best:
            best, chosen = score, split
        tries += 1
    return chosen


@kernel(lean=True)
def _score(
    recent: Recent, bench: Bench, start: int, stop: int, split: tuple[int, np.float32, np.float32]
) -> float:
    """The fall in Gini impurity or in squared error, but for a term that all splits share."""
    (j, low, high), tallies, places = split, bench.tallies, bench.places
    classify, origin = tallies.shape[1] > 0, recent.y[places[start]]
    total = on_right = judged = went_right = 0.0
    stride = (stop - start + JUDGES - 1) // JUDGES
    while start < stop:
        place = places[Index(start)]
        value, term = recent.x[place, Index(j)], recent.y[place] - origin
        right = (value > low) & (value <= high)
        if classify:
            side, k = Index(right), Index(recent.y[place])
            term = 2 * tallies[side, k] + 1  # by which the sum of squared tallies grows
            tallies[side, k] += 1
        total += term
        on_right += term * right
        went_right += right
        judged += 1
        start += stride
    for k in range(tallies.shape[1]):
        tallies[0, k] = tallies[1, k] = 0
    on_left = total - on_right
    if not classify:
        on_left, on_right = on_left * on_left, on_right * on_right
    return on_left / max(judged - went_right, 1.0) + on_right / max(went_right, 1.0)
