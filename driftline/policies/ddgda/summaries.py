"""A summary of each past period, which outlives its rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.rows import Layout, Rows
from driftline.core.state import Stateful, require
from driftline.policies.ddgda.proxy import Moments
from driftline.policies.ddgda.terms import Terms, choose_terms
from driftline.policies.periods import Periods

# Chosen by hand.
PANEL_ROWS = 20  # per timestamp
CHUNK = 20_000


class TermsOrigin(NamedTuple):
    """How things stood when the terms were chosen."""

    width: int = 0
    classes: int = 0
    rows: int = 0
    period: int = 0


class PeriodSummaries(Stateful):
    """The Gram matrix of each period's terms and targets, oldest first."""

    saved = ("terms", "grams", "count", "first", "chosen_for", "is_panel")
    resizable = ("terms", "grams", "count")

    def __init__(self, length: int) -> None:
        self.length = length
        self.terms = Terms.none()
        self.grams, self.count = np.zeros((0, 2, 2)), np.zeros(0)
        self.first = 0
        self.chosen_for = TermsOrigin()
        self.is_panel = False

    def update(self, rows: Rows, periods: Periods, layout: Layout, nonlinear: bool) -> None:
        """Summarise the finished periods that are new, or have gained labels."""
        width, classes, size, period = self.chosen_for
        is_stale = rows.size >= 2 * size or not 0 <= periods.last - period < self.length
        if is_stale or (width, classes) != (layout.width, layout.classes):
            self._restart(rows, periods, layout, nonlinear)
        self._slide(periods.last)
        for place, members in self.members(periods):
            if len(members) > self.count[place]:
                self.grams[place] = sum(table.T @ table for table, _ in self.tables(rows, members))
                self.count[place] = len(members)

    def moments(self, last: int) -> Moments:
        """Of the periods up to `last`."""
        end = max(last - self.first + 1, 0)
        return Moments.of(self.grams[:end], self.count[:end], self.terms.inputs)

    def by_period(self, periods: Periods, weights: np.ndarray) -> np.ndarray:
        """From [weightings, rows] to [weightings, periods here]: the mean of each period's rows."""
        means = np.zeros((len(weights), len(self.count)))
        for place, members in self.members(periods):
            means[:, place] = weights[:, members].mean(axis=1)
        return means

    def members(self, periods: Periods) -> Iterator[tuple[int, np.ndarray]]:
        """Each finished period that has rows: its place here, and the rows."""
        order = np.argsort(periods.places, kind="stable")
        bounds = np.searchsorted(periods.places[order], np.arange(self.first, periods.last + 2))
        for place in np.flatnonzero(np.diff(bounds)).tolist():
            yield place, order[bounds[place] : bounds[place + 1]]

    def tables(self, rows: Rows, members: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows as tables of terms and targets, each with the places where its timestamps start.

        A panel is centred per timestamp: what moves all of its rows alike cannot rank them.
        """
        members = members[np.argsort(rows.time[members], kind="stable")]
        cuts = np.arange(CHUNK, len(members), CHUNK)
        if self.is_panel:
            cuts = np.unique(np.searchsorted(rows.time[members], rows.time[members[cuts]]))
        for chunk in np.split(members, cuts[cuts > 0]):
            table = self.terms.table(rows.x[chunk], rows.y[chunk])
            starts, sizes = np.unique(rows.time[chunk], return_index=True, return_counts=True)[1:]
            if self.is_panel:
                table -= np.repeat(np.add.reduceat(table, starts) / sizes[:, None], sizes, axis=0)
            yield table, starts

    def check(self) -> None:
        self.terms.check(self.chosen_for.width)
        shape = len(self.count), self.terms.width, self.terms.width
        require(self.grams.shape == shape, "the summaries of periods have the wrong shape")
        require(np.isfinite(self.grams).all(), "the summaries of periods are not finite")

    def _restart(self, rows: Rows, periods: Periods, layout: Layout, nonlinear: bool) -> None:
        self.terms = choose_terms(rows, periods.of_row, layout, nonlinear)
        self.grams, self.count = np.zeros((0, self.terms.width, self.terms.width)), np.zeros(0)
        self.first = periods.last + 1 - periods.span
        self.chosen_for = TermsOrigin(layout.width, layout.classes, rows.size, periods.last)
        stamps = np.unique(rows.time, return_counts=True)[1]
        is_timed = not np.isnan(rows.time).any()
        self.is_panel = bool(is_timed and not layout.classes and np.median(stamps) >= PANEL_ROWS)

    def _slide(self, last: int) -> None:
        first = max(self.first, last + 1 - self.length)
        kept = slice(first - self.first, last + 1 - self.first)  # a wrong time may have run ahead
        self.first, size = first, max(last + 1 - first, len(self.count[kept]))
        self.grams = enlarged(self.grams[kept], (size, *self.grams.shape[1:]))
        self.count = enlarged(self.count[kept], (size,))
