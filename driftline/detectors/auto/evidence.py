"""Compares each channel's newest blocks with all its earlier ones, at many window lengths.

The test is the likelihood ratio of two coins against one, divided by the channel's dispersion.
Running totals are marked at every 1st, 2nd, 4th, ... block, so a window's sum is one subtraction.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.detectors.auto.channels import BLOCK
from driftline.detectors.auto.dependence import MEMORY, SCALES, long_memory

_LEVELS = 8
_MARKS = 4  # per level
_TRUSTED = 1_024  # rows; until then a long memory could not be seen, so some is assumed
_SCALE_LEVELS = tuple((scale // BLOCK).bit_length() - 1 for scale in SCALES)


class Windows(NamedTuple):
    totals: np.ndarray  # [channels] since the last restart
    marks: np.ndarray  # [_LEVELS, _MARKS, channels] of earlier totals
    thresholds: np.ndarray  # [channels]; infinite for one that is not watched
    shape: np.ndarray  # [channels] variance over that of a coin, were rows independent
    memory: np.ndarray  # [2, channels] inflation by short and by long memory
    swings: np.ndarray  # [scales, 2, channels] observed and expected; outlives restarts
    terms: np.ndarray  # [scales] averaged in `swings`

    @classmethod
    def blank(cls, channels: int) -> "Windows":
        return cls(
            totals=np.zeros(channels),
            marks=np.zeros((_LEVELS, _MARKS, channels)),
            thresholds=np.full(channels, np.inf),
            shape=np.ones(channels),
            memory=np.full((2, channels), math.sqrt(_TRUSTED / (2 * BLOCK))),
            swings=np.zeros((len(SCALES), 2, channels)),
            terms=np.zeros(len(SCALES)),
        )


class Finding(NamedTuple):
    strength: float  # the evidence over its threshold
    level: int
    start: int  # blocks before the window


@kernel(inner=True)
def mark(windows: Windows, blocks: int) -> None:
    totals, marks = windows.totals, windows.marks
    for level in range(_LEVELS):
        if blocks & (1 << level) - 1:
            break
        target = marks[level, blocks >> level & _MARKS - 1]
        for channel in range(len(totals)):
            target[channel] = totals[channel]


@kernel(inner=True)
def strongest(windows: Windows, blocks: int, bars: np.ndarray) -> Finding:
    """The window with the most evidence of a change. `bars` is scratch space."""
    totals, marks, thresholds, shape, memory, _, _ = windows
    rows = blocks * BLOCK
    for channel in range(len(totals)):
        rate = totals[channel] * (1 / rows)
        dispersion = shape[channel] * max(memory[0, channel], memory[1, channel])
        bars[channel] = 0.55 * thresholds[channel] * dispersion * (rate * (1 - rate) + 1e-12)
    best = Finding(0.0, 0, 0)
    for level in range(_LEVELS):
        if level > 2 and blocks & (1 << level - 2) - 1:
            break
        for back in range(0 if level == 0 else _MARKS // 2, _MARKS):
            start = (blocks - 1 >> level) - back << level
            if start <= 0:
                break
            earlier = marks[level, start >> level & _MARKS - 1]
            share = start / blocks
            weight = rows * share * (1 - share)
            # A normal approximation, free of logarithms and branches, clears nearly every window.
            suspects = 0
            for channel in range(len(totals)):
                gap = earlier[channel] - share * totals[channel]
                suspects += gap * gap > bars[channel] * weight + 3
            for channel in range(len(totals) if suspects else 0):
                gap = earlier[channel] - share * totals[channel]
                if gap * gap > bars[channel] * weight + 3:
                    ratio = coin_evidence(earlier[channel], start * BLOCK, totals[channel], rows)
                    dispersion = shape[channel] * max(memory[0, channel], memory[1, channel])
                    strength = ratio / (dispersion * thresholds[channel])
                    if strength > best.strength:
                        best = Finding(strength, level, start)
    return best


def signed_evidence(windows: Windows, blocks: int, finding: Finding) -> np.ndarray:
    """Each channel's evidence for the change found; negative where it fell."""
    _, level, start = finding
    earlier, totals = windows.marks[level, start >> level & _MARKS - 1], windows.totals
    evidence = coin_evidences(earlier, start * BLOCK, totals, blocks * BLOCK)
    evidence /= windows.shape * windows.memory.max(axis=0)
    return np.copysign(evidence, totals * start - earlier * blocks)


@kernel
def coin_evidences(
    early_heads: np.ndarray, early: int, heads: np.ndarray, flips: int
) -> np.ndarray:
    evidence = np.empty(len(heads))
    for coin in range(len(heads)):
        evidence[coin] = coin_evidence(early_heads[coin], early, heads[coin], flips)
    return evidence


@kernel(lean=True)
def coin_evidence(early_heads: float, early: float, heads: float, flips: float) -> float:
    """Twice the log likelihood ratio of a coin that changes after `early` flips."""
    split = _fit(early_heads, early) + _fit(heads - early_heads, flips - early)
    return max(2 * (split - _fit(heads, flips)), 0.0)


@kernel(inner=True)
def _fit(heads: float, flips: float) -> float:
    rate = heads / flips
    if not 1e-12 < rate < 1 - 1e-12:
        return 0.0
    return flips * (rate * math.log(rate) + (1 - rate) * math.log(1 - rate))


@kernel(inner=True)
def track_swings(windows: Windows, blocks: int) -> None:
    """Learn each channel's long memory from how its sums differ between neighbouring stretches."""
    totals, marks, _, shape, memory, swings, terms = windows
    for i in range(len(SCALES)):
        level = _SCALE_LEVELS[i]
        step = blocks >> level
        if blocks & (1 << level) - 1 or step < 3:
            break
        terms[i] = min(terms[i] + 1, MEMORY / SCALES[i])
        # The newest stretch is left out: a change in it would pass for dependence and hide.
        last, middle = marks[level, step - 1 & _MARKS - 1], marks[level, step - 2 & _MARKS - 1]
        first = marks[level, step - 3 & _MARKS - 1]
        observed, expected = swings[i, 0], swings[i, 1]
        weight, per_row = 1 / terms[i], 0.5 / SCALES[i]
        for channel in range(len(totals)):
            swing = (last[channel] - 2 * middle[channel] + first[channel]) ** 2 * per_row
            rate = (last[channel] - first[channel]) * per_row
            observed[channel] += (swing - observed[channel]) * weight
            expected[channel] += (shape[channel] * rate * (1 - rate) - expected[channel]) * weight
    seen_rows = (terms[0] + 2) * BLOCK
    if blocks % (4 if seen_rows < 2 * _TRUSTED else 16):
        return
    for channel in range(len(totals)):
        most = max(math.sqrt(_TRUSTED / seen_rows), 1.0)
        for i in range(len(SCALES)):
            seen, due = swings[i, 0, channel], swings[i, 1, channel]
            most = max(most, long_memory(seen, due, terms[i], SCALES[i], 3.0))
        memory[1, channel] = most
