"""The engine's per-row work, before and after the model's: joining labels, recording answers."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel, monomorphic
from driftline.core.rows import Rows
from driftline.core.state import new_record
from driftline.pipeline.output import Answers
from driftline.pipeline.row_store import CLAIMED, WAITING

# What answers: the model, the labels' running mean, or a fixed stand-in.
MODEL, RUNNING_MEAN, STAND_IN = range(3)
DONE, NEW_COLUMN, NEW_CLASS, CHECKPOINT = range(4)

BatchArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # x, time, widths and words


def new_counters() -> np.ndarray:
    return new_record(
        rows=0,
        labels=0,
        dropped_labels=0,  # their rows had expired
        last_label=np.nan,
        last_time=np.nan,  # of the last row that had one
        label_time=-np.inf,  # the newest time among the labelled rows
    )


class Steps(NamedTuple):
    """Predictions and labels in the order in which they happen."""

    subject: np.ndarray  # a prediction's row in the batch; a label's row number in the stream
    label: np.ndarray  # NaN for a prediction


def interleave(rows: int, label_rows: np.ndarray, labels: np.ndarray, after: np.ndarray) -> Steps:
    """Steps for a batch in which label j comes once `after[j]` rows are predicted."""
    places = after + np.arange(len(after))
    steps = Steps(np.empty(rows + len(after), np.int64), np.full(rows + len(after), np.nan))
    steps.subject[places], steps.label[places] = label_rows, labels
    steps.subject[np.isnan(steps.label)] = np.arange(rows)
    return steps


@monomorphic
@kernel
def match(
    pending: Rows,
    count: int,
    counters: np.ndarray,
    batch: BatchArrays,
    steps: Steps,
    start: int,
    codes: np.ndarray,
    stop: tuple[float, float, float, bool],
) -> tuple[int, int, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Take steps from `start` until the engine must act: store new rows, find those of labels.

    Returns where and why it stopped, and per step taken its slot, label and row in the batch.
    """
    x, time, widths, words = batch
    stop_rows, stop_labels, stop_time, started = stop
    totals = counters[0]
    rows, labelled = totals.rows, totals.labels
    room = int(min(len(steps.label) - start, stop_rows - rows + stop_labels - labelled))
    slots, labels, places = np.empty(room, np.int64), np.empty(room), np.empty(room, np.int64)
    taken, position, why = 0, start, DONE
    while position < len(steps.label) and why == DONE:
        subject, label = steps.subject[position], steps.label[position]
        if np.isnan(label):
            if widths[subject] > pending.x.shape[1]:
                why = NEW_COLUMN
                break
            if not np.isnan(time[subject]):
                totals.last_time = time[subject]
            slot = count
            _store(pending, slot, x, subject, totals.last_time, rows)
            for column in range(pending.words.shape[1]):
                pending.words[slot, column] = words[subject, column] if words.shape[1] else 0
            count += 1
            rows += 1
        else:
            slot = _find(pending.number, count, subject)
            if slot < 0 or pending.labelled_at[slot] != WAITING:
                totals.dropped_labels += 1
                position += 1
                continue
            if len(codes):
                label = codes[int(label)]
            if not started or (len(codes) and label < 0):
                why = NEW_CLASS
                break
            pending.labelled_at[slot] = CLAIMED
            labelled += 1
            if pending.time[slot] > totals.label_time:
                totals.label_time = pending.time[slot]
            if labelled >= stop_labels or pending.time[slot] >= stop_time:
                why = CHECKPOINT
        slots[taken], labels[taken], places[taken] = slot, label, subject
        taken += 1
        position += 1
        if rows >= stop_rows:
            why = CHECKPOINT
    return position, why, (slots[:taken], labels[:taken], places[:taken])


@monomorphic
@kernel(lean=True)
def record(
    pending: Rows,
    window: Rows,
    count: int,
    counters: np.ndarray,
    taken: tuple[np.ndarray, np.ndarray, np.ndarray],
    serving: tuple[int, int, int, np.ndarray, np.ndarray, np.ndarray],
    served: Answers,
    is_replay: bool,
) -> tuple[int, int]:
    """Record what was served, and move labelled rows to the window. Returns how many of each.

    In a replay `served` already has the answers, which stand whatever the model says now.
    """
    slots, labels, places = taken
    source, version, classes, sums, stand_in, preference = serving
    answer, totals = pending.answer, counters[0]
    labelled = 0
    for step in range(len(slots)):
        slot, label = slots[step], labels[step]
        if not np.isnan(label):
            pending.y[slot], pending.labelled_at[slot] = label, totals.rows
            _copy(pending, slot, window, count + labelled)
            sums[int(label) if classes else 0] += 1.0 if classes else label
            totals.last_label = label
            totals.labels += 1
            labelled += 1
            continue
        total = 0.0
        for k in range(answer.shape[1]):
            total += answer[slot, k]
        if source != MODEL or not np.isfinite(total):
            for k in range(answer.shape[1]):
                answer[slot, k] = stand_in[k] if source == STAND_IN else sums[k] / totals.labels
        chosen = answer[slot, 0]
        if classes and not np.isnan(chosen):
            best = 0
            for k in range(1, classes):
                if answer[slot, k] * preference[k] > answer[slot, best] * preference[best]:
                    best = k
            chosen = float(best)
        place = places[step]
        if not is_replay:
            served.chosen[place], served.version[place] = chosen, version
            served.classes[place] = classes
            for k in range(answer.shape[1]):
                served.answer[place, k] = answer[slot, k]
        for k in range(answer.shape[1]):
            answer[slot, k] = served.answer[place, k]
        pending.chosen[slot], pending.version[slot] = served.chosen[place], served.version[place]
        pending.last_label[slot] = totals.last_label
        totals.rows += 1
    return len(slots) - labelled, labelled


@kernel(inner=True)
def _find(numbers: np.ndarray, count: int, wanted: int) -> int:
    # Recent rows lie side by side, so the first guess is nearly always right.
    low, high = 0, count - 1
    guess = high - (numbers[high] - wanted) if count else -1
    if 0 <= guess < count and numbers[guess] == wanted:
        return guess
    while low < high:
        middle = (low + high) // 2
        if numbers[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if count and numbers[low] == wanted else -1


@kernel(inner=True)
def _store(rows: Rows, slot: int, x: np.ndarray, place: int, time: float, number: int) -> None:
    for column in range(rows.x.shape[1]):
        rows.x[slot, column] = x[place, column]
    for k in range(rows.answer.shape[1]):
        rows.answer[slot, k] = np.nan
        for member in range(rows.member_predictions.shape[1]):
            rows.member_predictions[slot, member, k] = np.nan
    for column in range(rows.history_features.shape[1]):
        rows.history_features[slot, column] = np.nan
    for column in range(rows.entity_features.shape[1]):
        rows.entity_features[slot, column] = np.nan
    for column in range(rows.model_scores.shape[1]):
        rows.model_scores[slot, column] = np.nan
    rows.time[slot], rows.number[slot] = time, number
    rows.y[slot], rows.labelled_at[slot] = np.nan, WAITING


@kernel(inner=True)
def _copy(source: Rows, at: int, target: Rows, to: int) -> None:
    for column in range(source.x.shape[1]):
        target.x[to, column] = source.x[at, column]
    for k in range(source.answer.shape[1]):
        target.answer[to, k] = source.answer[at, k]
    for column in range(source.history_features.shape[1]):
        target.history_features[to, column] = source.history_features[at, column]
    for column in range(source.entity_features.shape[1]):
        target.entity_features[to, column] = source.entity_features[at, column]
    for column in range(source.words.shape[1]):
        target.words[to, column] = source.words[at, column]
    target.time[to], target.number[to] = source.time[at], source.number[at]
    target.chosen[to], target.version[to] = source.chosen[at], source.version[at]
    target.last_label[to], target.y[to] = source.last_label[at], source.y[at]
    target.labelled_at[to] = source.labelled_at[at]
