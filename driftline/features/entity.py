"""One entity's histories: what each key's earlier rows and labels say of its next row."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.arrays import small_median
from driftline.core.entities import HALF_LIVES, Entity, Plan
from driftline.core.jit import kernel, monomorphic
from driftline.core.rows import Rows
from driftline.core.spans import spell_span
from driftline.features.calendar import CYCLES, HOUR, Zone, cycle_slots, local_time
from driftline.features.key_table import ABSENT, Index, KeyTable, find, key_hash, visit

LEVEL, SIZE = 0, 1  # for numbers, the first two features of a row

# Tuned on the streams of docs/production.md.
LEVEL_LIFE, USUAL_LIFE = 1, 2  # the half-lives of a key's level, and of its usual numbers
MEDIAN_OF = 7  # labels
TOP_CLASSES = 8  # that a key remembers, of more than two
SHOWN_CLASSES = 8  # the first so many each get a feature
MAX_LABEL_MISS, MAX_NUMBER_MISS = 30.0, 3.0  # in usual misses; further values are clipped
MAX_FIRST_LABEL = 1e4  # of a key, over `Usual.floor`: a hundred times the labels' mean size
SETTLED_ROWS = 3  # of a key, before one of its numbers can be an outlier
SIZE_PRIOR = 10.0  # labels' worth of belief that a key's size goes with its level
CYCLE_KEPT = 0.8  # of a slot's weight, each time that the cycle comes round
TRAFFIC_DAYS = 10  # over which the usual traffic of an hour is averaged
LAST_TREND_RATE, USUAL_TREND_RATE = 0.25, 0.7
LEAST_KEPT = 1e-6  # of a decayed sum, so that a mean outlasts any silence

_LIVES = (HALF_LIVES,)
ROWS = np.dtype([("time", "f8"), ("count", "f4", _LIVES)], align=True)
LABELS = np.dtype(
    [
        *((name, "f8") for name in ("time", "positive_time", "change_time", "positives")),
        *((name, "f4", _LIVES) for name in ("count", "weight", "mean")),
        *((name, "f4") for name in ("seen", "last", "previous", "miss")),
    ],
    align=True,
)
NUMBER = np.dtype([(name, "f4") for name in ("count", "mean", "miss", "last", "surprise")])
# `mean` is of labels against their levels, and `before` what it was when this turn began.
SLOT = np.dtype([(name, "f4") for name in ("turn", "weight", "mean", "before", "last", "usual")])
TREND = np.dtype([("from_last", "f4"), ("from_usual", "f4")])  # of labels, since the last turn
TRAFFIC = np.dtype([("seen", "f4"), ("mean", "f4")])
CLASS = np.dtype([("code", "f4"), ("weight", "f4")])
LOOKUP = np.dtype([(name, "i8") for name in ("cycle", "first", "slots", "step", "shift", "raw")])


class Records(NamedTuple):
    rows: np.ndarray  # [keys] ROWS
    labels: np.ndarray  # [keys] LABELS
    numbers: np.ndarray  # [keys, numbers followed] NUMBER
    slots: np.ndarray  # [keys, slots of all cycles] SLOT
    trends: np.ndarray  # [keys, lookups or 0] TREND
    recent: np.ndarray  # [keys, MEDIAN_OF or 0] labels, newest first
    traffic: np.ndarray  # [keys, hours or 0] TRAFFIC: the usual count of recent rows
    classes: np.ndarray  # [keys, TOP_CLASSES or 0] CLASS


class Setup(NamedTuple):
    columns: np.ndarray
    numbers: np.ndarray
    rates: np.ndarray  # of decay, per half-life
    lookups: np.ndarray  # LOOKUP: a slot to read, `shift` away from the row's own
    first: int  # the place of the entity's first feature
    gives_level: bool
    classes: int
    positive: int
    is_timed: bool
    label_delay: float
    prior_labels: float
    usual: tuple[float, float, float, float]


class EntityHistory:
    def __init__(self, entity: Entity, plan: Plan, first: int) -> None:
        self.entity, gives_level = entity, _gives_level(entity, plan)
        lookups, slots = [], 0
        for name in entity.cycles:
            cycle, at = CYCLES[name], list(CYCLES).index(name)
            is_raw = _has_raw_labels(entity, plan, name)
            lookups += [(at, slots, *cycle[:2], shift, is_raw) for shift in (0, *cycle.neighbours)]
            slots += cycle.slots
        self.table = KeyTable(
            np.zeros(0, ROWS),
            np.zeros(0, LABELS),
            np.zeros((0, len(entity.numbers)), NUMBER),
            np.zeros((0, slots), SLOT),
            np.zeros((0, len(lookups) * gives_level), TREND),
            np.zeros((0, MEDIAN_OF * gives_level), np.float32),
            np.zeros((0, CYCLES["hour"].slots * ("hour" in entity.cycles)), TRAFFIC),
            np.zeros((0, TOP_CLASSES * (plan.classes > 2)), CLASS),
        )
        usual = plan.usual
        self.setup = Setup(
            np.array(entity.columns, np.int64),
            np.array(entity.numbers, np.int64),
            math.log(2) / np.array(entity.half_lives, np.float64),
            np.array(lookups, LOOKUP),
            first,
            gives_level,
            plan.classes,
            plan.positive,
            plan.is_timed,
            float(plan.label_delay),
            float(entity.prior_labels),
            (float(usual.label), float(usual.spread), float(usual.floor), float(usual.power)),
        )

    def run(
        self,
        table: KeyTable,
        rows: Rows,
        slots: np.ndarray,
        labels: np.ndarray,
        zone: Zone,
        in_sequence: bool,
    ) -> None:
        """The steps are as for `Model.run`. Unless `in_sequence`, a row leaves no trace."""
        table.reserve(len(slots) if self.entity.columns else 1)
        records = Records(*table.records)
        fields = rows.x, rows.time, rows.number, rows.entity_features
        _run(table.index, records, self.setup, zone, fields, slots, labels, in_sequence)


def feature_names(
    entity: Entity, plan: Plan, columns: tuple[str, ...], classes: tuple[object, ...]
) -> list[str]:
    """In the order in which `_write` gives them."""
    lives = [spell_span(life, plan.is_timed) for life in entity.half_lives]
    gives_level = _gives_level(entity, plan)
    label = "label" if plan.classes or gives_level else "label_vs_level"
    names = ["label.level", "label.size"] * gives_level
    names += [f"labels_{lives[1]}", f"labels_{lives[-1]}", "since_label"]
    if plan.classes > 2:
        names += ["label.last", "label.top", "label.top_share", "label.since_change"]
        names += [f"label.share_{name}" for name in classes[: min(plan.classes, SHOWN_CLASSES)]]
    else:
        names += [f"{label}.{name}" for name in ("last", "previous")]
        names += [f"{label}.mean_{life}" for life in lives]
        names += ["label.since_positive", "label.since_change"] * (plan.classes > 0)
        names += [f"label.median_of_{MEDIAN_OF}"] * gives_level
    for name in entity.cycles:
        for shift in (0, *CYCLES[name].neighbours):
            slot = f"same_{name}{shift:+}" if shift else f"same_{name}"
            names.append(f"label_vs_level.{slot}")
            if _has_raw_labels(entity, plan, name):
                kinds = ("",) if shift else ("", "_usual", "_moved", "_usual_moved")
                names += [f"label.{slot}{kind}" for kind in kinds]
    names += [*(f"rows_{life}" for life in lives[:-1]), "since_row"]
    names += ["rows_vs_same_hour"] * ("hour" in entity.cycles)
    for column in entity.numbers:
        names += [f"{columns[column]}.{name}" for name in ("vs_usual", "z", "change", "surprise")]
    return [f"{entity.name}.{name}" for name in names]


def _gives_level(entity: Entity, plan: Plan) -> bool:
    return not plan.classes and entity.columns == plan.entities[0].columns


def _has_raw_labels(entity: Entity, plan: Plan, cycle: str) -> bool:
    """Whether a slot gets about one label in each turn, which is then a forecast of the next."""
    return _gives_level(entity, plan) and CYCLES[cycle].step < 2 * entity.gap


@monomorphic
@kernel(lean=True)
def _run(
    index: Index,
    records: Records,
    setup: Setup,
    zone: Zone,
    rows: tuple[np.ndarray, ...],
    slots: np.ndarray,
    labels: np.ndarray,
    in_sequence: bool,
) -> None:
    x, time, number, features = rows
    for i in range(len(slots)):
        slot, label = slots[i], labels[i]
        row, out, key = x[slot], features[slot], key_hash(x[slot], setup.columns)
        now = time[slot] if setup.is_timed else float(number[slot])
        now = 0.0 if np.isnan(now) else now
        local = local_time(zone, now)
        if not np.isnan(label):
            place = find(index, key)
            if place != ABSENT:
                _learn(records, setup, place, now, local, label, out)
        elif key:
            place = visit(index, key, number[slot])
            at = _write_labels(records, setup, place, now, out)
            at = _write_cycles(records, setup, place, local, out, at)
            _follow_row(records, setup, place, now, local, row, out, at, in_sequence)
        elif setup.gives_level:
            out[LEVEL], out[SIZE] = setup.usual[0], _usual_size(setup, setup.usual[0])


@kernel(inner=True)
def _kept(setup: Setup, life: int, elapsed: float) -> float:
    """What is left of a sum. A row that is out of order counts as if it came with the last."""
    return max(math.exp(-setup.rates[life] * elapsed), LEAST_KEPT) if elapsed > 0 else 1.0


@kernel(inner=True)
def _is_newest(setup: Setup, elapsed: float) -> bool:
    """If it seems far older than the last, that one was misdated, and must not stop the clock."""
    return elapsed >= 0 or -elapsed * setup.rates[USUAL_LIFE] > 1


@kernel(inner=True)
def _usual_size(setup: Setup, level: float) -> float:
    _, spread, floor, power = setup.usual
    return spread * (abs(level) + floor) ** power


@kernel(inner=True)
def _write_labels(records: Records, setup: Setup, place: int, now: float, out: np.ndarray) -> int:
    """Returns the place of the next feature, as do the other writers."""
    past, at = records.labels[place], setup.first + 2 * setup.gives_level
    unknown = 0.0 if past.seen else np.nan
    elapsed = now - setup.label_delay - past.time
    prior = setup.usual[0] if setup.classes or setup.gives_level else 0.0
    out[at + 2] = now - past.time + unknown
    out[at + 3] = past.last + unknown
    for life in range(HALF_LIVES):
        count = past.count[life] * _kept(setup, life, elapsed)
        if life == 1 or life == HALF_LIVES - 1:
            out[at + (life > 1)] = count
        if setup.classes <= 2:
            out[at + 5 + life] = past.mean[life] if past.seen else np.nan
            if setup.prior_labels:
                trust = count / (count + setup.prior_labels)
                out[at + 5 + life] = prior + trust * (past.mean[life] - prior)
    if setup.classes > 2:
        out[at + 6] = now - past.change_time + unknown
        return _write_classes(records, setup, place, out, at + 4)
    out[at + 4] = past.previous if past.seen > 1 else np.nan
    means, at = at + 5, at + 5 + HALF_LIVES
    if setup.classes:
        out[at] = now - past.positive_time if past.positives else np.nan
        out[at + 1] = now - past.change_time + unknown
        return at + 2
    if not setup.gives_level:
        return at
    level = out[means + (HALF_LIVES - 1 if setup.prior_labels else LEVEL_LIFE)]
    level = prior if np.isnan(level) else level
    trust = past.count[USUAL_LIFE] / (past.count[USUAL_LIFE] + SIZE_PRIOR)
    out[LEVEL], out[SIZE] = level, trust * past.miss + (1 - trust) * _usual_size(setup, level)
    out[at] = small_median(records.recent[place, : int(min(past.seen, MEDIAN_OF))])
    return at + 1


@kernel(inner=True)
def _write_classes(records: Records, setup: Setup, place: int, out: np.ndarray, at: int) -> int:
    top, total = records.classes[place], records.labels[place].count[USUAL_LIFE]
    shown, best = min(setup.classes, SHOWN_CLASSES), 0
    for code in range(shown):
        out[at + 3 + code] = 0 if total else np.nan
    for k in range(len(top)):
        best = k if top[k].weight > top[best].weight else best
        if top[k].weight and 0 <= top[k].code < shown:
            out[at + 3 + int(top[k].code)] = top[k].weight / (total + setup.prior_labels)
    out[at] = top[best].code if total else np.nan
    out[at + 1] = top[best].weight / (total + setup.prior_labels) if total else np.nan
    return at + 3 + shown


@kernel(inner=True)
def _write_cycles(
    records: Records, setup: Setup, place: int, local: float, out: np.ndarray, at: int
) -> int:
    if not len(setup.lookups):
        return at
    own = cycle_slots(local)
    for k, lookup in enumerate(setup.lookups):
        slot = records.slots[
            place, lookup.first + (own[lookup.cycle] + lookup.shift) % lookup.slots
        ]
        unknown = 0.0 if slot.weight else np.nan
        is_this_turn = _turn(lookup, local) - slot.turn < 0.5
        out[at] = (slot.before if is_this_turn else slot.mean) + unknown
        at += 1
        if lookup.raw:
            out[at] = slot.last + unknown
            at += 1
        if lookup.raw and not lookup.shift:
            trend = records.trends[place, k]
            out[at], out[at + 1] = slot.usual + unknown, slot.last + trend.from_last + unknown
            out[at + 2] = slot.usual + trend.from_usual + unknown
            at += 3
    return at


@kernel(inner=True)
def _turn(lookup: np.void, local: float) -> float:
    return local / (lookup["slots"] * lookup["step"])


@kernel(inner=True)
def _follow_row(
    records: Records,
    setup: Setup,
    place: int,
    now: float,
    local: float,
    row: np.ndarray,
    out: np.ndarray,
    at: int,
    in_sequence: bool,
) -> None:
    """Compare the row with the key's earlier ones, and then count it among them."""
    past = records.rows[place]
    is_new = not past.count[0]
    elapsed, usual_kept, surprise_kept = 0.0 if is_new else now - past.time, 1.0, 1.0
    for life in range(HALF_LIVES - 1):
        kept = _kept(setup, life, elapsed)
        usual_kept = kept if life == USUAL_LIFE else usual_kept
        surprise_kept = kept if life == 1 else surprise_kept
        out[at + life] = count = past.count[life] * kept
        if in_sequence:
            past.count[life] = count + 1
    out[at + HALF_LIVES - 1] = np.nan if is_new else max(elapsed, 0.0)
    if in_sequence and _is_newest(setup, elapsed):
        past.time = now
    if records.traffic.shape[1]:
        hour, recent = records.traffic[place, cycle_slots(local)[0]], out[at] + 1.0
        out[at + HALF_LIVES] = recent / hour.mean if hour.seen else np.nan
        if in_sequence:
            hour.seen = min(hour.seen + 1, TRAFFIC_DAYS * recent * HOUR * setup.rates[0] + 1)
            hour.mean += (recent - hour.mean) / hour.seen
        at += 1
    for j in range(len(setup.numbers)):
        value, first = row[setup.numbers[j]], at + HALF_LIVES + 4 * j
        usual = records.numbers[place, j]
        count, surprise = usual.count * usual_kept, usual.surprise * surprise_kept
        z = (value - usual.mean) / usual.miss if usual.miss else np.nan
        out[first], out[first + 1] = value / usual.mean if usual.mean else np.nan, z
        out[first + 2] = value - usual.last if usual.count else np.nan
        out[first + 3] = surprise if usual.miss else np.nan
        if in_sequence:
            usual.count, usual.surprise = count, surprise
        if in_sequence and not np.isnan(value):
            is_settled = count > SETTLED_ROWS and usual.miss > 0
            limit = MAX_NUMBER_MISS * usual.miss if is_settled else np.inf
            miss = min(max(value - usual.mean, -limit), limit)
            if usual.count:
                usual.miss += (abs(miss) - usual.miss) / max(count, 1.0)
            usual.mean += miss / (count + 1)
            usual.count, usual.last = count + 1, value
            usual.surprise = max(surprise, abs(z)) if is_settled else surprise


@kernel(inner=True)
def _learn(
    records: Records,
    setup: Setup,
    place: int,
    now: float,
    local: float,
    label: float,
    served: np.ndarray,
) -> None:
    past = records.labels[place]
    elapsed, weight = now - past.time if past.seen else 0.0, 1.0
    if setup.classes:
        value = label if setup.classes > 2 else 1.0 * (label == setup.positive)
        relative = value - past.mean[USUAL_LIFE]
    else:
        level, size = np.float64(served[LEVEL]), np.float64(served[SIZE])
        if not size > 0:  # the row was served before there were histories
            return
        relative, weight = (label - level) / size, size
        value = relative = min(max(relative, -MAX_LABEL_MISS), MAX_LABEL_MISS)
        if setup.gives_level:
            limit = abs(setup.usual[0]) + MAX_FIRST_LABEL * setup.usual[2]
            value = level + relative * size if past.seen else min(max(label, -limit), limit)
            if past.seen:
                count = min(past.count[USUAL_LIFE], past.seen - 1)
                past.miss += (abs(value - level) - past.miss) / (count + 1)
    if len(setup.lookups) and (past.seen or not setup.gives_level):
        _learn_cycles(records, setup, place, local, relative, weight, value)
    weight = 1.0 if setup.gives_level else weight
    for life in range(HALF_LIVES):
        kept = _kept(setup, life, elapsed)
        past.count[life] = past.count[life] * kept + 1
        past.weight[life] = past.weight[life] * kept + weight
        if setup.classes <= 2:
            past.mean[life] += (value - past.mean[life]) * weight / past.weight[life]
        elif life == USUAL_LIFE:
            _count_class(records.classes[place], label, kept)
    if 0 < setup.classes <= 2 and value:
        past.positives += 1
        past.positive_time = now if _is_newest(setup, elapsed) else max(now, past.positive_time)
    if _is_newest(setup, elapsed):
        if value != past.last or not past.seen:
            past.change_time = now
        past.time, past.previous, past.last = now, past.last, value
        recent = records.recent[place]
        for age in range(len(recent) - 1, -1, -1):
            recent[age] = recent[age - 1] if age else value
        past.seen += 1


@kernel(inner=True)
def _learn_cycles(
    records: Records,
    setup: Setup,
    place: int,
    local: float,
    relative: float,
    weight: float,
    value: float,
) -> None:
    own = cycle_slots(local)
    for k, lookup in enumerate(setup.lookups):
        if lookup.shift:
            continue
        slot, turn = records.slots[place, lookup.first + own[lookup.cycle]], _turn(lookup, local)
        if lookup.raw and slot.weight:
            trend = records.trends[place, k]
            trend.from_last += LAST_TREND_RATE * (value - slot.last - trend.from_last)
            trend.from_usual += USUAL_TREND_RATE * (value - slot.usual - trend.from_usual)
        if abs(turn - slot.turn) > 0.5 or not slot.weight:
            slot.before = slot.mean if slot.weight else np.nan
            slot.weight *= CYCLE_KEPT
        slot.weight += weight
        slot.mean += (relative - slot.mean) * weight / slot.weight
        slot.usual += (value - slot.usual) * weight / slot.weight
        slot.turn, slot.last = turn, value


@kernel(inner=True)
def _count_class(top: np.ndarray, code: float, kept: float) -> None:
    """A class that is not among the key's few takes the place of the rarest."""
    chosen = 0
    for k in range(len(top)):
        top[k].weight *= kept
        chosen = k if top[k].weight < top[chosen].weight else chosen
    for k in range(len(top)):
        chosen = k if top[k].code == code and top[k].weight else chosen
    top[chosen].weight = 1 + (top[chosen].weight if top[chosen].code == code else 0)
    top[chosen].code = code
