"""Corrects the long trees' scores online, and weighs them against the short memory's answer.

A Kalman filter weighs what a fit cannot know: each key's latest residuals, how the recent trees
and the short memory differ, and last year's labels where they lie far from the trees' score.
A switch then follows whichever has lately had the lower loss: that, or the short memory alone.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from driftline.core.entities import Plan
from driftline.core.jit import kernel, monomorphic
from driftline.core.network import softmax
from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful, new_record
from driftline.features.entity import LEVEL, MAX_LABEL_MISS, SIZE
from driftline.features.key_table import ABSENT, Index, KeyTable, find, key_hash, visit
from driftline.models.blend.long.inputs import feature_input, read, sources_of
from driftline.models.blend.mixer import MIN_CLASS_CURVATURE, MIN_ERROR, kalman_step

# Tuned on the streams of docs/production.md.
LIVES = 3  # of an entity's half-lives, the shortest two and the longest
RESIDUAL_PRIOR = 3.0  # added to a key's sum of curvatures
MAX_KEYS = 2**18
START_RECENT = 0.25  # the weight of the recent trees
VARIANCE = 5e-4  # of the weight of a residual, before any label
MEMBER_VARIANCE, SEASON_VARIANCE = 0.02, 0.0125
NOISE_SHARE = 2e-6  # of that variance, for each label
FAR = 2.0  # sizes; last year's label gets a second weight for what lies beyond
CLASS_SCALE = 4.0  # the input for a key's only class
MAX_DIFFERENCE = 5.0
MAX_LEAD, LEAD_SCALE = 60.0, 8.0  # in summed losses
MAX_LOSS_GAP = 3.0  # that one label counts
LOSS_SPAN, JUMP, JUMP_EVIDENCE = 20_000, 1.5, 12.0

FIRST_SCORE = 1  # in `Rows.model_scores`, after the rule's
# From there come the residuals as they were served, and then these for each output.
WHOLE, RECENT, SHORT, CORRECTED = range(4)
# The filter's inputs. The residuals follow, and then the features.
SLOPE, BIAS, TO_RECENT, TO_SHORT, FIRST_RESIDUAL = range(5)
RESIDUALS = np.dtype([("time", "f8"), ("sum", "f4", (LIVES,)), ("curvature", "f4", (LIVES,))])
TERM = np.dtype([("input", "i8"), ("output", "i8"), ("how", "i8")])
SCORE, SHARE, TOP_CLASS, LAST_CLASS, FORECAST, FAR_FORECAST = range(6)
_YEAR_AGO = re.compile(r"label(_vs_level)?\.same_[a-z_]*(year|date|year_moved)")

# Trees follow a straight line in steps, so the filter gets the features that act like one.
# Not those of the whole stream, which all rows of a moment share.
_LINEAR = re.compile(
    r"(?<!^stream)\.label(\.(last|mean_\w+|same_(hour|weekday)_usual\w*)|_vs_level\.mean_365d)$"
)


class Filter(NamedTuple):
    weights: np.ndarray
    covariance: np.ndarray


class Setup(NamedTuple):
    columns: np.ndarray  # [entities with residuals, most columns]
    widths: np.ndarray  # how many each has
    rates: np.ndarray  # [entities, LIVES] of decay
    sources: np.ndarray  # of the features that are inputs
    terms: np.ndarray  # TERM, for each of them
    variances: np.ndarray  # of each weight at the start
    classes: int
    is_timed: bool
    label_delay: float


def score_width(layout: Layout) -> int:
    return _residual_count(layout.plan) + 4 * layout.outputs if layout.plan.entities else 0


def new_standing() -> np.ndarray:
    """Whether the short memory rests; labels for which it has led; and those that are too many."""
    return new_record(resting=0, behind=0, patience=0)


class Corrector(Stateful):
    saved = ("filter", "switch", "standing")

    def __init__(self, layout: Layout, before: "Corrector | None" = None) -> None:
        self.plan, self.table = layout.plan, KeyTable(np.zeros(0, RESIDUALS))
        self.setup = _setup(layout)
        self.filter = Filter(np.zeros(len(self.setup.variances)), np.diag(self.setup.variances))
        self.filter.weights[TO_RECENT] = START_RECENT
        names = ("lead", "loss", "loss_square", "short_loss", "jump", "error", "size")
        self.switch = new_record(**dict.fromkeys(names, 0.0), labels=0, compared=0)
        self.standing = new_standing()
        if before:
            self.switch["lead"] = before.switch["lead"]

    def grow(self, layout: Layout) -> None:
        self.setup = self.setup._replace(classes=layout.classes)

    def run(
        self, rows: Rows, slots: np.ndarray, labels: np.ndarray, trees: np.ndarray, has_short: bool
    ) -> None:
        """`trees` has both sets' scores for the rows asked; their `answer` is the short one's."""
        entities = len(self.setup.widths)
        self.table.reserve(entities * (len(slots) - trees.shape[1]))
        given = rows.x, rows.time, rows.number, rows.entity_features
        fields = *given, rows.model_scores, rows.answer
        state = self.filter, self.switch, self.table.index, self.table.records[0]
        _run(state, self.setup, fields, slots, labels, trees, has_short)

    def state(self) -> State:
        return super().state() | {"table": self.table.save()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.table.load(state["table"])


def _residual_count(plan: Plan) -> int:
    return LIVES * len(plan.entities) * (plan.classes <= 2)


def _setup(layout: Layout) -> Setup:
    plan = layout.plan
    entities = plan.entities if _residual_count(plan) else ()
    columns = np.zeros((len(entities), max(len(e.columns) for e in plan.entities)), np.int64)
    for row, entity in zip(columns, entities, strict=True):
        row[: len(entity.columns)] = entity.columns
    lives = np.array([entity.half_lives for entity in entities]).reshape(-1, 4)[:, [0, 1, 3]]
    groups = _feature_terms(plan)
    first = FIRST_RESIDUAL + _residual_count(plan)
    terms = [(first + g, output, how) for g, group in enumerate(groups) for _, output, how in group]
    variances = [VARIANCE, VARIANCE / 10, MEMBER_VARIANCE, MEMBER_VARIANCE]
    variances += [VARIANCE] * _residual_count(plan)
    variances += [
        VARIANCE if _LINEAR.search(g[0][0]) and not plan.classes else SEASON_VARIANCE
        for g in groups
    ]
    return Setup(
        columns,
        np.array([len(entity.columns) for entity in entities], np.int64),
        np.ascontiguousarray(math.log(2) / lives),
        sources_of([feature_input(name) for group in groups for name, _, _ in group], layout),
        np.array(terms, TERM),
        np.array(variances),
        layout.classes,
        plan.is_timed,
        float(plan.label_delay),
    )


def _feature_terms(plan: Plan) -> list[list[tuple[str, int, int]]]:
    """For each further weight: the features that it takes, the output of each, and how."""
    words = [name for name in plan.names if name.startswith("words.score")]
    first = plan.positive if plan.classes == 2 else 0
    groups = [[(name, first + k, SCORE) for k, name in enumerate(words)]]
    for entity in plan.entities:
        shares = [name for name in plan.names if name.startswith(f"{entity.name}.label.share_")]
        groups.append([(name, k, SHARE) for k, name in enumerate(shares)])
        for name, how in (("top", TOP_CLASS), ("last", LAST_CLASS)) if shares else ():
            groups.append([(f"{entity.name}.label.{name}", 0, how)])
    main = f"{plan.entities[0].name}."
    for name in () if plan.classes else plan.names:
        if name.startswith(main) and _YEAR_AGO.fullmatch(name.removeprefix(main)):
            groups += [[(name, 0, FORECAST)], [(name, 0, FAR_FORECAST)]]
        elif _LINEAR.search(name):
            groups.append([(name, 0, SCORE)])
    return [group for group in groups if group]


@monomorphic
@kernel
def _run(
    state: tuple[Filter, np.ndarray, Index, np.ndarray],
    setup: Setup,
    rows: tuple[np.ndarray, ...],
    slots: np.ndarray,
    labels: np.ndarray,
    trees: np.ndarray,
    has_short: bool,
) -> None:
    (weights, covariance), switches, index, residuals = state
    x, time, number, features, kept, answers = rows
    first, outputs, asked = LIVES * len(setup.widths), answers.shape[1], 0
    inputs, scores = np.zeros((outputs, len(weights))), np.empty(outputs)
    direction, gain = np.empty(len(weights)), np.empty(len(weights))
    for i in range(len(slots)):
        slot, label = slots[i], labels[i]
        own, answer = kept[slot, FIRST_SCORE:], answers[slot]
        now = time[slot] if setup.is_timed else float(number[slot])
        level, size = (0.0, 1.0) if setup.classes else (features[slot, LEVEL], features[slot, SIZE])
        if np.isnan(label):
            for k in range(outputs):
                at = first + 4 * k
                own[at + WHOLE], own[at + RECENT] = trees[0, asked, k], trees[1, asked, k]
                short = math.log(answer[k] + 1e-7) if setup.classes else (answer[k] - level) / size
                own[at + SHORT] = short if has_short else np.nan
            asked += 1
            _recall(index, residuals, setup, x[slot], now, own)
        elif np.isnan(own[first + 4 * (outputs - 1)]):  # served with no trees, or fewer classes
            continue
        _gather(setup, own, x[slot], features[slot], inputs)
        for k in range(outputs):
            scores[k] = own[first + 4 * k + WHOLE]
            for v in range(len(weights)):
                scores[k] += weights[v] * inputs[k, v]
        if np.isnan(label):
            _answer(switches[0].lead, setup, scores, own[first:], level, size, answer)
            continue
        if setup.classes:
            slope, curvature = _class_direction(scores, int(label), inputs, direction)
        else:
            label = min(max((label - level) / size, -MAX_LABEL_MISS), MAX_LABEL_MISS)
            slope, curvature = _number_slope(switches, label - scores[0], size)
            for v in range(len(weights)):
                direction[v] = inputs[0, v]
        if curvature > 0:
            kalman_step(weights, covariance, direction, gain, slope, curvature)
            for v in range(len(weights)):
                if covariance[v, v] < setup.variances[v]:
                    covariance[v, v] += NOISE_SHARE * setup.variances[v]
        _compare(switches, setup, own[first:], label, size, scores)
        _remember(index, residuals, setup, x[slot], now, own[first:], label, switches)


@kernel(inner=True)
def _entity_key(setup: Setup, entity: int, x: np.ndarray) -> np.uint64:
    key = key_hash(x, setup.columns[entity, : setup.widths[entity]])
    return key + np.uint64(entity) if key else key  # all share one table


@kernel(inner=True)
def _recall(
    index: Index, residuals: np.ndarray, setup: Setup, x: np.ndarray, now: float, own: np.ndarray
) -> None:
    for entity in range(len(setup.widths)):
        place = find(index, _entity_key(setup, entity, x))
        for life in range(LIVES):
            own[LIVES * entity + life] = 0
            if place != ABSENT:
                past = residuals[place]
                elapsed = now - setup.label_delay - past.time
                kept = math.exp(-setup.rates[entity, life] * elapsed) if elapsed > 0 else 1.0
                mean = past.sum[life] * kept / (past.curvature[life] * kept + RESIDUAL_PRIOR)
                own[LIVES * entity + life] = min(max(mean, -MAX_DIFFERENCE), MAX_DIFFERENCE)


@kernel(inner=True)
def _remember(
    index: Index,
    residuals: np.ndarray,
    setup: Setup,
    x: np.ndarray,
    now: float,
    scores: np.ndarray,
    label: float,
    switches: np.ndarray,
) -> None:
    """Add the trees' residual to the sums of the row's keys."""
    if not len(setup.widths) or setup.classes > 2 or len(scores) < 4 * setup.classes:
        return
    if setup.classes:
        chance = 1 / (1 + math.exp(scores[WHOLE] - scores[4 * (setup.classes - 1) + WHOLE]))
        residual, curvature = label - chance, chance * (1 - chance)
    else:
        curvature = 1 / max(abs(label - scores[WHOLE]) / switches[0].error, 1.0)
        residual = curvature * (label - scores[WHOLE])
    for entity in range(len(setup.widths)):
        key = _entity_key(setup, entity, x)
        if key and np.isfinite(residual):
            past = residuals[visit(index, key, switches[0].labels)]
            elapsed, past.time = now - past.time, now
            for life in range(LIVES):
                kept = math.exp(-min(setup.rates[entity, life] * elapsed, 30)) if elapsed > 0 else 1
                past.sum[life] = past.sum[life] * kept + residual
                past.curvature[life] = past.curvature[life] * kept + curvature


@kernel(inner=True)
def _gather(
    setup: Setup, own: np.ndarray, x: np.ndarray, features: np.ndarray, inputs: np.ndarray
) -> None:
    """[outputs, weights]. Of two classes, the second takes the residuals."""
    first, last, mean = LIVES * len(setup.widths), len(inputs) - 1, 0.0
    for k in range(len(inputs) if setup.classes else 0):
        mean += (own[first + 4 * k + SHORT] - own[first + 4 * k + WHOLE]) / len(inputs)
    for k in range(len(inputs)):
        whole, takes_residuals = own[first + 4 * k + WHOLE], k == last and setup.classes <= 2
        to_short = own[first + 4 * k + SHORT] - whole - mean
        inputs[k, SLOPE], inputs[k, BIAS] = whole, takes_residuals
        inputs[k, TO_RECENT] = own[first + 4 * k + RECENT] - whole
        inputs[k, TO_SHORT] = 0 if np.isnan(to_short) else _clipped(to_short, MAX_DIFFERENCE)
        for v in range(first):
            inputs[k, FIRST_RESIDUAL + v] = own[v] * takes_residuals
    for t in range(len(setup.terms)):
        term, value = setup.terms[t], read(setup.sources[t], x, features)
        if term.how in (TOP_CLASS, LAST_CLASS):  # the top class's share is the next feature
            share = features[setup.sources[t].place + 1] if term.how == TOP_CLASS else 0.5
            for k in range(len(inputs)):
                inputs[k, term.input] = CLASS_SCALE * share if k == value else 0
            continue
        if term.how == SHARE:
            value = math.log(value + 0.05)
        elif term.how == SCORE:
            value = _clipped(value, MAX_LABEL_MISS)
        else:
            value = _clipped(value, MAX_LABEL_MISS) - own[first + WHOLE]
            value -= _clipped(value, FAR) if term.how == FAR_FORECAST else 0
        if term.output <= last:
            inputs[term.output, term.input] = value if np.isfinite(value) else 0


@kernel(inner=True)
def _clipped(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


@kernel(inner=True)
def _answer(
    lead: float,
    setup: Setup,
    scores: np.ndarray,
    own: np.ndarray,
    level: float,
    size: float,
    answer: np.ndarray,
) -> None:
    share = 1 / (1 + math.exp(-lead / LEAD_SCALE))
    if np.isnan(own[SHORT]) or abs(lead) > MAX_LEAD / 2:  # the loser may be absurdly far off
        share = 1.0 if np.isnan(own[SHORT]) or lead > 0 else 0.0
    for k in range(len(scores)):
        own[4 * k + CORRECTED] = scores[k]
    if setup.classes:
        softmax(scores)
    for k in range(len(scores)):
        long = scores[k] if setup.classes else np.float64(level) + scores[k] * size
        if np.isfinite(long):
            answer[k] = long if share == 1 else answer[k] + share * (long - answer[k])


@kernel(inner=True)
def _class_direction(
    scores: np.ndarray, label: int, inputs: np.ndarray, direction: np.ndarray
) -> tuple[float, float]:
    """As if there were two classes: the label, and all the others."""
    softmax(scores)
    miss = 1 - scores[label]
    if not miss > 1e-6:
        return 0.0, 0.0
    for v in range(len(direction)):
        direction[v] = inputs[label, v]
    for k in range(len(scores)):
        for v in range(len(direction) if k != label else 0):
            direction[v] -= scores[k] / miss * inputs[k, v]
    return miss, miss * max(1 - miss, miss * MIN_CLASS_CURVATURE)


@kernel(inner=True)
def _number_slope(switches: np.ndarray, error: float, size: float) -> tuple[float, float]:
    """Of the absolute error in the label's own unit, so that large keys weigh more."""
    usual = switches[0]
    if not np.isfinite(error):
        return 0.0, 0.0
    span = min(usual.labels + 1, 3_000)
    usual.size += (min(size, 100 * usual.size) - usual.size) / span if usual.size else size
    weight = min(size / usual.size, 100.0)
    usual.error += (max(abs(error), 1e-6) * weight - usual.error) / span
    curvature = weight / (usual.error * max(abs(error), MIN_ERROR * usual.error))
    return error * curvature, curvature


@kernel(inner=True)
def _loss(setup: Setup, own: np.ndarray, which: int, label: float, scratch: np.ndarray) -> float:
    if not setup.classes:
        return abs(label - own[which])
    for k in range(len(scratch)):
        scratch[k] = own[4 * k + which]
    softmax(scratch)
    return -math.log(scratch[int(label)] + 1e-7)


@kernel(inner=True)
def _compare(
    switches: np.ndarray,
    setup: Setup,
    own: np.ndarray,
    label: float,
    size: float,
    scratch: np.ndarray,
) -> None:
    """Follow the losses of the two answers as they were given, and any jump in the long one's."""
    switch = switches[0]
    loss = _loss(setup, own, CORRECTED, label, scratch)
    short_loss = _loss(setup, own, SHORT, label, scratch)
    if not setup.classes:
        loss, short_loss = loss * size, short_loss * size
    if not np.isfinite(loss):
        return
    switch.labels += 1
    span = min(switch.labels, LOSS_SPAN)
    switch.loss += (loss - switch.loss) / span
    switch.loss_square += (loss**2 - switch.loss_square) / span
    # CUSUM, in units in which ordinary labels reach JUMP_EVIDENCE about once in exp(that) tries.
    unit = max(switch.loss_square, 1e-300) / max(switch.loss, 1e-150)
    switch.jump = max(switch.jump + (loss - JUMP * switch.loss) / unit, 0.0)
    if np.isfinite(short_loss):
        switch.compared += 1
        switch.short_loss += (short_loss - switch.short_loss) / min(switch.compared, LOSS_SPAN)
        gap = (short_loss - loss) / (1.0 if setup.classes else 2 * switch.size * switch.error)
        switch.lead = _clipped(switch.lead + _clipped(gap, MAX_LOSS_GAP), MAX_LEAD)
