"""A rule on one column, for labels that come in runs and that this column almost decides.

A few long runs are little evidence, however many rows they have: every memory of the last labels
looks right until the run ends. So the rule overrules the members until they have beaten it.
"""

from itertools import pairwise

import numpy as np

from driftline.core.jit import kernel, monomorphic
from driftline.core.rows import Layout, Rows
from driftline.core.state import Stateful, new_record, require, require_within
from driftline.features.history import HISTORY_WIDTH, LOOKBACK, WRAP
from driftline.models.blend.buffer import MISSING, ReplayBuffer
from driftline.models.blend.member import MemberSteps

# Tuned on the generated streams of docs/production.md.
MAX_CHANGES = 0.05  # the share of labels that differ from the one before
FIRST_LOOK, LAST_LOOK = 8, 64  # the rule is chosen again as a run's length doubles between them
FIRST_RUNS, GROWTH, LONGEST_WAIT = 6, 0.25, 8_000  # in so many runs; later, as the labels grow
SAMPLE = 2_048  # rows on which it is chosen
MAX_ERROR = 0.35  # over that of always answering the commonest class
CANDIDATES, CLEARLY_BETTER = 4, 0.01  # columns tried; fewer errors, to outrank an earlier one
LEAST_LEAD, ENOUGH_LEAD, MAX_LEAD = -30, 10, 200  # disagreements that the members won, less lost
RULE_SHARE = 0.7  # of an answer in which it overrules them

MEMBERS_CHOICE = 0  # its place in `Rows.model_scores`
NO_COLUMN = -1


class Rule(Stateful):
    """`classes` are those below, between and above the rising `thresholds`."""

    saved = ("counters", "thresholds", "classes")
    resizable = ("thresholds", "classes")

    def __init__(self) -> None:
        self.thresholds, self.classes = np.zeros(0), np.zeros(1, np.int64)
        self.counters = new_record(
            column=NO_COLUMN, lead=0, last=-1.0, run=0, changes=0, runs=0, due=0, labels=0
        )

    def grow(self, layout: Layout) -> None:
        self._layout = layout

    def run(self, steps: MemberSteps, buffer: ReplayBuffer, rows: Rows) -> None:
        """Follows the mixer, whose answers it may change."""
        start, fields = 0, (steps.x, steps.labels, steps.slots, rows.answer, rows.model_scores)
        while start := _run(self.counters, self.thresholds, self.classes, fields, start):
            self._choose(buffer, int(steps.known[start - 1]) + 1)

    def check(self) -> None:
        require_within(self.counters["column"], NO_COLUMN, self._layout.width, "the rule's column")
        require_within(self.classes, 0, max(self._layout.classes, 1), "a class of the rule")
        require(len(self.classes) == len(self.thresholds) + 1, "the rule is uneven")

    def _choose(self, buffer: ReplayBuffer, known: int) -> None:
        held = min(known, LOOKBACK)
        places = np.arange(known - 1, known - 1 - held, -(held // SAMPLE + 1)) & WRAP
        x, y = buffer.x[places, HISTORY_WIDTH:], buffer.history.arrays.labels[places]
        best = _best_rule(np.where(x == MISSING, np.nan, x.astype(np.float64)), y.astype(np.int64))
        self.counters["column"] = NO_COLUMN
        if best:
            self.counters["column"], self.thresholds, self.classes = best


def _best_rule(x: np.ndarray, y: np.ndarray) -> tuple[int, np.ndarray, np.ndarray] | None:
    present, y = np.unique(y, return_inverse=True)
    if len(present) < 2:
        return None
    is_known = ~np.isnan(x)
    is_class = (y == np.arange(len(present))[:, None]).astype(np.float32)
    centred = np.where(is_known, x - np.nan_to_num(np.fmin.reduce(x)), 0)
    centred = np.where(is_known, centred - centred.sum(axis=0) / is_known.sum(axis=0).clip(1), 0)
    counts = is_class.sum(axis=1, keepdims=True)
    means = is_class @ centred / counts
    between = (counts * means**2).sum(axis=0) / (np.square(centred).sum(axis=0) + 1e-300)
    best, least = None, MAX_ERROR * (1 - counts.max() / len(y))
    # A slow column parts a few runs by chance, so one that jumps with the label goes first.
    tried = np.argsort(-between, kind="stable")[:CANDIDATES]
    steps = np.abs(np.diff(centred[:, tried], axis=0))[y[1:] != y[:-1]].mean(axis=0)
    jumps = steps / (centred[:, tried].std(axis=0) + 1e-300)
    for column in tried[np.argsort(-jumps, kind="stable")].tolist():
        cells, order = x[:, column], np.argsort(means[:, column])
        pairs = pairwise(order)
        thresholds = np.sort([_threshold(cells[y == low], cells[y == high]) for low, high in pairs])
        error = np.mean((order[np.searchsorted(thresholds, cells)] != y) | ~is_known[:, column])
        if error < least:
            best, least = (column, thresholds, present[order]), error - CLEARLY_BETTER
    return best


def _threshold(low: np.ndarray, high: np.ndarray) -> float:
    """Of those that part the two best, the middle one."""
    low, high = np.sort(low[~np.isnan(low)]), np.sort(high[~np.isnan(high)])
    values = np.union1d(low, high)
    if len(values) < 2:
        return np.inf
    errors = np.searchsorted(high, values[:-1], "right") - np.searchsorted(
        low, values[:-1], "right"
    )
    best = np.flatnonzero(errors == errors.min())
    at = best[len(best) // 2]
    return float(values[at] + values[at + 1]) / 2


@monomorphic
@kernel(lean=True)
def _run(
    counters: np.ndarray,
    thresholds: np.ndarray,
    classes: np.ndarray,
    fields: tuple[np.ndarray, ...],
    start: int,
) -> int:
    """Returns 0, or the next step if the rule is to be chosen again before it."""
    (x, labels, slots, answers, scores), own = fields, counters[0]
    for i in range(start, len(slots)):
        label, answer, chosen = labels[i], answers[slots[i]], -1
        value = x[i, HISTORY_WIDTH + own.column]
        if own.column != NO_COLUMN and value != MISSING:
            below = 0
            for threshold in thresholds:
                below += threshold < value
            chosen = classes[below]
        if not np.isnan(label):
            theirs = scores[slots[i], MEMBERS_CHOICE]
            if chosen >= 0 and not np.isnan(theirs):
                won = int(theirs == label) - int(chosen == label)
                own.lead = min(max(own.lead + won, LEAST_LEAD), MAX_LEAD)
            if _is_due(counters, label):
                return i + 1
        elif chosen >= 0:
            theirs = 0
            for k in range(len(answer)):
                theirs = k if answer[k] > answer[int(theirs)] else theirs
            scores[slots[i], MEMBERS_CHOICE] = theirs
            for k in range(len(answer) if theirs != chosen and own.lead < ENOUGH_LEAD else 0):
                answer[k] += RULE_SHARE * ((k == chosen) - answer[k])
    return 0


@kernel(inner=True)
def _is_due(counters: np.ndarray, label: float) -> bool:
    own = counters[0]
    own.labels += 1
    own.changes += label != own.last
    own.run, own.last = own.run + 1 if label == own.last else 1, label
    own.runs += own.run == LAST_LOOK
    if own.changes > MAX_CHANGES * own.labels:
        own.column = NO_COLUMN
        return False
    is_look = FIRST_LOOK <= own.run <= LAST_LOOK and own.run & (own.run - 1) == 0
    is_early = own.runs < FIRST_RUNS and own.labels < LONGEST_WAIT
    if own.labels < own.due and not (is_look and is_early):
        return False
    own.due = own.labels + min(int(GROWTH * own.labels) + LAST_LOOK, LONGEST_WAIT)
    return True
