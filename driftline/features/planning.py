"""Settles, from labelled rows, which histories are kept of each entity and over how long."""

import numpy as np
from msgspec.structs import replace

from driftline.core.entities import Entity, Plan, Usual
from driftline.core.rows import Rows
from driftline.features import evidence
from driftline.features.calendar import CYCLES, DAY, HOUR, YEAR
from driftline.features.entity import SLOT
from driftline.features.histories import feature_names
from driftline.features.search import Key, Search
from driftline.features.words import MAX_CLASSES

STREAM = "stream"  # the name of the entity that has no columns

# Tuned on the streams of docs/production.md.
_MINUTES = (1, 5, 15, 30, 60, 120, 240, 480, 720)
_DAYS = (1, 2, 4, 7, 14, 30, 60, 120, 365, 730, 1_825)
DURATIONS = np.array([1, 5, 15, *(60 * m for m in _MINUTES), *(DAY * d for d in _DAYS)], float)
ROW_COUNTS = 2.0 ** np.arange(40)
LONG_ROWS = 2**20  # stands for a year where there is no time
DELAY_SHARE = 1 / 8  # the shortest half-life is at least so much of the labels' delay
LEAST_STEP, MAX_STEP = 3.0, 6.0  # from one half-life to the next
MAX_NUMBERS, NUMBERED_ENTITIES = 3, 3
LEAST_LIKENESS = 0.02  # the share of a number's variance that lies between keys
CYCLE_BUDGET = 0.05  # of the memory, for one entity's cycles
SLOT_LABELS = 2.5  # of the rarer class, for a key in each slot of a cycle; in an hour, a third
STEADY = (
    0.3  # a key whose labels are less noisy than this, next to the spread of keys, needs no prior
)
OUTLIER_RANGES = 10  # from the median, of the range in which most labels lie
MAX_PRIOR = 10.0
DELAY_LABELS = 256


def planned(
    search: Search, keys: list[Key], served: Rows, memory: int, has_words: bool, is_settled: bool
) -> Plan:
    """What the present plan says of an entity stays while it fits, so that its histories go on.

    `served` has the last rows that were answered.
    """
    rows, layout = search.rows, search.layout
    plan = _basis(search, keys, served)
    clock = np.nan_to_num(rows.time) if plan.is_timed else rows.number * 1.0
    numbers = _numbers(search, {column for key in keys for column in key})
    entities = []
    for rank, key in enumerate([*keys, ()]):
        codes = search.codes(key)
        gap, rate = _pace(codes, clock)
        room = CYCLE_BUDGET * memory / max(search.count(key), 1) / SLOT.itemsize
        entity = Entity(
            "+".join(layout.names[column] for column in key) or STREAM,
            key,
            _half_lives(gap, plan),
            gap,
            _followed(codes, numbers) if key and rank < NUMBERED_ENTITIES else (),
            _cycles(gap, rate, room, plan) if plan.is_timed else (),
            _prior_labels(codes, rows.y) if rank == 0 and not layout.classes else 1.0,
        )
        entities.append(entity)
    plan = _continued(replace(plan, entities=tuple(entities)), layout.plan, is_settled)
    plan = replace(plan, has_words=has_words)
    return replace(plan, names=feature_names(plan, layout))


def _basis(search: Search, keys: list[Key], served: Rows) -> Plan:
    rows, classes = search.rows, search.layout.classes
    is_timed = bool(np.fmax.reduce(rows.time) > np.fmin.reduce(rows.time))
    plan = Plan(classes=classes, is_timed=is_timed, label_delay=_delay(rows, served, is_timed))
    if not classes:
        return replace(plan, usual=_usual(search.codes(keys[0] if keys else ()), rows.y))
    positive = search.layout.positive if classes == 2 else 0
    return replace(plan, positive=positive, usual=Usual(float(np.mean(rows.y == positive))))


def _continued(plan: Plan, before: Plan, is_settled: bool) -> Plan:
    fitting = {
        new.columns: old
        for new in plan.entities
        for old in before.entities
        if old.columns == new.columns and (is_settled or _still_fits(old, new))
    }
    most = 3 if is_settled else MAX_CLASSES  # of the classes, whose number matters
    kinds = {(min(one.classes, most), one.is_timed) for one in (plan, before)}
    main = plan.entities[0].columns
    has_level = plan.classes or (main in fitting and main == before.entities[0].columns)
    if len(kinds) > 1 or not (fitting and has_level):
        return plan
    entities = [fitting.get(entity.columns, entity) for entity in plan.entities]
    return (
        before if set(entities) == set(before.entities) else replace(before, entities=(*entities,))
    )


def _still_fits(old: Entity, new: Entity) -> bool:
    return (
        1 / LEAST_STEP < old.half_lives[0] / new.half_lives[0] < LEAST_STEP
        and set(old.cycles) == set(new.cycles)
        and len(old.numbers) >= len(new.numbers)
        and bool(old.prior_labels) == bool(new.prior_labels)
    )


def _delay(rows: Rows, served: Rows, is_timed: bool) -> float:
    """The usual one of the newest labels."""
    rows = rows.take(np.argsort(rows.labelled_at, kind="stable")[-DELAY_LABELS:])
    if not is_timed:
        return float(np.median(rows.labelled_at - 1 - rows.number))
    delays = np.interp(rows.labelled_at - 1, served.number, served.time) - rows.time
    return float(np.median(np.nan_to_num(delays).clip(min=0)))


def _pace(codes: np.ndarray, clock: np.ndarray) -> tuple[float, float]:
    """The usual gap between a key's moments, and the rows per second of the usual row's key."""
    order = np.lexsort((clock, codes))[np.count_nonzero(codes < 0) :]
    gaps = np.diff(clock[order])[np.diff(codes[order]) == 0]
    if not np.any(gaps > 0):
        return float(np.ptp(clock)) or 1.0, 0.0
    rows = np.median(np.bincount(codes[order])[codes[order]])
    return float(np.median(gaps[gaps > 0])), float(rows / np.ptp(clock))


def _half_lives(gap: float, plan: Plan) -> tuple[float, ...]:
    ladder, longest = (DURATIONS, YEAR) if plan.is_timed else (ROW_COUNTS, LONG_ROWS)
    shortest = max(gap, DELAY_SHARE * plan.label_delay)
    step = np.clip((longest / shortest) ** (1 / 3), LEAST_STEP, MAX_STEP)
    wanted = np.array([shortest, shortest * step, shortest * step**2, max(longest, shortest * 27)])
    rungs = np.abs(np.log(ladder[:, None] / wanted)).argmin(axis=0)
    rungs = np.maximum.accumulate(rungs - np.arange(4)).clip(max=len(ladder) - 4) + np.arange(4)
    return tuple(ladder[rungs].tolist())


def _cycles(gap: float, rate: float, room: float, plan: Plan) -> tuple[str, ...]:
    """Those in which a key is seen often enough, as far as there is room for their slots."""
    if plan.classes > 2:
        return ()
    chosen, rarer = [], max(min(plan.usual.label, 1 - plan.usual.label), 1e-3)
    for name, (slots, step, _) in CYCLES.items():
        least = SLOT_LABELS * (1 if step > HOUR else 0.3) / rarer if plan.classes else 0.3
        if gap <= 1.5 * step * (1 + 5 * (step == HOUR)) and rate * step >= least and slots <= room:
            chosen.append(name)
            room -= slots
    return tuple(chosen)


def _numbers(search: Search, keys: set[int]) -> dict[int, tuple[np.ndarray, float]]:
    """Each quantity's ranks, and how much of the labels it explains."""
    numbers = {}
    for column in [c for c in search.numbers if c not in keys][:40]:
        codes = search.codes((column,))
        left = evidence.less_the_columns(search.targets, [evidence.binned(codes)])
        ranks = evidence.ranked(np.where(codes < 0, np.nan, codes))
        numbers[column] = ranks, search.targets.var() - left.var()
    return numbers


def _followed(codes: np.ndarray, numbers: dict[int, tuple[np.ndarray, float]]) -> tuple[int, ...]:
    """Numbers that vary for a key, and of which its past says something."""
    worth = {}
    for column, (ranks, gain) in numbers.items():
        likeness = float(np.square(evidence.explained(codes, ranks[None])).mean())
        varies = ranks.var() - np.mean(_key_means(codes, ranks)[codes + 1] ** 2) > 1e-3
        if varies and likeness > LEAST_LIKENESS:
            worth[column] = gain
    return tuple(sorted(sorted(worth, key=lambda column: -worth[column])[:MAX_NUMBERS]))


def _key_means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(codes + 1, values) / np.maximum(np.bincount(codes + 1), 1)


def _prior_labels(codes: np.ndarray, y: np.ndarray) -> float:
    """The variance within keys over that between them."""
    ranks, counts = evidence.ranked(y), np.bincount(codes + 1)
    within = np.square(ranks - _key_means(codes, ranks)[codes + 1]).sum()
    within /= max(len(y) - np.count_nonzero(counts), 1)
    ratio = within / max(1 - within, 1e-9)
    is_dense = np.median(counts[codes + 1]) >= 20 and np.median(counts[counts > 0]) >= 10
    return 0.0 if ratio < STEADY or is_dense else float(min(ratio, MAX_PRIOR))


def _usual(codes: np.ndarray, y: np.ndarray) -> Usual:
    least, low, centre, high, most = np.quantile(y, [0.01, 0.1, 0.5, 0.9, 0.99], method="nearest")
    reach = OUTLIER_RANGES * (high - low or most - least) or np.inf
    y, counts = y.clip(centre - reach, centre + reach), np.bincount(codes + 1)
    levels = _key_means(codes, y)
    misses = _key_means(codes, np.abs(y - levels[codes + 1]))
    seen = (counts > 1) & (misses > 0)
    floor = float(np.abs(y).mean() / 100) or 1.0
    if np.count_nonzero(seen) < 2:
        return Usual(float(y.mean()), float(np.abs(y - centre).mean()) or floor, floor)
    sizes = np.log(np.abs(levels[seen]) + floor)
    misses = np.log(misses[seen] * np.sqrt(counts[seen] / (counts[seen] - 1)))
    slope = np.mean((sizes - sizes.mean()) * misses) / (sizes.var() + 0.05)
    power = float(np.clip(slope, 0, 1)) if least >= -floor * 10 else 0.0
    spread = float(np.exp(misses.mean() - power * sizes.mean()))
    return Usual(float(y.mean()), spread, floor, power)
