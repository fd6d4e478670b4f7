"""Feeds the detector, and turns its alarms into explained drifts."""

from typing import NamedTuple

import numpy as np

from driftline.core.options import Options
from driftline.core.rows import CLOCK, Layout, Rows
from driftline.core.state import Stateful
from driftline.detectors import Detector
from driftline.detectors.arrays import mean_of_known
from driftline.pipeline.events import Drift, Notice
from driftline.pipeline.monitoring.harm import add_harm, assess
from driftline.pipeline.monitoring.incidents import Excerpt, IncidentTracker, LocatedAlarm, moves
from driftline.pipeline.monitoring.recent import RecentRows, row_errors
from driftline.pipeline.row_store import HISTORY
from driftline.state import parts, schema

# Chosen by hand.
_REFERENCE = 50  # regression errors whose mean says what a large error is
_ROWS_TO_APPEAR = 1_000  # rows in which the column to watch should have appeared
_MOST_NAMES = 30


class Findings(NamedTuple):
    events: list[Drift | Notice]  # in order
    retrain_from: int | None  # where the first change that calls for a new model began
    row_signals: np.ndarray | None  # per new row, if rows are watched
    label_signals: np.ndarray | None  # per new label, if labels or errors are


class _Raised(NamedTuple):
    located: LocatedAlarm
    labels: int  # how many of the recent labels had arrived
    retrain: bool

    def known(self, recent: RecentRows) -> tuple[Rows, Rows]:
        """The rows and labels at hand at the alarm, whenever the engine happens to look."""
        rows = self.located.row + 1 - int(recent.served.number[0])
        return (
            recent.served.take(slice(max(rows - HISTORY, 0), rows)),
            recent.labelled.take(slice(max(self.labels - HISTORY, 0), self.labels)),
        )


class Monitor(Stateful):
    """Its saved state leaves out the detector's, which is a part of its own."""

    name = "monitor"
    saved = ("incidents", "errors_from", "is_unused", "is_harmful", "reference")

    def __init__(self, detector: Detector, options: Options) -> None:
        self.detector, self._options = detector, options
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
        self.incidents = IncidentTracker()
        self.errors_from = 0  # earlier rows were served by a model that was replaced for cause
        self.is_unused = False  # the last incident is in features that the model does not use
        self.is_harmful = False  # labels have shown that the last incident hurts
        self.reference: list[float] = []

    def grow(self, layout: Layout) -> None:
        if self._per_row and self._per_row.layout.names != layout.names:
            self._per_row.grow(layout)

    def load(self, saved: schema.Part) -> None:
        """It only follows the last incident, so it starts again if it cannot read its state."""
        if parts.restore(Monitor(self.detector, self._options), saved):
            self.restore(saved["state"])

    def restart_errors(self, row: int) -> None:
        """From `row` on, a first model serves, or one that replaced another for cause."""
        self.errors_from, self.reference = row, []
        if self._per_label and self._watch == "errors":
            self._per_label.restart()

    def observe(self, recent: RecentRows) -> Findings:
        raised: list[_Raised] = []
        row_signals = label_signals = None
        if self._per_row and recent.new_rows and recent.layout.width:
            row_signals = self._watch_rows(self._per_row, recent, raised)
        if self._per_label and recent.new_labels:
            label_signals = self._watch_labels(self._per_label, recent, raised)
        events: list[Drift | Notice] = []
        retrain_from = None
        if self._per_row and self._per_row.watches != "features":
            events += self._missing_column(recent)
        for alarm in sorted(raised, key=lambda alarm: alarm.located.row):
            event, since = self._report(alarm, recent)
            events += [event] if event else []
            retrain_from = since if retrain_from is None else retrain_from
        return Findings(events, retrain_from, row_signals, label_signals)

    def prime(self, recent: RecentRows) -> None:
        """Show a new detector the stored rows. What it finds in them is past, and not reported."""
        labelled, layout = recent.labelled, recent.layout
        if self._per_row and recent.new_rows and layout.width:
            if self._per_row.uses_labels and labelled.size:
                self._per_row.trained_on(labelled.x, labelled.y if layout.classes else None)
            self._watch_rows(self._per_row, recent, [])
        if self._per_label and recent.new_labels:
            self.reference = []
            self._watch_labels(self._per_label, recent, [])

    def _missing_column(self, recent: RecentRows) -> list[Notice]:
        names, row = recent.layout.names, _ROWS_TO_APPEAR - 1
        is_due = row in recent.served.number[recent.served.size - recent.new_rows :]
        if not is_due or self._watch in (*names, "mean"):
            return []
        known = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
        problem = f"Nothing is watched: no row has had a column {self._watch!r}."
        return [Notice(row, f"{problem} The columns are: {known}.")]

    def _report(
        self, alarm: _Raised, recent: RecentRows
    ) -> tuple[Drift | Notice | None, int | None]:
        """What to report, and the row from which to retrain."""
        located, (served, labelled) = alarm.located, alarm.known(recent)
        excerpt = Excerpt(served.x, int(served.number[0]), recent.layout)
        is_news = alarm.retrain and self.is_unused
        if not is_news and self.incidents.continues(located, excerpt):
            follow_up = self._follow_up(located, excerpt, labelled)
            return follow_up, located.since if alarm.retrain else None
        drift, certain = self.incidents.open(located, excerpt)
        self.is_unused = bool(located.columns) and not recent.used[certain].any()
        drift.retrain = not self.is_unused if located.columns else alarm.retrain
        add_harm(drift, served, labelled, recent.layout.classes)
        self.is_harmful = bool(drift.harm and drift.harm.hurts and drift.harm.basis == "labels")
        if self.is_unused:
            drift.summary += " The model does not use what moved, so it is not retrained."
        return drift, drift.since if drift.retrain else None

    def _follow_up(self, located: LocatedAlarm, excerpt: Excerpt, labelled: Rows) -> Notice | None:
        """What a further alarm adds to an incident: the features that moved, or the harm done."""
        incidents = self.incidents
        opening = f"The drift raised at row {incidents.row:,}"
        if located.columns and not incidents.columns:
            drift = incidents.add_columns(located, excerpt)
            return Notice(located.row, f"{opening} moved {moves(drift)}.")
        if located.source != "errors" or self.is_harmful or not incidents.columns:
            return None
        self.is_harmful = True
        harm = assess(labelled, excerpt.layout.classes, located.since)
        figures = f" {harm.summary}" if harm else ""
        return Notice(located.row, f"{opening} now shows in the errors.{figures}")

    def _watch_rows(
        self, detector: Detector, recent: RecentRows, raised: list[_Raised]
    ) -> np.ndarray:
        rows, names = recent.served.take(slice(-recent.new_rows, None)), recent.layout.names
        watched: tuple[int, ...] = ()
        if detector.watches == "features":
            signals = detector.observe(rows.x, rows.time, rows.chosen)
        elif self._watch == "mean":
            x = rows.x[:, np.array(recent.layout.kinds) != CLOCK]
            signals = detector.update_many(mean_of_known(x, axis=1))
        elif self._watch in names:
            watched = (names.index(self._watch),)
            signals = detector.update_many(rows.x[:, watched[0]])
        else:
            signals = detector.update_many(np.full(rows.size, np.nan))
        for alarm in detector.alarms:
            row, columns = int(rows.number[alarm.position]), watched or alarm.columns
            since = max(row - alarm.age, 0)
            located = LocatedAlarm(row, since, "features", self.detector.name, columns)
            labels = int(np.searchsorted(recent.labelled.labelled_at, row, side="right"))
            raised.append(_Raised(located, labels, not columns or bool(recent.used[columns[0]])))
        return signals

    def _watch_labels(
        self, detector: Detector, recent: RecentRows, raised: list[_Raised]
    ) -> np.ndarray:
        labelled, first = recent.labelled, recent.labelled.size - recent.new_labels
        rows = labelled.take(slice(first, None))
        values = rows.y
        if self._watch == "errors":
            values = row_errors(rows, recent.layout.classes)
            values[rows.number < self.errors_from] = np.nan
            if detector.binary_errors and not recent.layout.classes:
                values = self._large_errors(values)
        signals = detector.observe(values, rows.time)
        for alarm in detector.alarms:
            if alarm.rising or self._watch != "errors":
                at = first + alarm.position
                since = int(labelled.number[max(at - min(alarm.age, HISTORY), 0)])
                row = int(labelled.labelled_at[at]) - 1
                located = LocatedAlarm(row, since, self._watch, self.detector.name)
                retrain = bool(labelled.number[at] >= recent.serving_since)
                raised.append(_Raised(located, at + 1, retrain))
        return signals

    def _large_errors(self, errors: np.ndarray) -> np.ndarray:
        """Regression errors as 0 or 1, the scale that the classic detectors are tuned for."""
        known = np.flatnonzero(~np.isnan(errors))[: _REFERENCE - len(self.reference)]
        self.reference += errors[known].tolist()
        errors[known] = np.nan
        usual = sum(self.reference) / _REFERENCE
        return np.where(np.isnan(errors), np.nan, errors > usual)
