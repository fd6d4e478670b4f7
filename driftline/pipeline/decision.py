"""From probabilities to a class: the one with the highest probability times its preference.

For a metric other than accuracy, the preferences are those that would have scored best on the
probabilities served for the labels in the window.
"""

import copy

import numpy as np

from driftline.core.options import Options
from driftline.core.state import Stateful, require_within
from driftline.pipeline.window import Window
from driftline.state import parts, schema

# Tuned on the streams with rare classes of docs/benchmarks.md.
LOG_ODDS = np.linspace(-9, 9, 181)  # the thresholds tried between two classes
POWERS = np.array([0, 0.15, 0.3, 0.5, 0.75, 1])  # of rarity, tried among more classes
MOST_ROWS, MOST_CELLS = 12_000, 400_000  # of served probabilities, read in one tuning
LONGEST_WAIT = 512  # labels between tunings
LEAST_TRUST = 0.25  # in the labels, against the probabilities served for them
CAUTION = 0.35  # standard errors of the metric, given up to stay nearer the likeliest class


class Decision(Stateful):
    name = "decision"
    saved = ("preference", "tuned_at")

    def __init__(self, options: Options) -> None:
        self._metric, self._threshold = options.metric, options.threshold
        self._positive: int | None = None
        self.preference = np.ones(1)
        self.tuned_at = 0

    def grow(self, outputs: int, positive: int | None) -> None:
        """Called when a class appears, and before `load`."""
        self.preference, self._positive, self.tuned_at = np.ones(outputs), positive, 0
        if self._threshold is not None and positive is not None:
            # A probability equal to the threshold is not above it.
            self.preference[positive] = (1 - self._threshold) / self._threshold * (1 - 1e-12)

    def tune(self, window: Window, labels: int) -> None:
        """Called at each checkpoint, with the count of labels so far."""
        classes = len(self.preference)
        if self._metric == "accuracy" or self._threshold is not None or classes < 2:
            return
        if self.tuned_at and labels - self.tuned_at <= min(labels // 20, LONGEST_WAIT):
            return
        self.tuned_at = labels
        rows = window.last(min(window.reach(), MOST_ROWS, MOST_CELLS // classes))
        served = ~np.isnan(rows.answer[:, 0])
        if served.any():
            answers = rows.answer[served]
            truth = _softened(rows.y[served, None] == np.arange(classes), answers)
            preferences, hits, calls = (_thresholds if classes == 2 else _powers)(answers, truth)
            scores = self._scores(hits, calls, truth)
            good = preferences[scores >= scores.max() - CAUTION / np.sqrt(len(truth))]
            self.preference[:] = good[np.argmin(good.max(axis=1) / good.min(axis=1))]

    def load(self, saved: schema.Part | None, window: Window, labels: int) -> None:
        """Without a state that it can read, it tunes itself on the window."""
        if saved and parts.restore(copy.deepcopy(self), saved):
            self.restore(saved["state"])
        else:
            self.tune(window, labels)

    def check(self) -> None:
        require_within(self.preference, 0, np.inf, "a class's preference")

    def _scores(self, hits: np.ndarray, calls: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The metric of each candidate, from its right calls and all its calls of each class."""
        actual, total = truth.sum(axis=0) + 1e-9, len(truth)
        if self._metric == "mcc":
            spread = (total**2 - np.square(calls).sum(axis=1)) * (total**2 - actual @ actual)
            return (hits.sum(axis=1) * total - calls @ actual) / np.sqrt(np.abs(spread) + 1)
        if self._metric == "balanced_accuracy":
            return (hits / actual).mean(axis=1)
        f1 = 2 * hits / (calls + actual)
        return f1.mean(axis=1) if self._positive is None else f1[:, self._positive]


def _softened(truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """A rare class has few labels, so honest probabilities are the steadier guide to the truth.

    The further their squared error lies from what they promised, the more the labels count.
    """
    promised = (answers * (1 - answers)).sum() + 1e-9
    surprise = abs(np.square(truth - answers).sum() / promised - 1)
    return answers + np.clip(surprise, LEAST_TRUST, 1) * (truth - answers)


Tried = tuple[np.ndarray, np.ndarray, np.ndarray]  # per candidate: preferences, hits and calls


def _thresholds(answers: np.ndarray, truth: np.ndarray) -> Tried:
    odds = np.exp(LOG_ODDS)
    passed = np.searchsorted(odds / (1 + odds), answers[:, 1])  # thresholds that a row is above
    rows, firsts = (
        np.bincount(passed, w, len(odds) + 1).cumsum()[:-1] for w in (None, truth[:, 0])
    )
    hits = np.column_stack([firsts, truth[:, 1].sum() - (rows - firsts)])
    calls = np.column_stack([rows, len(answers) - rows])
    return np.column_stack([odds, np.ones_like(odds)]), hits, calls


def _powers(answers: np.ndarray, truth: np.ndarray) -> Tried:
    rows, classes = answers.shape
    preferences = (truth.sum(axis=0) + 1) ** -POWERS[:, None]
    hits, calls = np.zeros((2, len(POWERS), classes))
    for i, preference in enumerate(preferences):
        chosen = (answers * preference).argmax(axis=1)
        hits[i] = np.bincount(chosen, truth[np.arange(rows), chosen], classes)
        calls[i] = np.bincount(chosen, minlength=classes)
    return preferences, hits, calls
