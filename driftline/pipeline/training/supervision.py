"""Detectors that need labelled rows or the model's answers: what the loop does for them.

`aeddm` and `ndd` are trained with each model, on its rows. On drift `ndd` also asks for the labels
of the latest rows, and the next model trains on those and on the first model's rows.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful, require
from driftline.detectors import Detector
from driftline.pipeline.events import Drift
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.window import WAITING, RowStore, widened

_MOST_ORIGINAL = 50_000
_AWAITED_SHARE = 0.9  # of the requested labels; a few that never come must not block the fit


class _Original(RowStore):
    def _needed(self, recent: int) -> np.ndarray:
        return np.ones(self.count, bool)


class Supervision(Stateful):
    saved = ("original", "request")

    def __init__(self, detector: Detector, blank: Rows) -> None:
        self._detector = detector
        self._wanted = detector.labels_wanted()
        self.original = _Original(blank)
        self.request: list[int] = []  # the first row asked about, and how many labels to await

    def grow(self, layout: Layout) -> None:
        self.original.grow(layout)

    def wanted_labels(self, drift: Drift, scene: RecentRows) -> list[int]:
        """Numbers of the rows whose labels are asked for, the newest first."""
        if not (self._wanted and drift.retrain):
            return []
        number, arrival = scene.served.number, scene.served.labelled_at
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

    def training_rows(self, window: Rows, drift_start: int) -> Rows | None:
        """Rows to train on instead of the policy's choice; the last ones go to the check."""
        if not self.request:
            return None
        first, original = self.request[0], self.original.last(self.original.count)
        # Shuffled, or the check would take all the rows that show the new concept.
        recent = np.random.default_rng(first).permutation(np.flatnonzero(window.number >= first))
        parts = original.take(original.number < first), window.take(recent)
        return Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def trainer(self) -> Callable[[Rows, Layout], State | None] | None:
        """Runs with a fit, perhaps in another thread or process, on the model's training rows."""
        if not self._detector.uses_labels:
            return None
        keeps_rows = self._wanted > 0 and not self.original.count
        return partial(_trained, self._detector.fresh(), keeps_rows)

    def install(self, trained: State) -> None:
        """Take in what `trainer` returned, as its model takes over."""
        self.request, layout = [], self.original.layout
        if "detector" in trained:
            self._detector.restore(trained["detector"])
            self._detector.grow(layout)
        if "original" in trained:
            self.original.append(widened(Rows(**trained["original"]), layout))

    def check(self) -> None:
        is_whole = len(self.request) in (0, 2) and all(type(n) is int for n in self.request)
        require(is_whole and min(self.request, default=0) >= 0, "the label request is incomplete")


def _trained(detector: Detector, keeps_rows: bool, rows: Rows, layout: Layout) -> State:
    trained = {"original": rows.take(slice(-_MOST_ORIGINAL, None))._asdict()} if keeps_rows else {}
    detector.grow(layout)
    # With fewer rows than it needs, the detector goes on as it is, or trains itself.
    if detector.trained_on(rows.x, rows.y if layout.classes else None):
        trained["detector"] = detector.state()
    return trained
