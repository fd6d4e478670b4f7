"""Detectors that need labelled rows or the model's answers: what the loop does for them."""

from collections.abc import Callable

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful
from driftline.detectors import Detector
from driftline.pipeline.events import Drift
from driftline.pipeline.scene import Scene


class Supervision(Stateful):
    def __init__(self, detector: Detector, blank: Rows) -> None:
        self._detector = detector

    def grow(self, layout: Layout) -> None:
        """Widen any rows kept here (see stores.RowStore)."""

    def feed(self, detector: Detector, rows: Rows) -> np.ndarray:
        """Give served rows to a many-feature detector."""
        return detector.update_many(rows.x, rows.time)

    def wanted_labels(self, drift: Drift, scene: Scene) -> list[int]:
        """Numbers of the rows whose labels are asked for. It may set `drift.since` to match."""
        return []

    def training_rows(self, window: Rows, drift_start: int) -> Rows | None:
        """Rows to train on instead of the policy's choice; the last ones go to the check."""
        return None

    def trainer(self) -> Callable[[Rows, Layout], State | None] | None:
        """Runs with a fit, perhaps in another thread or process, on the model's training rows."""
        return None

    def install(self, trained: State) -> None:
        """Take in what `trainer` returned, as its model takes over."""
