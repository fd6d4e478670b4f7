"""Drift in a table without labels or a model, found piece by piece and explained."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from driftline.core.errors import SettingError, unknown
from driftline.core.options import Options
from driftline.core.rows import Layout
from driftline.detectors import Alarm, Detector
from driftline.evaluation.detect_series import EachColumn
from driftline.inputs.convert import encode
from driftline.inputs.schema import Schema
from driftline.inputs.tables import as_table
from driftline.pipeline.events import Drift
from driftline.pipeline.monitoring.incidents import Excerpt, IncidentTracker, LocatedAlarm
from driftline.pipeline.monitoring.timeline import Timeline

_HISTORY = 9_000  # rows before an alarm, which is more than any detector looks back
_HINDSIGHT = 128  # rows after an alarm that help to explain it


class Detection(NamedTuple):
    rows: int
    drifts: list[Drift]
    timeline: Timeline


class _Run(NamedTuple):
    """Rows that share a layout."""

    x: np.ndarray
    time: np.ndarray
    layout: Layout


def detect(
    pieces: Iterable[Any],
    detector: Detector,
    options: Options,
    *,
    column: str | None = None,
    whole_file: bool = False,
    on_rows: Callable[[int], None] = lambda rows: None,
) -> Detection:
    """`options` says what the columns are. Memory is bounded, unless `whole_file`."""
    if whole_file and not hasattr(detector, "change_points"):
        raise SettingError(f"only kcpd can segment a whole file, not {detector.name}")
    name = detector.name
    if detector.watches != "features":
        detector = EachColumn(member=detector, is_raw=column is not None)
    runs = _runs(pieces, Schema(options), column)
    timeline, explainer, rows = Timeline(), _Explainer(name, whole_file), 0
    for x, time, layout in [_joined(list(runs))] if whole_file else runs:
        if layout.names != timeline.layout.names:
            timeline.grow(layout)
            detector.grow(layout)
        timeline.add_rows(x, time, rows)
        explainer.add(x, layout, _alarms(detector, x, time, whole_file) if layout.width else [])
        rows += len(x)
        on_rows(len(x))
    return Detection(rows, explainer.finish(), timeline)


def _alarms(detector: Any, x: np.ndarray, time: np.ndarray, whole_file: bool) -> list[Alarm]:
    if whole_file:
        return detector.change_points(x)
    detector.update_many(x, time)
    return detector.alarms


def _runs(pieces: Iterable[Any], schema: Schema, column: str | None) -> Iterator[_Run]:
    """Cut where a column appears, so that results do not depend on where the pieces end."""
    for piece in pieces:
        batch = encode(schema, as_table(piece))
        if batch.rejected:
            raise batch.rejected[0]
        schema.commit()
        if column is not None and column not in (known := [*schema.names, *schema.empty]):
            raise unknown("column", column, known)
        cuts = np.flatnonzero(np.diff(batch.widths, prepend=-1, append=-1))
        for start, stop in pairwise(cuts.tolist()):
            layout = schema.layout(int(batch.widths[start]))
            places = [place for place, name in enumerate(layout.names) if column in (None, name)]
            x = batch.x[start:stop].take(places, axis=1)
            yield _Run(x, batch.time[start:stop], _chosen(layout, places))


def _chosen(layout: Layout, places: list[int]) -> Layout:
    return Layout(
        tuple(layout.names[place] for place in places),
        tuple(layout.kinds[place] for place in places),
        values=tuple(layout.values[place] for place in places),
    )


def _joined(runs: list[_Run]) -> _Run:
    layout = runs[-1].layout if runs else Layout()
    x = np.concatenate([_widened(run.x, layout.width) for run in runs] or [np.empty((0, 0))])
    return _Run(x, np.concatenate([run.time for run in runs] or [np.empty(0)]), layout)


def _widened(x: np.ndarray, width: int) -> np.ndarray:
    missing = width - x.shape[1]
    return np.pad(x, ((0, 0), (0, missing)), constant_values=np.nan) if missing else x


class _Explainer:
    """Holds each alarm back until the rows after it have been read."""

    def __init__(self, detector: str, is_exact: bool) -> None:
        self._detector, self._is_exact = detector, is_exact
        self._incidents, self._drifts = IncidentTracker(), list[Drift]()
        self._waiting: list[LocatedAlarm] = []
        self._kept = Excerpt(np.empty((0, 0)), 0, Layout())

    @property
    def _end(self) -> int:
        return self._kept.first + len(self._kept.x)

    def add(self, x: np.ndarray, layout: Layout, alarms: list[Alarm]) -> None:
        end = self._end
        for position, age, _, columns in alarms:
            row = end + position
            since, found_by = max(row - age, 0), self._detector
            self._waiting.append(
                LocatedAlarm(row, since, "features", found_by, columns, self._is_exact)
            )
        older = _widened(self._kept.x[-_HISTORY - _HINDSIGHT :], layout.width)
        self._kept = Excerpt(np.concatenate([older, x]), end - len(older), layout)
        self._explain(self._end - _HINDSIGHT)

    def finish(self) -> list[Drift]:
        self._explain(self._end)
        return self._drifts

    def _explain(self, before: int) -> None:
        waiting, (x, first, layout) = self._waiting, self._kept
        for place, alarm in enumerate(waiting):
            if alarm.row >= before:
                break
            stop = alarm.row + 1 + _HINDSIGHT
            for later in waiting[place + 1 : place + 2]:
                if later.row < stop and not later.began_by(alarm.row):
                    stop = later.since
            start = max(alarm.row + 1 - _HISTORY, first)
            excerpt = Excerpt(x[start - first : stop - first], start, layout)
            if not self._incidents.continues(alarm, excerpt):
                self._drifts.append(self._incidents.open(alarm, excerpt).drift)
        self._waiting = [alarm for alarm in waiting if alarm.row >= before]
