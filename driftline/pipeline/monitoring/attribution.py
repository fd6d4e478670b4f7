"""Which features moved at an alarm, from which row on, and which rows show it best."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.rows import CLOCK, Layout
from driftline.detectors.auto.channels import (
    LEVEL,
    MISSING,
    SPREAD,
    TOP,
    UNSEEN,
    cell_scores,
)
from driftline.detectors.auto.g_test import g_statistics
from driftline.pipeline.events import Shift, ShiftKind
from driftline.pipeline.monitoring import shifts
from driftline.pipeline.monitoring.shifts import Binned

# Chosen by hand.
_MOST_ROWS = 1_024  # from which every column's evidence is taken
_MOST_SHIFTS = 3
_EXAMPLES = 5
_STEP_CHI_SQUARE = 18.0  # the chi-square of a step away from a line
# Chi-squares too. The commonest kind of change, that of the level, needs the least proof.
_LEVEL_BONUS, _CERTAIN, _MOVED_ALONE, _LEAST_PAIR = 4, 12, 25, 16
_KINDS: dict[int, ShiftKind] = {LEVEL: "level", SPREAD: "spread", MISSING: "missing"}


class Moved(NamedTuple):
    columns: list[int]  # the most changed first
    certain: list[int]  # those of them that leave no doubt
    shifts: list[Shift]
    split: int  # the first row after the change
    log_ratios: np.ndarray  # per row, how much more it looks like the rows after than before

    def examples(self, last: int) -> list[int]:
        """The rows up to `last` that show the change best."""
        log_ratios = self.log_ratios[self.split : last + 1][::-1]
        order = np.argsort(-log_ratios, kind="stable")[:_EXAMPLES]
        return (last - order[log_ratios[order] > 0]).tolist()


def find_moved(
    x: np.ndarray, layout: Layout, split: int, reported: list[int], leeway: range
) -> Moved:
    """The first `reported` column stays first. The split may move within `leeway`."""
    stride = -(-len(x) // _MOST_ROWS)
    evidence = _evidence(x[split % stride :: stride], layout.categorical, split // stride)
    evidence[np.array(layout.kinds) == CLOCK] = 0
    evidence[:, LEVEL] += _LEVEL_BONUS
    strength = evidence.max(axis=1)
    clear = np.flatnonzero(strength > 2 * math.log(layout.width) + _CERTAIN)
    certain = clear[np.argsort(-strength[clear], kind="stable")].tolist()
    partners = _correlated(x, split, reported[: _MOST_SHIFTS + 2], strength)
    others = sorted({*reported, *certain}, key=lambda column: (-strength[column], column))
    columns = list(dict.fromkeys([*reported[:1], *partners, *others]))
    shown = columns[:_MOST_SHIFTS]
    binned = [_binned(x, layout, split, column, partners.get(column)) for column in shown]
    log_ratios = sum((bins.log_ratios(split) for bins in binned), np.zeros(len(x)))
    if binned and leeway:
        totals = np.cumsum(log_ratios[leeway.start - 1 : leeway.stop - 1])
        split = leeway[int(totals.argmin())]
    described = []
    for column, bins in zip(shown, binned, strict=True):
        name = layout.names[column]
        if column in partners:
            described.append(_correlation_shift(x, layout, split, (column, partners[column]), bins))
        else:
            kind = _kind(evidence[column], bool(layout.categorical[column]))
            described.append(shifts.describe(name, kind, x[:, column], bins, split))
    return Moved(columns, [*partners, *certain], described, split, log_ratios)


def is_ramp(values: np.ndarray, may_bend: bool) -> bool:
    """Whether a straight line fits these values better than it could fit a step."""
    known = values[~np.isnan(values)]
    if len(known) < 4:
        return False
    ranks = np.searchsorted(np.sort(known), known).astype(float)
    ranks -= ranks.mean()
    places = np.arange(len(known)) - (len(known) - 1) / 2
    line = places * (places * ranks).sum() / np.square(places).sum()
    is_straight = _best_step(ranks - line) < _STEP_CHI_SQUARE * np.var(ranks - line)
    return bool(np.square(line).sum() > 0.75 * _best_step(ranks) and (may_bend or is_straight))


def _best_step(centred: np.ndarray) -> float:
    """The largest sum of squares that one step explains."""
    before = np.arange(1, len(centred))
    return np.max(np.cumsum(centred)[:-1] ** 2 / (before * (1 - before / len(centred))))


def _evidence(x: np.ndarray, categorical: np.ndarray, split: int) -> np.ndarray:
    """[columns, channels]: how far the rows from `split` on differ, as a chi-square."""
    # Small whole numbers, so that sums are exact in any order.
    scores = cell_scores(x, categorical).astype(np.float32)
    early, late = (
        side.sum(axis=0).astype(float) / TOP for side in (scores[:split], scores[split:])
    )
    heads, size = early + late, len(x)
    ratio = g_statistics(early.ravel(), split, heads.ravel(), size).reshape(heads.shape)
    rate = heads / size
    variance = np.einsum("ijk,ijk->jk", scores, scores) / (size * TOP**2) - rate**2
    ratio /= np.maximum(variance / (rate * (1 - rate) + 1e-12), 1 / 3)
    level = scores[:split, :, LEVEL].astype(float)
    steps = np.square(np.diff(level, axis=0)).mean(axis=0) / 2
    # The long-run variance of an autoregression, less what chance would give.
    memory = 2 * level.var(axis=0) / (steps + 1e-9) - 1 - 4 / math.sqrt(split)
    ratio[:, :MISSING] /= np.clip(memory, 1, split)[:, None]
    return ratio[:, :UNSEEN]


def _kind(evidence: np.ndarray, is_categorical: bool) -> ShiftKind:
    if evidence[MISSING] >= evidence.max() / 2:
        return "missing"
    if is_categorical:
        return "category"
    # A change of level or spread also fills or empties the tails, so those come first.
    channel = max((LEVEL, SPREAD), key=lambda place: evidence[place] * (2 if place == LEVEL else 1))
    return _KINDS[channel] if evidence[channel] >= evidence.max() / 3 else "shape"


def _binned(x: np.ndarray, layout: Layout, split: int, column: int, partner: int | None) -> Binned:
    if partner is not None:
        return shifts.bin_agreement(x[:, column], x[:, partner], layout.names[partner])
    if layout.categorical[column]:
        return shifts.bin_categories(
            x[:, column], split, layout.values[column] if layout.values else ()
        )
    return shifts.bin_numbers(x[:, column], split)


def _correlated(
    x: np.ndarray, split: int, reported: list[int], strength: np.ndarray
) -> dict[int, int]:
    """The reported columns that changed less alone than in how they move with the first one."""
    partners: dict[int, int] = {}
    if len(reported) < 2 or strength[reported[0]] > _MOVED_ALONE:
        return partners
    first, weight = reported[0], split * (1 - split / len(x))
    for other in reported[1:]:
        before, after = np.arctanh(0.99 * np.array(_correlations(x, split, first, other)))
        if weight * (after - before) ** 2 > max(strength[first], strength[other], _LEAST_PAIR):
            partners[other] = first
            partners.setdefault(first, other)
    return partners


def _correlations(x: np.ndarray, split: int, first: int, second: int) -> list[float]:
    return [shifts.correlation(side[:, first], side[:, second]) for side in (x[:split], x[split:])]


def _correlation_shift(
    x: np.ndarray, layout: Layout, split: int, pair: tuple[int, int], binned: Binned
) -> Shift:
    name, other = (layout.names[column] for column in pair)
    before, after = _correlations(x, split, *pair)
    summary = f"correlation with {other} {before:.2f} → {after:.2f}"
    if layout.categorical[list(pair)].any():
        summary = f"goes differently with {other}"
    return shifts.shift(name, "correlation", summary, binned, split)
