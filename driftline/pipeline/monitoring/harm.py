"""Whether a drift hurts the model: measured where labels have come, and estimated until then."""

import math

import numpy as np

from driftline.core.rows import Rows
from driftline.pipeline.events import Drift, Harm, Measure
from driftline.pipeline.monitoring.recent import row_errors
from driftline.pipeline.monitoring.shifts import percent

# Chosen by hand.
_LEAST_LABELS = 30
_MOST_BEFORE = 2_000
_BANDS = 8  # of confidence, each with its own error rate
_EXAMPLES = 5
_SURE = 2.0  # standard errors


def add_harm(drift: Drift, served: Rows, labelled: Rows, classes: int) -> None:
    recent = served.take(slice(max(drift.since - int(served.number[0]), 0), None))
    unproven = None if drift.source == "errors" else recent
    drift.harm = harm = assess(labelled, classes, drift.since, unproven)
    if harm:
        drift.summary += f" {harm.summary}"
    if drift.source == "errors" and not drift.shifts:
        errors = np.where(labelled.number >= drift.since, row_errors(labelled, classes), 0)[::-1]
        worst = np.argsort(-errors, kind="stable")[:_EXAMPLES]
        drift.examples = labelled.number[::-1][worst[errors[worst] > 0]].tolist()
        if harm and harm.after > harm.before:
            drift.size = round((harm.after - harm.before) / (1 if classes else harm.after), 3)


def assess(labelled: Rows, classes: int, since: int, unproven: Rows | None = None) -> Harm | None:
    """`unproven` holds the rows served since, unless it was the errors that raised the alarm."""
    errors = row_errors(labelled, classes)
    is_known = ~np.isnan(errors)
    if unproven is None and labelled.size:
        # The few errors that tipped the alarm would overstate the harm.
        since = min(since, int(labelled.number[-_LEAST_LABELS:].min()))
    earlier = np.flatnonzero(is_known & (labelled.number < since))[-_MOST_BEFORE:]
    before, after = errors[earlier], errors[is_known & (labelled.number >= since)]
    if len(before) < _LEAST_LABELS:
        return None
    if unproven is None:
        return _measured(before, after, classes, is_proven=True) if len(after) else None
    if len(after) >= max(_LEAST_LABELS, unproven.size // 4):
        return _measured(before, after, classes, is_proven=False)
    confidence = _confidence(unproven.answer, unproven.chosen) if classes else np.zeros(0)
    if not len(confidence):
        return None
    known = _confidence(labelled.answer[earlier], labelled.chosen[earlier])
    return _estimated(before, known, confidence)


def _measured(before: np.ndarray, after: np.ndarray, classes: int, is_proven: bool) -> Harm:
    old, new = float(before.mean()), float(after.mean())
    hurts = (is_proven and new > old) or _is_higher(before, after)
    figures = f"{percent(old)} → {percent(new)}" if classes else f"{old:.4g} → {new:.4g}"
    measure: Measure = "error rate" if classes else "mean absolute error"
    summary = f"{'It hurts the model' if hurts else 'No harm is evident'}: {measure} {figures}."
    return Harm("labels", measure, old, new, hurts, summary)


def _estimated(errors: np.ndarray, known: np.ndarray, confidence: np.ndarray) -> Harm:
    """Calibrate the model's confidence on the errors before, and read off the rate to expect."""
    bands = np.array_split(np.argsort(known, kind="stable"), min(_BANDS, len(known) // 15))
    centres, rates = ([values[band].mean() for band in bands] for values in (known, errors))
    # Below any confidence seen so far, the model is taken at its word.
    centres, rates = [0.0, *centres], [1.0, *rates]
    before, after = np.interp(known, centres, rates), np.interp(confidence, centres, rates)
    old, hurts = float(errors.mean()), _is_higher(before, after)
    new = min(max(old + float(after.mean() - before.mean()), 0.0), 1.0)
    summary = (
        f"{'It probably hurts: the' if hurts else 'The'} model's probabilities suggest an error "
        f"rate of {percent(old)} → {percent(new)}, but cannot see a change in the labels alone."
    )
    return Harm("estimate", "error rate", old, new, hurts, summary)


def _confidence(answers: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The probability of the class served, for the rows that were given one."""
    rows = np.flatnonzero(~np.isnan(chosen))
    return np.nan_to_num(answers[rows, chosen[rows].astype(np.int64)])


def _is_higher(before: np.ndarray, after: np.ndarray) -> bool:
    error = math.sqrt(before.var() / len(before) + max(before.var(), after.var()) / len(after))
    rise = after.mean() - before.mean()
    return bool(rise > _SURE * error and rise > 0.02 * before.mean())
