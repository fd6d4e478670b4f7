"""What is remembered beyond the training window, and the budget it shares with waiting rows."""

from collections.abc import Callable

import numpy as np

from driftline.core import budget
from driftline.core.arrays import padded
from driftline.core.entities import Plan
from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.features.histories import Histories
from driftline.models import Model
from driftline.pipeline.long_memory import LongMemory
from driftline.pipeline.review import (
    REPLAYED_ROWS,
    Backfill,
    Review,
    next_review,
    review,
    wants_histories,
)
from driftline.pipeline.row_store import SLACK
from driftline.pipeline.window import Window
from driftline.state import schema

ID_BYTES = 200  # of a waiting row's id, as Python holds it
BYTES_PER_PLACE = 1_000  # of the budget, for each row that may wait however small it is


class Memory:
    """Sizes are reckoned from counts, so the same calls drop the same rows on any machine."""

    def __init__(self, options: Options, window: Window, is_long: bool) -> None:
        self._options, self._window, self._is_long = options, window, is_long
        self._bytes, self._row_bytes = budget.parse_bytes(options.memory), 1.0
        self.most_ids = options.max_pending or self._bytes // BYTES_PER_PLACE
        self.histories, self.long = Histories(Layout()), LongMemory()
        self.reviewed_at = 0  # labels

    def grow(self, layout: Layout, served: Rows) -> None:
        self._layout = layout
        self._row_bytes = SLACK * sum(_row_bytes(field) for field in served)

    def max_pending(self, unlabelled: int) -> int:
        """`unlabelled` counts the expired rows too, whose ids are kept for a while."""
        if self._options.max_pending:
            return self._options.max_pending
        room = budget.WAITING * self._bytes - ID_BYTES * min(unlabelled, self.most_ids)
        return max(min(int(room / self._row_bytes), self.most_ids), 1)

    def observe(self, labels: int) -> None:
        if self._is_long:
            self.long.add(self._window, labels)

    def labelled(self, labels: int) -> list[Sample]:
        """The rows that are kept, in the order in which their labels came."""
        if self._is_long:
            return self.long.held(self._window, labels)
        count = max(self._window.reach(), int(self._window.inside().sum()))
        return [Sample.of(self._window.last(min(count, REPLAYED_ROWS)))]

    @property
    def next_review(self) -> int:
        return next_review(self.reviewed_at)

    def has_just_grown(self, labels: int) -> bool:
        return labels == self.long.added and labels % self._options.react_every == 0

    def ask_for_review(self) -> None:
        """At once, and with nothing taken for settled."""
        self.reviewed_at = 0

    def review(self, labels: int, served: Rows, model: Model) -> Review:
        """The plan that now fits. `served` has the last rows."""
        counts, found = (self.reviewed_at, labels), Review(Plan(), [])
        if wants_histories(self._options, model) and self._layout.width:
            blocks = self.labelled(labels)
            found = review(blocks, served, self._layout, self._options, model, counts)
        self.reviewed_at = labels
        return found

    def follow(self, plan: Plan, labels: int, served: Rows) -> Callable[[Rows], Rows]:
        """Keep this plan's histories. Returns what gives other stored rows its features."""
        self.histories = Histories(self._layout._replace(plan=plan), self.histories)
        backfill = Backfill(self.histories, self._layout.plan, self.labelled(labels), served)
        self.long.rewrite(backfill)
        return backfill

    def recode(self, change: Callable[[Rows], Rows], layout: Layout, served: Rows) -> None:
        """Columns have changed their kinds and places, so the histories start again."""
        self.long.recode(lambda rows: change(rows._replace(x=padded(rows.x, self._layout.width))))
        self.histories, self.reviewed_at = Histories(layout, self.histories), 0
        self.grow(layout, served)

    def keep_within(self, unlabelled: int, waiting: int, label_sums: np.ndarray) -> None:
        """Waiting rows come first, then histories, and labelled rows get the rest."""
        if not (self.long.blocks or self.histories.entities):
            return
        ids = ID_BYTES * min(unlabelled, self.most_ids)
        left = budget.HELD * self._bytes - waiting * self._row_bytes - ids
        least = budget.LEAST * self._bytes
        self.histories.evict(min(max(left - least, least), budget.HISTORIES * self._bytes))
        room = max(left - self.histories.bytes, least) / Sample.row_bytes(self._layout)
        class_counts = label_sums[: self._layout.classes]
        self.long.thin(int(room), class_counts, self._options.seed)

    def save(self) -> schema.Memory:
        return {
            "histories": self.histories.save(),
            "long_memory": self.long.save(),
            "reviewed_at": self.reviewed_at,
        }

    def load(self, saved: schema.Memory, layout: Layout) -> None:
        self.histories, self.reviewed_at = Histories(layout), saved["reviewed_at"]
        self.histories.load(saved["histories"])
        self.long.load(saved["long_memory"], layout)


def _row_bytes(field: np.ndarray) -> int:
    return field.itemsize * int(np.prod(field.shape[1:]))
