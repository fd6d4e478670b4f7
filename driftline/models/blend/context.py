"""Takes notes on what surrounds a row when it is served: earlier labels, and earlier rows."""

import math
from typing import NamedTuple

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
    HORIZONS,
    LAST,
    MOVES,
    RATED,
    RATES,
    RUN,
    SLOW,
    STEP,
    Roles,
)
from driftline.models.blend.member import Steps
from driftline.models.blend.memory import REACH, WRAP, Memory, Recent

SEASONS = (86_400.0, 604_800.0)
BUCKETS = 1_024  # per rated column; codes beyond that share them
RATE_LIFE = 4_000.0  # labels after which a category's old labels count 1/e
RATE_PRIOR = 20.0  # labels' worth of belief that a category is like the rest
MEAN = RATES  # the place of the long mean in `Trail.history`


class Trail(NamedTuple):
    history: np.ndarray  # the notes up to STEP as they now stand, and the long mean of the labels
    means: np.ndarray  # [FOLLOWED, HORIZONS]
    rates: np.ndarray  # [RATED, BUCKETS, 3]: sum of surprises, their weight, when last changed


class Context(Stateful):
    saved = ("trail",)

    def __init__(self) -> None:
        means = np.full((FOLLOWED, len(HORIZONS)), np.nan)
        self.trail = Trail(np.full(MEAN + 1, np.nan), means, np.zeros((RATED, BUCKETS, 3)))

    def run(self, rows: Rows, steps: Steps, memory: Memory) -> None:
        _note_labels(self.trail.history, memory.recent, steps, rows.number, rows.notes)
        _note_columns(self.trail, memory.roles, steps, rows.x, rows.notes)
        if not steps.classify:
            _note_seasons(memory.recent, steps, rows.time, rows.notes)


@kernel
def _note_labels(
    history: np.ndarray, recent: Recent, steps: Steps, number: np.ndarray, notes: np.ndarray
) -> None:
    for i in range(len(steps.slots)):
        slot, label, known = steps.slots[i], steps.labels[i], steps.known[i]
        if np.isnan(label):
            for j in range(RATES):
                notes[slot, j] = history[j]
            if known:
                notes[slot, AGE] = number[slot] - recent.number[(known - 1) & WRAP]
            continue
        if not known:
            history[LAST] = history[FAST] = history[SLOW] = label
            history[RUN] = 0
        history[RUN] = history[RUN] + 1 if label == history[LAST] else 1
        if not steps.classify:
            history[STEP] = label - history[LAST]
        history[LAST] = label
        history[FAST] += (label - history[FAST]) / 5
        history[SLOW] += (label - history[SLOW]) / 50


@kernel
def _note_columns(
    trail: Trail, roles: Roles, steps: Steps, x: np.ndarray, notes: np.ndarray
) -> None:
    history, means, rates = trail
    followed, rated, _ = roles
    for i in range(len(steps.slots)):
        slot, label, known = steps.slots[i], steps.labels[i], steps.known[i]
        asked = np.isnan(label)
        if not asked:
            mean = history[MEAN] if known else label
            history[MEAN] = mean + (label - mean) / min(known + 1, 500)
        for j in range(len(rated)):
            code = x[slot, rated[j]]
            bucket = BUCKETS - 1 if np.isnan(code) else int(code) & (BUCKETS - 1)
            kept = math.exp((rates[j, bucket, 2] - known) / RATE_LIFE)
            surprise, weight = rates[j, bucket, 0] * kept, rates[j, bucket, 1] * kept
            if asked:
                notes[slot, RATES + j] = surprise / (weight + RATE_PRIOR)
            else:
                rates[j, bucket, 0] = surprise + label - history[MEAN]
                rates[j, bucket, 1], rates[j, bucket, 2] = weight + 1, known
        for j in range(len(followed) if asked else 0):
            value = x[slot, followed[j]]
            for h in range(len(HORIZONS)):
                move = value - means[j, h]
                notes[slot, MOVES + j * len(HORIZONS) + h] = move
                if steps.lasting and not np.isnan(value):
                    means[j, h] = value if np.isnan(move) else value - move * (1 - HORIZONS[h])


@kernel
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


@kernel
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
