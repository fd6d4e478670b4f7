"""Feeds the detector, and turns its alarms into explained drifts."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import CLOCK, Layout, Rows
from driftline.core.state import Stateful
from driftline.detectors import Detector
from driftline.pipeline.events import Drift, Notice
from driftline.pipeline.monitoring.harm import add_harm, assess
from driftline.pipeline.monitoring.incidents import Excerpt, IncidentTracker, LocatedAlarm, moves
from driftline.pipeline.monitoring.recent import RecentRows, row_errors
from driftline.pipeline.options import Options
from driftline.pipeline.window import HISTORY

_REFERENCE = 50  # regression errors whose mean says what a large error is
_PATIENCE = 1_000  # rows in which the column to watch should have appeared
_MOST_NAMES = 30


class Findings(NamedTuple):
    events: list[Drift | Notice]  # in order
    retrain_from: int | None  # where the first change that calls for a new model began
    row_signals: np.ndarray | None  # per new row, if rows are watched
    label_signals: np.ndarray | None  # per new label, if labels or errors are


class _Raised(NamedTuple):
    sighting: LocatedAlarm
    labels: int  # how many of the scene's had arrived
    retrain: bool

    def known(self, scene: RecentRows) -> tuple[Rows, Rows]:
        """The rows and labels at hand at the alarm, whenever the loop happens to look."""
        rows = self.sighting.row + 1 - int(scene.served.number[0])
        return (
            scene.served.take(slice(max(rows - HISTORY, 0), rows)),
            scene.labelled.take(slice(max(self.labels - HISTORY, 0), self.labels)),
        )


class Monitor(Stateful):
    saved = ("detector", "desk", "errors_from", "is_unused", "is_harmful", "reference")

    def __init__(self, detector: Detector, options: Options) -> None:
        self.detector = detector
        self._watch = options.watch
        self._per_row: Detector | None = None
        self._per_label: Detector | None = None
        for watcher in detector.watchers():
            if watcher.watches == "errors":
                self._per_label, self._watch = watcher, "errors"
            elif watcher.watches == "values" and options.watch in ("errors", "labels"):
                self._per_label = watcher
            else:
                self._per_row = watcher
        self.desk = IncidentTracker()
        self.errors_from = 0  # earlier rows were served by a model that was replaced for cause
        self.is_unused = False  # the last incident is in features that the model does not use
        self.is_harmful = False  # labels have shown that the last incident hurts
        self.reference: list[float] = []

    def grow(self, layout: Layout) -> None:
        (self._per_row or self.detector).grow(layout)

    def restart_errors(self, row: int) -> None:
        """From `row` on, a first model serves, or one that replaced another for cause."""
        self.errors_from, self.reference = row, []
        if self._per_label and self._watch == "errors":
            self._per_label.restart()

    def observe(self, scene: RecentRows) -> Findings:
        raised: list[_Raised] = []
        row_signals = label_signals = None
        if self._per_row and scene.new_rows and scene.layout.width:
            row_signals = self._watch_rows(self._per_row, scene, raised)
        if self._per_label and scene.new_labels:
            label_signals = self._watch_labels(self._per_label, scene, raised)
        events: list[Drift | Notice] = []
        retrain_from = None
        if self._per_row and self._per_row.watches != "features":
            events += self._missing_column(scene)
        for alarm in sorted(raised, key=lambda alarm: alarm.sighting.row):
            event, since = self._judge(alarm, scene)
            events += [event] if event else []
            retrain_from = since if retrain_from is None else retrain_from
        return Findings(events, retrain_from, row_signals, label_signals)

    def _missing_column(self, scene: RecentRows) -> list[Notice]:
        names, row = scene.layout.names, _PATIENCE - 1
        is_due = row in scene.served.number[scene.served.size - scene.new_rows :]
        if not is_due or self._watch in (*names, "mean"):
            return []
        known = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
        problem = f"Nothing is watched: no row has had a column {self._watch!r}."
        return [Notice(row, f"{problem} The columns are: {known}.")]

    def _judge(self, alarm: _Raised, scene: RecentRows) -> tuple[Drift | Notice | None, int | None]:
        """What to report, and the row from which to retrain."""
        sighting, (served, labelled) = alarm.sighting, alarm.known(scene)
        excerpt = Excerpt(served.x, int(served.number[0]), scene.layout)
        is_news = alarm.retrain and self.is_unused
        if not is_news and self.desk.continues(sighting, excerpt):
            sequel = self._sequel(sighting, excerpt, labelled)
            return sequel, sighting.since if alarm.retrain else None
        drift, certain = self.desk.open(sighting, excerpt)
        self.is_unused = bool(sighting.columns) and not scene.used[certain].any()
        drift.retrain = not self.is_unused if sighting.columns else alarm.retrain
        add_harm(drift, served, labelled, scene.layout.classes)
        self.is_harmful = bool(drift.harm and drift.harm.hurts and drift.harm.basis == "labels")
        if self.is_unused:
            drift.summary += " The model does not use what moved, so it is not retrained."
        return drift, drift.since if drift.retrain else None

    def _sequel(self, sighting: LocatedAlarm, excerpt: Excerpt, labelled: Rows) -> Notice | None:
        """What a further alarm adds to an incident: the features that moved, or the harm done."""
        desk = self.desk
        opening = f"The drift raised at row {desk.row:,}"
        if sighting.columns and not desk.columns:
            drift, desk.columns = desk.explain(sighting, excerpt)
            return Notice(sighting.row, f"{opening} moved {moves(drift)}.")
        if sighting.source != "errors" or self.is_harmful or not desk.columns:
            return None
        self.is_harmful = True
        harm = assess(labelled, excerpt.layout.classes, sighting.since)
        figures = f" {harm.summary}" if harm else ""
        return Notice(sighting.row, f"{opening} now shows in the errors.{figures}")

    def _watch_rows(
        self, detector: Detector, scene: RecentRows, raised: list[_Raised]
    ) -> np.ndarray:
        rows, names = scene.served.take(slice(-scene.new_rows, None)), scene.layout.names
        watched: tuple[int, ...] = ()
        if detector.watches == "features":
            signals = detector.observe(rows.x, rows.time, rows.chosen)
        elif self._watch == "mean":
            x = rows.x[:, np.array(scene.layout.kinds) != CLOCK]
            with np.errstate(invalid="ignore"):
                signals = detector.update_many(np.nansum(x, axis=1) / (x == x).sum(axis=1))
        elif self._watch in names:
            watched = (names.index(self._watch),)
            signals = detector.update_many(rows.x[:, watched[0]])
        else:
            signals = detector.update_many(np.full(rows.size, np.nan))
        for alarm in detector.alarms:
            row, columns = int(rows.number[alarm.position]), watched or alarm.columns
            since = max(row - alarm.age, 0)
            sighting = LocatedAlarm(row, since, "features", self.detector.name, columns)
            labels = int(np.searchsorted(scene.labelled.labelled_at, row, side="right"))
            raised.append(_Raised(sighting, labels, not columns or bool(scene.used[columns[0]])))
        return signals

    def _watch_labels(
        self, detector: Detector, scene: RecentRows, raised: list[_Raised]
    ) -> np.ndarray:
        labelled, first = scene.labelled, scene.labelled.size - scene.new_labels
        rows = labelled.take(slice(first, None))
        values = rows.y
        if self._watch == "errors":
            values = row_errors(rows, scene.layout.classes)
            values[rows.number < self.errors_from] = np.nan
            if detector.binary_errors and not scene.layout.classes:
                values = self._large_errors(values)
        signals = detector.observe(values, rows.time)
        for alarm in detector.alarms:
            if alarm.rising or self._watch != "errors":
                at = first + alarm.position
                since = int(labelled.number[max(at - min(alarm.age, HISTORY), 0)])
                row = int(labelled.labelled_at[at]) - 1
                sighting = LocatedAlarm(row, since, self._watch, self.detector.name)
                retrain = bool(labelled.number[at] >= scene.serving_since)
                raised.append(_Raised(sighting, at + 1, retrain))
        return signals

    def _large_errors(self, errors: np.ndarray) -> np.ndarray:
        """Regression errors as 0 or 1, the scale that the classic detectors are tuned for."""
        known = np.flatnonzero(~np.isnan(errors))[: _REFERENCE - len(self.reference)]
        self.reference += errors[known].tolist()
        errors[known] = np.nan
        usual = sum(self.reference) / _REFERENCE
        return np.where(np.isnan(errors), np.nan, errors > usual)
