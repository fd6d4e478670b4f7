"""Detectors that need labelled rows or the model's answers: what the engine does for them.

`aeddm` and `ndd` are trained with each model, on its rows. On drift `ndd` also asks for the labels
of the latest rows, and the next model trains on those and on the first model's rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import require
from driftline.detectors import Detector
from driftline.pipeline.events import Drift
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.row_store import WAITING, RowStore, widened
from driftline.state import parts, schema

# Chosen by hand.
_MOST_FIRST_ROWS = 50_000
_AWAITED_SHARE = 0.9  # of the requested labels; a few that never come must not block the fit


class Supervised(NamedTuple):
    """What a fit brings for the detector."""

    detector: schema.Part | None
    first_rows: Rows | None


NOT_SUPERVISED = Supervised(None, None)


class Supervision:
    def __init__(self, detector: Detector, blank: Rows) -> None:
        self._detector, self._wanted = detector, detector.labels_wanted()
        self.first_rows = RowStore(blank)  # on which the first model was trained
        self.request: list[int] = []  # the first row asked about, and how many labels to await

    def grow(self, layout: Layout) -> None:
        self.first_rows.grow(layout)

    def wanted_labels(self, drift: Drift, recent: RecentRows) -> list[int]:
        """Numbers of the rows whose labels are asked for, the newest first."""
        if not (self._wanted and drift.retrain):
            return []
        number, arrival = recent.served.number, recent.served.labelled_at
        first = max(drift.row + 1 - self._wanted, 0)
        self.request = [first, math.ceil(_AWAITED_SHARE * (drift.row + 1 - first))]
        was_waiting = (arrival == WAITING) | (arrival > drift.row)
        return number[(number >= first) & (number <= drift.row) & was_waiting][::-1].tolist()

    def missing_labels(self, labelled: Rows) -> int | None:
        """How many more labels the fit after a request waits for; None without a request."""
        if not self.request:
            return None
        first, awaited = self.request
        return max(awaited - int(np.count_nonzero(labelled.number >= first)), 0)

    def training_rows(self, window: Rows) -> Rows | None:
        """Rows to train on instead of the policy's choice; the last ones go to the check."""
        if not self.request:
            return None
        first, original = self.request[0], self.first_rows.all()
        # Shuffled, or the check would take all the rows that show the new concept.
        shuffled = np.random.default_rng(first).permutation(np.flatnonzero(window.number >= first))
        both = original.take(original.number < first), window.take(shuffled)
        return Rows(*map(np.concatenate, zip(*both, strict=True)))

    def trainer(self) -> Callable[[Rows, Layout], Supervised] | None:
        """Runs with a fit, perhaps in another process, on the model's training rows."""
        if not self._detector.uses_labels:
            return None
        keeps_rows = self._wanted > 0 and not self.first_rows.count
        return partial(_trained, self._detector.fresh(), keeps_rows)

    def install(self, trained: Supervised) -> None:
        """Take in what `trainer` returned, as its model takes over."""
        self.request, layout, rows = [], self.first_rows.layout, trained.first_rows
        if trained.detector and parts.restore(self._detector.fresh(), trained.detector):
            self._detector.restore(trained.detector["state"])
            self._detector.grow(layout)
        if rows is not None:
            features = np.full((rows.size, self.first_rows.rows.history_features.shape[1]), np.nan)
            if features.shape != rows.history_features.shape:  # another revision's
                rows = rows._replace(history_features=features)
            if rows.entity_features.shape[1] != len(layout.plan.names):  # another plan's
                rows = rows._replace(entity_features=Rows.blank(rows.size, layout).entity_features)
            self.first_rows.append(widened(rows, layout))

    def load(self, first_rows: schema.Rows, request: list[int]) -> None:
        require(len(request) in (0, 2) and min(request, default=0) >= 0, "a label request is amiss")
        if self._wanted:
            self.first_rows.load(first_rows)
            self.request = request


def _trained(detector: Detector, keeps_rows: bool, rows: Rows, layout: Layout) -> Supervised:
    detector.grow(layout)
    # With fewer rows than it needs, the detector goes on as it is, or trains itself.
    trained = detector.trained_on(rows.x, rows.y if layout.classes else None)
    first_rows = rows.take(slice(-_MOST_FIRST_ROWS, None)) if keeps_rows else None
    return Supervised(parts.described(trained) if trained else None, first_rows)
