"""A rule on one column, for labels that come in runs and that this column almost decides.

A few long runs are little evidence, however many rows they have: every memory of the last labels
looks right until the run ends. So the rule overrules the members until they have beaten it.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Rows
from driftline.core.state import State, like, require, require_within

# Tuned on generated streams of docs/production.md.
MAX_CHANGES = 0.05  # the share of labels that differ from the one before
MAX_ERROR = 0.25  # over that of always answering the commonest class
CANDIDATES, CLEARLY_BETTER = 3, 0.01  # columns tried; fewer errors, to outrank a wider gap
LEAST_LEAD, ENOUGH_LEAD, MAX_LEAD = -50, 20, 200  # disagreements that the members won, less lost
RULE_SHARE = 0.7  # of an answer in which it overrules them
MEMBERS_CHOICE = 0  # its place in `Rows.model_scores`


class Rule(NamedTuple):
    column: int
    thresholds: np.ndarray  # rising
    classes: np.ndarray  # below, between and above them


class RuleGuard:
    """The rule belongs to a version, and the lead passes from each to the next."""

    def __init__(self) -> None:
        self.rule: Rule | None = None
        self.lead = np.zeros(1)

    def fit(self, rows: Rows) -> None:
        y = rows.y[np.argsort(rows.number)]
        self.rule = (
            _best_rule(rows.x, rows.y.astype(np.int64))
            if np.mean(y[1:] != y[:-1]) < MAX_CHANGES
            else None
        )

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        if self.rule:
            _run(self.rule, self.lead, (rows.x, rows.answer, rows.model_scores), slots, labels)

    def state(self) -> State:
        return {"lead": self.lead, "rule": self.rule and self.rule._asdict()}

    def load(self, state: State | None, width: int, classes: int) -> None:
        if state:
            self.lead = like(self.lead, state["lead"], "the members' lead")
        if state and (rule := state["rule"]):
            thresholds = like(np.zeros(0), rule["thresholds"], "a rule", resizable=True)
            chosen = like(np.zeros(len(thresholds) + 1, np.int64), rule["classes"], "a rule")
            require(0 <= rule["column"] < width, "a rule's column is out of range")
            require_within(chosen, 0, classes, "a rule's class")
            self.rule = Rule(int(rule["column"]), thresholds, chosen)


def _best_rule(x: np.ndarray, y: np.ndarray) -> Rule | None:
    present, y = np.unique(y, return_inverse=True)
    is_known = ~np.isnan(x)
    is_class = (y == np.arange(len(present))[:, None]).astype(np.float32)
    centred = np.where(is_known, x - np.nan_to_num(np.fmin.reduce(x)), 0)
    centred = np.where(is_known, centred - centred.sum(axis=0) / is_known.sum(axis=0).clip(1), 0)
    counts = is_class.sum(axis=1, keepdims=True)
    means = is_class @ centred / counts
    between = (counts * means**2).sum(axis=0) / (np.square(centred).sum(axis=0) + 1e-300)
    best, least = None, MAX_ERROR * (1 - counts.max() / len(y))
    for column in np.argsort(-between, kind="stable")[:CANDIDATES].tolist():
        cells, order = x[:, column], np.argsort(means[:, column])
        pairs = zip(order, order[1:], strict=False)
        thresholds = np.sort([_threshold(cells[y == low], cells[y == high]) for low, high in pairs])
        error = np.mean((order[np.searchsorted(thresholds, cells)] != y) | ~is_known[:, column])
        if error < least:
            best, least = Rule(column, thresholds, present[order]), error - CLEARLY_BETTER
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


@kernel(lean=True)
def _run(
    rule: Rule,
    lead: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    labels: np.ndarray,
) -> None:
    x, answers, scores = rows
    for i in range(len(slots)):
        slot, label, below = slots[i], labels[i], 0
        value, answer = x[slot, rule.column], answers[slot]
        for threshold in rule.thresholds:
            below += threshold < value
        chosen = rule.classes[below]
        if np.isnan(value):
            continue
        if not np.isnan(label):
            theirs = scores[slot, MEMBERS_CHOICE]
            won = 0 if np.isnan(theirs) else int(theirs == label) - int(chosen == label)
            lead[0] = min(max(lead[0] + won, LEAST_LEAD), MAX_LEAD)
            continue
        theirs = 0
        for k in range(len(answer)):
            theirs = k if answer[k] > answer[theirs] else theirs
        scores[slot, MEMBERS_CHOICE] = theirs
        for k in range(len(answer) if theirs != chosen and lead[0] < ENOUGH_LEAD else 0):
            answer[k] += RULE_SHARE * ((k == chosen) - answer[k])
