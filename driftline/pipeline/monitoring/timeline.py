"""A bounded history of the stream, for the report and the dashboard."""

import copy

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import CATEGORICAL, Layout
from driftline.core.state import like, new_record, require, require_within
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.state import schema

BUCKETS = 128
DELAY_BINS = 40  # bin b holds delays of b binary digits

# The sums per bucket of rows. Each feature's cells follow these.
ROWS, TIMED, TIME, FIRST_FEATURE = range(4)
COUNT, SUM, SQUARES, NUMERIC_CELLS = range(4)
CATEGORY_CELLS = 16  # codes share them in turn

# The sums per bucket of labels. Each predictor has a count of answers, then their error.
LABELS, DELAY, MODEL, LAST_LABEL, USUAL_LABEL, LABEL_CELLS = 0, 1, 2, 4, 6, 8


class Buckets:
    """Sums over equal spans of row numbers. When they run out, neighbours are merged."""

    def __init__(self, cells: int) -> None:
        self.sums = np.zeros((BUCKETS, cells))
        self.span = 16

    def at_span(self, span: int) -> np.ndarray:
        """The sums over spans this long, which is `self.span` times a power of two."""
        merged = np.zeros_like(self.sums)
        np.add.at(merged, np.arange(BUCKETS) // (span // self.span), self.sums)
        return merged

    def merge(self) -> None:
        self.sums, self.span = self.at_span(2 * self.span), 2 * self.span

    def load(self, sums: np.ndarray, span: int) -> None:
        require(0 < span < 2**55 and span.bit_count() == 1, "the timeline's span is odd")
        self.sums, self.span = like(self.sums, sums, "the timeline"), span


class Timeline:
    """Rows and labels have buckets of their own, so no sum depends on how the two interleave."""

    def __init__(self) -> None:
        self.layout = Layout()
        self.rows, self.labels = Buckets(FIRST_FEATURE), Buckets(LABEL_CELLS)
        self.starts = np.array([FIRST_FEATURE], np.int64)  # of each feature's cells, then the end
        self.origins = np.zeros(0)  # each feature's first value, taken off to keep squares small
        self.delays = np.zeros(DELAY_BINS, np.int64)
        self.label_sums = np.zeros(1)  # a count per class, or the sum of the quantities
        self.usual = new_record(label=np.nan, count=0)  # the commonest class, or the mean

    def grow(self, layout: Layout) -> None:
        """Called before the first row, when columns or classes appear, and before `load`."""
        self.layout = layout
        cells = [CATEGORY_CELLS if kind == CATEGORICAL else NUMERIC_CELLS for kind in layout.kinds]
        self.starts = np.cumsum([FIRST_FEATURE, *cells], dtype=np.int64)
        if more := self.starts[-1] - self.rows.sums.shape[1]:
            self.rows.sums = np.hstack([self.rows.sums, np.zeros((BUCKETS, more))])
        self.origins = np.append(self.origins, np.full(layout.width - len(self.origins), np.nan))
        self.label_sums = np.append(
            self.label_sums, np.zeros(layout.outputs - len(self.label_sums))
        )

    def observe(self, recent: RecentRows) -> None:
        """Take in the new rows and labels."""
        if new := recent.new_rows:
            served = recent.served
            self.add_rows(served.x[-new:], served.time[-new:], int(served.number[-new]))
        if recent.new_labels:
            rows, labels = recent.labelled, self.labels
            fields = rows.number, rows.labelled_at, rows.y, rows.chosen, rows.last_label
            totals = self.delays, self.label_sums, self.usual, self.layout.classes
            done = rows.size - recent.new_labels
            while (done := _add_labels(fields, done, labels.sums, labels.span, totals)) < rows.size:
                labels.merge()

    def add_rows(self, x: np.ndarray, time: np.ndarray, first: int) -> None:
        """Take in consecutive rows under the present layout; `first` is the first one's number."""
        rows, columns = self.rows, (self.starts, self.origins)
        while (room := BUCKETS * rows.span - first) < len(x):
            if room > 0:
                _add_rows(x[:room], time[:room], first, rows.sums, rows.span, columns)
                x, time, first = x[room:], time[room:], first + room
            rows.merge()
        _add_rows(x, time, first, rows.sums, rows.span, columns)

    def recoded(self, layout: Layout) -> "Timeline":
        """The same history, in which a column that has changed its kind begins anew."""
        new = copy.copy(self)
        new.rows, new.origins = Buckets(FIRST_FEATURE), np.zeros(0)
        new.rows.load(self.rows.sums[:, :FIRST_FEATURE], self.rows.span)
        new.grow(layout)
        places = {column: at for at, column in enumerate(zip(*self.layout.shape[:2], strict=True))}
        for to, column in enumerate(zip(layout.names, layout.kinds, strict=True)):
            if (at := places.get(column)) is not None:
                cells = self.rows.sums[:, self.starts[at] : self.starts[at + 1]]
                new.rows.sums[:, new.starts[to] : new.starts[to + 1]] = cells
                new.origins[to] = self.origins[at]
        return new

    def save(self) -> schema.Timeline:
        return {
            "row_sums": self.rows.sums,
            "row_span": self.rows.span,
            "label_sums": self.labels.sums,
            "label_span": self.labels.span,
            "origins": self.origins,
            "delays": self.delays,
            "label_totals": self.label_sums,
            "usual_label": self.usual["label"].item(),
            "labels": self.usual["count"].item(),
        }

    def load(self, saved: schema.Timeline) -> None:
        self.rows.load(saved["row_sums"], saved["row_span"])
        self.labels.load(saved["label_sums"], saved["label_span"])
        self.origins = like(self.origins, saved["origins"], "the timeline")
        self.delays = like(self.delays, saved["delays"], "the timeline")
        self.label_sums = like(self.label_sums, saved["label_totals"], "the timeline")
        self.usual[0] = usual, _ = saved["usual_label"], saved["labels"]
        if self.layout.classes and not np.isnan(usual):
            require_within(usual, 0, self.layout.classes, "the commonest class")


@kernel
def _add_rows(
    x: np.ndarray,
    time: np.ndarray,
    first: int,
    buckets: np.ndarray,
    span: int,
    columns: tuple[np.ndarray, np.ndarray],
) -> None:
    starts, origins = columns
    for row in range(len(x)):
        sums = buckets[max(first + row, 0) // span]
        sums[ROWS] += 1
        if not np.isnan(time[row]):
            sums[TIMED] += 1
            sums[TIME] += time[row]
        for column in range(len(origins)):
            value, start = x[row, column], starts[column]
            if np.isnan(value):
                continue
            if starts[column + 1] - start == CATEGORY_CELLS:
                sums[start + int(value) % CATEGORY_CELLS] += 1
                continue
            if np.isnan(origins[column]):
                origins[column] = value
            value -= origins[column]
            sums[start + COUNT] += 1
            sums[start + SUM] += value
            sums[start + SQUARES] += value * value


@kernel
def _add_labels(
    fields: tuple[np.ndarray, ...],
    start: int,
    buckets: np.ndarray,
    span: int,
    totals: tuple[np.ndarray, np.ndarray, np.ndarray, int],
) -> int:
    """Returns the place of the first label whose row lies past the last bucket."""
    numbers, labelled_at, labels, chosen, last_label = fields
    delays, label_sums, usual_record, classes = totals
    usual = usual_record[0]
    for at in range(start, len(numbers)):
        if numbers[at] >= BUCKETS * span:
            return at
        sums, label = buckets[max(numbers[at], 0) // span], labels[at]
        delay, digits = labelled_at[at] - numbers[at] - 1, 0
        while delay >> digits and digits < DELAY_BINS - 1:
            digits += 1
        delays[digits] += 1
        sums[LABELS] += 1
        sums[DELAY] += delay
        for cell, answer in (
            (MODEL, chosen[at]),
            (LAST_LABEL, last_label[at]),
            (USUAL_LABEL, usual.label),
        ):
            if not np.isnan(answer):
                sums[cell] += 1
                sums[cell + 1] += min(abs(answer - label), 1.0 if classes else np.inf)
        usual.count += 1
        if not classes:
            label_sums[0] += label
            usual.label = label_sums[0] / usual.count
        else:
            label_sums[int(label)] += 1
            if np.isnan(usual.label) or label_sums[int(label)] > label_sums[int(usual.label)]:
                usual.label = label
    return len(numbers)
