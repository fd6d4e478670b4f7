"""Turns a timeline's sums into curves and a drift map."""

from collections.abc import Collection

import numpy as np

from driftline.adapters.report.page import Axis, FeatureStrip, Labels, Values
from driftline.core.rows import CATEGORICAL, CLOCK
from driftline.pipeline.monitoring import timeline as cell
from driftline.pipeline.monitoring.timeline import Timeline

MAX_STRIPS = 24
_MIN_LABELS = 8  # in a bucket, for it to be drawn
_SMOOTH_SPAN, _MIN_BUCKETS = 128, 15
_NOISE_SIGMAS = 2.5  # standard errors that do not count as a change


class TimelineView:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._span = timeline, timeline.rows.span
        self.rows = int(timeline.rows.sums[:, cell.ROWS].sum())
        # Wider buckets smooth a short stream's curves, as long as enough of them are left.
        while self._span < _SMOOTH_SPAN and self.rows > 2 * _MIN_BUCKETS * self._span:
            self._span *= 2
        used = -(-self.rows // self._span)
        self._sums = timeline.rows.at_span(self._span)[:used]
        self._labels = timeline.labels.at_span(self._span)[:used]
        self._counts = self._sums[:, cell.ROWS]
        self.columns = [at for at, kind in enumerate(timeline.layout.kinds) if kind != CLOCK]

    def axis(self) -> Axis:
        times = _ratio(self._sums[:, cell.TIME], self._sums[:, cell.TIMED])
        return Axis(self.rows, self._span, _values(times))

    def errors(self, predictor: int) -> Values:
        """`predictor` is one of the timeline's MODEL, LAST_LABEL and USUAL_LABEL."""
        answers, errors = self._labels[:, predictor], self._labels[:, predictor + 1]
        return _values(_ratio(errors, np.where(answers < _MIN_LABELS, 0, answers)))

    def mean_error(self, predictor: int) -> float | None:
        answers, errors = self._labels[:, predictor : predictor + 2].sum(axis=0)
        return float(errors / answers) if answers else None

    def labels(self) -> Labels | None:
        counts = self._timeline.delays
        if not counts.any():
            return None
        seen = np.flatnonzero(counts)
        shares = counts / counts.sum()
        delays = {_delay_name(b): float(shares[b]) for b in range(seen[0], seen[-1] + 1)}
        return Labels(_values(_ratio(self._labels[:, cell.LABELS], self._counts)), delays)

    def strips(self, drifted: Collection[str]) -> list[FeatureStrip]:
        """The features that drifts name, then those that moved furthest from how they began."""
        if not self.rows:
            return []
        names = self._timeline.layout.names
        changes = {column: self._changes(column) for column in self.columns}
        ranked = sorted(changes, key=lambda c: (names[c] not in drifted, -changes[c].mean()))
        return [
            FeatureStrip(names[column], changes[column].round(2).tolist(), self._summaries(column))
            for column in ranked[:MAX_STRIPS]
        ]

    def _cells(self, column: int) -> np.ndarray:
        starts = self._timeline.starts
        return self._sums[:, starts[column] : starts[column + 1]]

    def _is_categorical(self, column: int) -> bool:
        return self._timeline.layout.kinds[column] == CATEGORICAL

    def _changes(self, column: int) -> np.ndarray:
        cells, start = self._cells(column), slice(max(len(self._sums) // 10, 1))
        counts = cells if self._is_categorical(column) else cells[:, [cell.COUNT]]
        counts = np.column_stack([counts, self._counts - counts.sum(axis=1)])  # and the missing
        changes = _share_change(counts, start)
        if not self._is_categorical(column):
            changes = np.fmax(changes, _moment_change(cells, start))
        return np.nan_to_num(changes).clip(0, 1)

    def _summaries(self, column: int) -> list[str]:
        cells = self._cells(column)
        if self._is_categorical(column):
            present, texts = cells.sum(axis=1), self._commonest(column)
        else:
            present = cells[:, cell.COUNT]
            means, spreads = _moments(cells)
            pairs = zip(means + self._timeline.origins[column], spreads, strict=True)
            texts = [f"mean {mean:.4g}, spread {spread:.3g}" for mean, spread in pairs]
        return [
            "no values" if gap == 1 else f"{text}, {gap:.0%} missing" if gap >= 0.005 else text
            for text, gap in zip(texts, 1 - present / self._counts, strict=True)
        ]

    def _commonest(self, column: int) -> list[str]:
        values = self._timeline.layout.values
        if not values or len(values[column]) > cell.CATEGORY_CELLS:  # cells are shared
            return ["many categories"] * len(self._sums)
        return [
            f"{values[column][counts.argmax()][:40]} in {counts.max() / rows:.0%}"
            for counts, rows in zip(self._cells(column), self._counts, strict=True)
        ]


def _share_change(counts: np.ndarray, start: slice) -> np.ndarray:
    """Twice the share of rows that changed category, beyond chance."""
    rows, before = counts.sum(axis=1, keepdims=True), counts[start].sum(axis=0)
    usual, shares = before / before.sum(), counts / rows
    noise = np.sqrt(usual * (1 - usual) * (1 / rows + 1 / before.sum()))
    return 2 * np.maximum(np.abs(shares - usual) - _NOISE_SIGMAS * noise, 0).sum(axis=1)


def _moment_change(cells: np.ndarray, start: slice) -> np.ndarray:
    """The shift of the mean in standard deviations, or that of the spread, beyond chance."""
    means, spreads = _moments(cells)
    usual_mean, usual_spread = _moments(cells[start].sum(axis=0, keepdims=True))
    wider = np.fmax(spreads, usual_spread)
    # A rare flag has no spread in most buckets, so only a spread outside the first ones' counts.
    least, most = np.fmin.reduce(spreads[start]), np.fmax.reduce(spreads[start])
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = np.abs(means - usual_mean) / wider
        stretch = np.maximum(least - spreads, spreads - most) / wider
        return np.fmax(shift, stretch) - _NOISE_SIGMAS / np.sqrt(cells[:, cell.COUNT])


def _moments(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = _ratio(cells[:, cell.SUM], cells[:, cell.COUNT])
    squares = _ratio(cells[:, cell.SQUARES], cells[:, cell.COUNT])
    return means, np.sqrt(np.maximum(squares - means**2, 0))


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.nan)


def _values(array: np.ndarray) -> Values:
    return [None if value != value else value for value in array.tolist()]


def _delay_name(digits: int) -> str:
    return str(digits) if digits < 2 else f"{1 << digits - 1:,}\N{EN DASH}{(1 << digits) - 1:,}"
