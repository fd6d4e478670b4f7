"""Random trees that grow with each label, and whose leaves remember their newest rows.

The trees take turns at being regrown from recent rows, so that none keeps an old structure long.
"""

import numpy as np
from driftline.models.blend.sapling import LEAF, NODES, VACANT, Bench, Woods, grow_from

from driftline.core.jit import kernel
from driftline.core.random import random_state
from driftline.core.rows import Layout
from driftline.core.state import require, require_within
from driftline.models.blend.inputs import NOTES, roles_of
from driftline.models.blend.member import Index, Member, Steps, cast_vote
from driftline.models.blend.memory import CAPACITY, REACH, WRAP, Memory, Recent

TREES = 12
LIFE = 4_096  # most labels between two regrowths of a tree
GROWN_ON = REACH - LIFE  # rows; with any more, a leaf could outlive the memory of its rows
FRESH = 200.0  # the age, in labels, at which a row counts a quarter in the second vote
DRAWS = 2_048


class Forest(Member):
    """Votes twice: by all the rows in the leaves, and mostly by the newest."""

    name = "forest"
    start_weights = (0.15, 0.15)
    saved = ("arrays", "rota")

    def reset(self) -> None:
        self.arrays = Woods(
            links=np.zeros((TREES, NODES, 2), np.uint16),
            bounds=np.zeros((TREES, NODES, 2), np.float32),
            rows=np.full((TREES, NODES, LEAF), VACANT, np.uint16),
            sizes=np.ones(TREES, np.int64),
            draws=np.zeros(DRAWS, np.uint16),
            random=random_state(self.seed),
        )
        self.rota = np.zeros(2, np.int64)  # the tree to regrow next, and labels since the last

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        places, stack = np.zeros(2 * CAPACITY, np.uint16), np.zeros((NODES, 3), np.int64)
        tallies = np.zeros((2, layout.classes))
        self._bench = Bench(places, stack, tallies, roles_of(layout).categorical)

    def refresh(self, memory: Memory) -> None:
        ends = np.cumsum(memory.importance)
        self.arrays.draws[:] = np.searchsorted(ends, (np.arange(DRAWS) + 0.5) / DRAWS * ends[-1])

    def run(self, steps: Steps, memory: Memory) -> None:
        _run(self.arrays, self.rota, memory.recent, memory.stale, self._bench, steps, self.first)

    def check(self) -> None:
        links, _, rows, sizes, draws, _ = self.arrays
        inputs, children = NOTES + self.layout.width, links[..., 1]
        require_within(np.append(draws, links[..., 0]), 0, inputs, "an input of the forest")
        require_within(children, 0, NODES - 1, "a child in the forest")
        require(np.all((children == 0) | (children > np.arange(NODES))), "the forest has a loop")
        require_within(rows, 0, VACANT + 1, "a row in the forest")
        require_within(sizes, 1, NODES + 1, "the size of a tree")
        require_within(self.rota, 0, (TREES, LIFE), "the forest's rota")


@kernel
def _run(
    woods: Woods,
    rota: np.ndarray,
    recent: Recent,
    stale: int,
    bench: Bench,
    steps: Steps,
    first: int,
) -> None:
    leaves, walking = np.empty(TREES, np.uint32), np.empty(TREES, np.uint32)
    tally = np.empty(steps.memo.shape[2])
    for i in range(len(steps.x)):
        # A label that comes right after its own prediction finds the leaves at hand.
        if not (i and steps.slots[i] == steps.slots[i - 1] and np.isnan(steps.labels[i - 1])):
            _find_leaves(woods, steps.x, i, leaves, walking)
        if np.isnan(steps.labels[i]):
            _vote(woods.rows, leaves, recent.y, tally, steps, i, first)
            continue
        # While the concept is young, the whole forest is regrown each time its labels double.
        newest, young = steps.known[i], steps.known[i] + 1 - stale
        rota[1] += 1
        regrown = rota[0] if rota[1] >= min(max(young, 48), LIFE) // TREES else -1
        for tree in range(TREES):
            root, size = np.int64(leaves[tree]), 0
            if tree == regrown:
                root, size, woods.sizes[tree] = 0, min(young, GROWN_ON), 1
                rota[0], rota[1] = (tree + 1) % TREES, 0
                for age in range(size):
                    bench.places[age] = (newest - age) & WRAP
            else:
                size = _join_leaf(woods.rows, tree, root, newest & WRAP, recent.y, bench.places)
            if size:
                grow_from(woods, recent, bench, tree, root, size)


@kernel(lean=True)
def _find_leaves(
    woods: Woods, x: np.ndarray, i: int, leaves: np.ndarray, walking: np.ndarray
) -> None:
    """Walk all trees a level at a time, so that their loads overlap."""
    links, bounds, count = woods.links, woods.bounds, 0
    for tree in range(TREES):
        leaves[tree], walking[count] = 0, tree
        count += links[tree, 0, 1] > 0
    while count:
        still = 0
        for w in range(count):
            tree = walking[w]
            node = leaves[tree]
            value = x[i, links[tree, node, 0]]
            right = (value > bounds[tree, node, 0]) & (value <= bounds[tree, node, 1])
            child = Index(links[tree, node, 1] + right)
            leaves[tree], walking[Index(still)] = child, tree
            still += links[tree, child, 1] > 0
        count = still


@kernel(lean=True)
def _join_leaf(
    rows: np.ndarray, tree: int, leaf: int, place: int, y: np.ndarray, places: np.ndarray
) -> int:
    """Add a row. If the leaf should now split, copy its rows to `places` and return their count."""
    for r in range(LEAF - 1, 0, -1):
        rows[tree, leaf, r] = rows[tree, leaf, r - 1]
    rows[tree, leaf, 0] = place
    is_mixed = False
    for r in range(LEAF - 1, -1, -1):
        if rows[tree, leaf, r] == VACANT:
            return 0
        places[r] = rows[tree, leaf, r]
        is_mixed |= y[places[r]] != y[place]
    return LEAF if is_mixed else 0


@kernel(lean=True)
def _vote(
    rows: np.ndarray,
    leaves: np.ndarray,
    y: np.ndarray,
    tally: np.ndarray,
    steps: Steps,
    i: int,
    first: int,
) -> None:
    newest, slot = steps.known[i] - 1, steps.slots[i]
    for vote in range(2):
        total = 1e-12
        for k in range(len(tally)):
            tally[k] = 0
        for tree in range(TREES):
            for r in range(LEAF):
                place = rows[tree, leaves[tree], r]
                if place == VACANT:
                    break
                weight = FRESH / (FRESH + ((newest - place) & WRAP)) if vote else 1.0
                weight *= weight / TREES
                total += weight
                if steps.classify:
                    tally[Index(y[place])] += weight
                else:
                    tally[0] += weight * y[place]
        if steps.classify:
            cast_vote(steps.memo, slot, first + vote, tally, 0.01 if vote else 0.1)
        else:
            steps.memo[slot, first + vote, 0] = tally[0] / total
