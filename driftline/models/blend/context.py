"""Takes notes on what surrounds a row when it is served: earlier labels, and earlier rows."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Rows
from driftline.core.state import Stateful
from driftline.models.blend.inputs import (
    AGE,
    DAY,
    DAY_STEP,
    FAST,
    FOLLOWED,
    LAST,
    MOVES,
    PACES,
    RATES,
    RUN,
    SLOW,
    STEP,
)
from driftline.models.blend.member import Steps, widened
from driftline.models.blend.memory import REACH, WRAP, Memory, Recent

SEASONS = (86_400.0, 604_800.0)
BUCKETS = 2_048  # per rated column; codes beyond that share them
RATE_LIFE = 4_000.0  # labels after which a category's old labels count 1/e
RATE_PRIOR = 20.0  # labels' worth of belief that a category is like the rest


class Trail(NamedTuple):
    history: np.ndarray  # the notes before AGE as they now stand, then a long mean of the labels
    means: np.ndarray  # [FOLLOWED, PACES]
    rates: np.ndarray  # [columns, BUCKETS, 3]: sum of surprises, their weight, when last changed


class Context(Stateful):
    saved = ("trail",)

    def __init__(self) -> None:
        means = np.full((FOLLOWED, len(PACES)), np.nan)
        self.trail = Trail(np.full(AGE + 1, np.nan), means, np.zeros((0, BUCKETS, 3)))

    def grow(self, memory: Memory) -> None:
        rates = widened(self.trail.rates, (len(memory.roles.rated), BUCKETS, 3))
        self.trail = self.trail._replace(rates=rates)

    def shift(self, amount: float) -> None:
        """Follow the labels to a new origin."""
        self.trail.history[[LAST, FAST, SLOW, -1]] += amount

    def for_peek(self) -> Self:
        """A copy with its own running means of the columns, which predicting changes."""
        twin = copy.copy(self)
        twin.trail = self.trail._replace(means=self.trail.means.copy())
        return twin

    def run(self, rows: Rows, steps: Steps, memory: Memory) -> None:
        (history, means, rates), (followed, rated, _) = self.trail, memory.roles
        _note_labels(history, rates, rated, steps, rows.x, rows.history_features)
        _note_rows(
            means, followed, memory.recent.number, steps, rows.number, rows.x, rows.history_features
        )
        if not steps.classify:
            _note_seasons(memory.recent, steps, rows.time, rows.history_features)


@kernel(lean=True)
def _note_labels(
    history: np.ndarray,
    rates: np.ndarray,
    rated: np.ndarray,
    steps: Steps,
    x: np.ndarray,
    notes: np.ndarray,
) -> None:
    for i in range(len(steps.slots)):
        slot, label, known = steps.slots[i], steps.labels[i], steps.known[i]
        if np.isnan(label):
            for j in range(AGE):
                notes[slot, j] = history[j]
        else:
            if not known:
                history[LAST] = history[FAST] = history[SLOW] = history[-1] = label
                history[RUN] = 0
            history[RUN] = history[RUN] + 1 if label == history[LAST] else 1
            history[STEP] = np.nan if steps.classify else label - history[LAST]
            history[LAST] = label
            history[FAST] += (label - history[FAST]) / 5
            history[SLOW] += (label - history[SLOW]) / 50
            history[-1] += (label - history[-1]) / min(known + 1, 500)
        for j in range(len(rated)):
            code = x[slot, rated[j]]
            bucket = BUCKETS - 1 if np.isnan(code) else int(code) & (BUCKETS - 1)
            kept = math.exp((rates[j, bucket, 2] - known) / RATE_LIFE)
            surprise, weight = rates[j, bucket, 0] * kept, rates[j, bucket, 1] * kept
            if np.isnan(label):
                notes[slot, RATES + j] = surprise / (weight + RATE_PRIOR)
            else:
                rates[j, bucket, 0] = surprise + label - history[-1]
                rates[j, bucket, 1], rates[j, bucket, 2] = weight + 1, known


@kernel(lean=True)
def _note_rows(
    means: np.ndarray,
    followed: np.ndarray,
    labelled: np.ndarray,
    steps: Steps,
    number: np.ndarray,
    x: np.ndarray,
    notes: np.ndarray,
) -> None:
    for i in range(len(steps.slots)):
        if not np.isnan(steps.labels[i]):
            continue
        slot = steps.slots[i]
        notes[slot, AGE] = number[slot] - labelled[(steps.known[i] - 1) & WRAP]
        for j in range(len(followed)):
            value = x[slot, followed[j]]
            for p in range(len(PACES)):
                move = value - means[j, p]
                notes[slot, MOVES + j * len(PACES) + p] = move
                if steps.in_sequence and not np.isnan(value):
                    means[j, p] = value - move * (1 - PACES[p]) if abs(move) > 1e-30 else value


@kernel(lean=True)
def _note_seasons(recent: Recent, steps: Steps, time: np.ndarray, notes: np.ndarray) -> None:
    """The newest label from this time of day or week, and how far labels moved up to it then."""
    for i in range(len(steps.slots)):
        slot, known = steps.slots[i], steps.known[i]
        if not np.isnan(steps.labels[i]) or not known:
            continue
        now, newest = time[slot], recent.time[(known - 1) & WRAP]
        for s in range(len(SEASONS)):
            back = max(np.ceil((now - newest) / SEASONS[s]), 1.0) * SEASONS[s]
            then = _label_at(recent, known, now - back)
            notes[slot, DAY + s] = then
            notes[slot, DAY_STEP + s] = then - _label_at(recent, known, newest - back)


@kernel(inner=True)
def _label_at(recent: Recent, known: int, moment: float) -> float:
    """The first label from `moment` on, if there is one within the hour."""
    low, high = max(known - REACH, 0), known - 1
    while low < high:
        middle = (low + high) // 2
        if recent.time[middle & WRAP] < moment:
            low = middle + 1
        else:
            high = middle
    return recent.y[low & WRAP] if abs(recent.time[low & WRAP] - moment) < 3_600 else np.nan
