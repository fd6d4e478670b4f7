"""The long memory: a weighted sample of all the labelled rows so far."""

from collections.abc import Callable

import numpy as np

from driftline.core.random import draws_for
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample, rarities
from driftline.core.state import require
from driftline.pipeline.window import Window
from driftline.state import schema

# Chosen by hand.
ADDED_AT_ONCE, BLOCK = 2_048, 16_384  # rows; the window holds the last 4,096 meanwhile
BLOCK_CELLS = 2_000_000
MAX_ROWS = 500_000  # a fit draws a sample of its own, and gains little from more
THINNED_SHARE = 0.97  # of the room, that is in use after rows were dropped
WHOLE_SHARE = 0.3  # of the room, for the newest rows, which are all kept


class LongMemory:
    """Blocks are replaced but never changed, so a fit can read them while the stream goes on.

    When there is no more room, the densest of the older blocks loses half of its common rows.
    """

    def __init__(self, labels: int = 0) -> None:
        self.blocks: list[Sample] = []
        self.added = labels  # the count of labels, up to which it has been offered rows
        self.dropped = 0

    def __len__(self) -> int:
        return sum(block.size for block in self.blocks)

    def add(self, window: Window, labels: int) -> None:
        while (waiting := min(labels - self.added, window.count)) >= ADDED_AT_ONCE:
            self.blocks.append(Sample.of(window.last(waiting).take(slice(ADDED_AT_ONCE))))
            self.added = labels - waiting + ADDED_AT_ONCE
            self._merge(len(self.blocks) - 1)

    def held(self, window: Window, labels: int) -> list[Sample]:
        """With the labels that have not yet been added."""
        return [*self.blocks, Sample.of(window.last(labels - self.added))]

    def thin(self, room: int, class_counts: np.ndarray, seed: int) -> None:
        room = min(room, MAX_ROWS)
        if len(self) <= room:
            return
        rates = [_rate(block, class_counts) for block in self.blocks]
        while self.blocks and (size := len(self)) > THINNED_SHARE * room:
            newer = size - np.cumsum([block.size for block in self.blocks])
            at = int(np.argmax(rates[: max(int(np.sum(newer >= WHOLE_SHARE * room)), 1)]))
            block, rates[at] = self.blocks[at], rates[at] / 2
            chance = np.minimum(block.chance, rates[at] * rarities(block.y, class_counts))
            kept = block._replace(chance=chance).take(draws_for(block.number, seed) < chance)
            self.blocks[at], self.dropped = kept, self.dropped + block.size - kept.size
            if not kept.size:
                del self.blocks[at], rates[at]
            elif at and rates[at - 1] == rates[at] and self._merge(at):
                del rates[at]

    def rewrite(self, change: Callable[[Sample], Sample]) -> None:
        for at, block in enumerate(self.blocks):  # one at a time, to spare memory
            self.blocks[at] = change(block)

    def recode(self, change: Callable[[Rows], Rows]) -> None:
        self.rewrite(lambda block: Sample.of(change(block.rows()))._replace(chance=block.chance))

    def save(self) -> schema.LongMemory:
        blocks = [block._asdict() for block in self.blocks]
        return {"blocks": blocks, "added_labels": self.added, "dropped_rows": self.dropped}

    def load(self, saved: schema.LongMemory, layout: Layout) -> None:
        self.blocks = [Sample(**block).checked(layout) for block in saved["blocks"]]
        self.added, self.dropped = int(saved["added_labels"]), int(saved["dropped_rows"])
        require(all(block.size for block in self.blocks), "the long memory has an empty block")

    def _merge(self, at: int) -> bool:
        """Join a block to the one before it, if both are small."""
        pair = self.blocks[max(at - 1, 0) : at + 1]
        rows, cells = sum(block.size for block in pair), sum(block.x.size for block in pair)
        if is_small := len(pair) == 2 and rows <= BLOCK and cells <= BLOCK_CELLS:
            self.blocks[at - 1 : at + 1] = [Sample.joined(pair)]
        return is_small


def _rate(block: Sample, class_counts: np.ndarray) -> float:
    """The share of its common rows that a block has kept, as the nearest power of a half."""
    return float(2 ** np.round(np.log2(np.max(block.chance / rarities(block.y, class_counts)))))
