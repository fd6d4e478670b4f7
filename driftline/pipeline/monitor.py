"""Feeds the detector, and turns its alarms into drifts."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import CLOCK, Layout
from driftline.core.state import Stateful
from driftline.detectors import Detector
from driftline.pipeline.events import Drift
from driftline.pipeline.options import Options
from driftline.pipeline.scene import Scene, row_errors
from driftline.pipeline.schema import Schema
from driftline.pipeline.stores import HISTORY
from driftline.pipeline.supervision import Supervision

_REFERENCE = 50  # regression errors whose mean says what a large error is


class Findings(NamedTuple):
    drifts: list[Drift]  # in order
    row_signals: np.ndarray | None  # per new row, if rows are watched
    label_signals: np.ndarray | None  # per new label, if labels or errors are


class Monitor(Stateful):
    saved = ("detector", "errors_from", "is_quiet", "reference")

    def __init__(
        self, detector: Detector, options: Options, schema: Schema, supervision: Supervision
    ) -> None:
        self.detector, self._schema, self._supervision = detector, schema, supervision
        self._watch = "errors" if detector.watches == "errors" else options.watch
        self.errors_from = 0  # earlier rows were served by a model that was replaced for cause
        self.is_quiet = False  # one drift per checkpoint is enough
        self.reference: list[float] = []

    def _halves(self) -> tuple[Detector | None, Detector | None]:
        """The detectors fed per row and per label."""
        detector = self.detector
        if detector.name == "inactive":
            return None, None
        if detector.name == "auto":
            return detector.features, detector.errors  # type: ignore[attr-defined]
        if detector.watches == "features" or self._watch not in ("errors", "labels"):
            return detector, None
        return None, detector

    def grow(self, layout: Layout) -> None:
        self.detector.grow(layout)
        if self.detector.name == "auto":
            self.detector.features.grow(layout)  # type: ignore[attr-defined]

    def checkpoint(self) -> None:
        """The loop has acted on the drifts so far."""
        self.is_quiet = False

    def restart_errors(self, row: int) -> None:
        """From `row` on, a first model serves, or one that replaced another for cause."""
        self.errors_from, self.reference = row, []
        per_label = self._halves()[1]
        if per_label and self._watch == "errors":
            per_label.reset()

    def observe(self, scene: Scene) -> Findings:
        per_row, per_label = self._halves()
        found: list[Drift] = []
        row_signals = label_signals = None
        if per_row and scene.new_rows and scene.layout.width:
            row_signals = self._watch_rows(per_row, scene, found)
        if per_label and scene.new_labels:
            label_signals = self._watch_labels(per_label, scene, found)
        found.sort(key=lambda drift: drift.row)
        found = [] if self.is_quiet else found[:1]
        self.is_quiet = self.is_quiet or bool(found)
        return Findings(found, row_signals, label_signals)

    def _watch_rows(self, detector: Detector, scene: Scene, found: list[Drift]) -> np.ndarray:
        rows, names = scene.served.take(slice(-scene.new_rows, None)), scene.layout.names
        if detector.watches == "features":
            signals = self._supervision.feed(detector, rows)
        elif self._watch == "mean":
            x = rows.x[:, np.array(scene.layout.kinds) != CLOCK]
            with np.errstate(invalid="ignore"):
                signals = detector.update_many(np.nansum(x, axis=1) / (x == x).sum(axis=1))
        else:
            absent = np.full(rows.size, np.nan)
            column = rows.x[:, names.index(self._watch)] if self._watch in names else absent
            signals = detector.update_many(column)
        for alarm in detector.alarms:
            row, columns = int(rows.number[alarm.position]), list(alarm.columns)
            retrain = not columns or bool(scene.used[columns].any())
            blamed = [names[column] for column in columns]
            found.append(
                Drift(row, max(row - alarm.age, 0), "features", detector.name, blamed, retrain)
            )
        return signals

    def _watch_labels(self, detector: Detector, scene: Scene, found: list[Drift]) -> np.ndarray:
        labelled, first = scene.labelled, scene.labelled.size - scene.new_labels
        rows = labelled.take(slice(first, None))
        values = rows.y
        if self._watch == "errors":
            values = row_errors(rows, scene.layout.classes)
            values[rows.number < self.errors_from] = np.nan
            if not scene.layout.classes and detector.name != "auto_errors":
                values = self._large_errors(values)
        signals = detector.update_many(values)
        for alarm in detector.alarms:
            if alarm.rising or self._watch != "errors":
                at = first + alarm.position
                since = int(labelled.number[max(at - min(alarm.age, HISTORY), 0)])
                retrain = bool(labelled.number[at] >= scene.serving_since)
                row = int(labelled.labelled_at[at]) - 1
                found.append(Drift(row, since, self._watch, detector.name, [], retrain))
        return signals

    def _large_errors(self, errors: np.ndarray) -> np.ndarray:
        """Regression errors as 0 or 1, the scale that the classic detectors are tuned for."""
        known = np.flatnonzero(~np.isnan(errors))[: _REFERENCE - len(self.reference)]
        self.reference += errors[known].tolist()
        errors[known] = np.nan
        usual = sum(self.reference) / _REFERENCE
        return np.where(np.isnan(errors), np.nan, errors > usual)
