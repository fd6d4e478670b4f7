"""Joins labels to rows: the rows that wait, their ids, and the ids seen before."""

import math
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from driftline.core.arrays import padded
from driftline.core.options import Options
from driftline.core.rows import Rows
from driftline.core.state import require, require_within
from driftline.inputs.calls import SKIP, Call
from driftline.pipeline.output import Answers
from driftline.pipeline.row_store import CLAIMED, EXPIRED, WAITING, RowStore
from driftline.state import schema
from driftline.state.schema import Id


class ServedRows(RowStore):
    """Rows that wait for a label, and the most recent ones served."""

    def waiting(self, numbers: list[int]) -> np.ndarray:
        """The slot of each of these rows if it still waits, and else -1."""
        rows = self.all()
        slots = np.searchsorted(rows.number, numbers).clip(max=self.count - 1)
        is_waiting = (rows.number[slots] == numbers) & (rows.labelled_at[slots] == WAITING)
        return np.where(is_waiting, slots, -1)

    def make_room_for_scores(self, width: int) -> None:
        """More classes need more room; under another plan `forget_scores` comes first."""
        self.rows = self.rows._replace(model_scores=padded(self.rows.model_scores, width))

    def forget_scores(self) -> None:
        self.rows = self.rows._replace(model_scores=self.rows.model_scores[:, :0].copy())

    def expire(self, count: int) -> None:
        """Give up on the oldest rows that wait."""
        status = self.rows.labelled_at[: self.count]
        status[np.flatnonzero(status == WAITING)[:count]] = EXPIRED

    def release(self) -> None:
        """Let the rows whose labels were found, but then not learned, wait again."""
        status = self.rows.labelled_at[: self.count]
        status[status == CLAIMED] = WAITING

    def with_labelled(self, labelled: Rows) -> Rows:
        """These rows and the labelled ones, each once, in the order served."""
        served = self.all()
        both = (
            labelled,
            served._replace(
                member_predictions=served.member_predictions[:, :0],
                model_scores=served.model_scores[:, :0],
            ),
        )
        rows = Rows(*map(np.concatenate, zip(*both, strict=True)))
        return rows.take(np.unique(rows.number, return_index=True)[1])

    def _needed(self, recent: int) -> np.ndarray:
        is_recent = np.arange(self.count) >= self.count - recent
        return is_recent | (self.rows.labelled_at[: self.count] == WAITING)


class Joined(Struct, gc=False):
    """A call's work in order. The first three lists have an entry for each step; see `Steps`."""

    subjects: list[int]
    labels: list[float]
    step_keys: list[Id]
    keys: list[Id]  # per row that was not skipped
    new: list[int]  # the places of the rows that are predicted now
    repeats: list[tuple[int, int]]  # place, and the number of the row with the same id
    undo: list[tuple[int, Callable[[], object]]]  # of rare changes, with the count of steps before


class IdIndex:
    def __init__(self, options: Options, most_waiting: int) -> None:
        # The engine decides which rows expire, so `most_waiting` is at least its limit.
        self._most_waiting, self._memory = most_waiting, options.id_memory
        self._most_early = options.max_early_labels
        self._waiting: OrderedDict[Id, int] = OrderedDict()  # id: row number
        self._recent: OrderedDict[Id, int] = OrderedDict()  # likewise
        self._answers = Answers.blank(0, 1)  # of the recent ids: a ring, by row number
        self.early: OrderedDict[str, float] = OrderedDict()  # id: label
        self.repeated_rows = self.repeated_labels = self.expired_labels = 0

    def join(self, call: Call, number: int) -> Joined:
        """`number` is the next row's. Follow it with `remember`."""
        joined = Joined([], [], [], [], [], [], [])
        subjects, values, step_keys, keys, new, repeats, undo = astuple(joined)
        waiting, early, recent, ids = self._waiting, self.early, self._recent, call.keys
        memory, most_waiting, nan = self._memory, self._most_waiting, math.nan
        labels, done = call.labels, 0
        arrivals: Any = labels.keys and zip(labels.after, labels.keys, labels.values.tolist())  # noqa: B905
        for after, label_id, label in [*arrivals, (len(ids), SKIP, nan)]:
            for place in range(done, after):
                key = ids[place]
                if key is SKIP:
                    continue
                if key is None:
                    key = number
                keys.append(key)
                if key in recent:
                    if number - recent[key] <= memory:
                        repeats.append((place, recent[key]))
                        continue
                    del recent[key]
                new.append(place)
                subjects.append(place)
                values.append(nan)
                step_keys.append(key)
                recent[key] = number
                if early and (text := str(key)) in early:
                    undo.append((len(subjects), partial(early.update, {text: early[text]})))
                    subjects.append(number)
                    values.append(early.pop(text))
                    step_keys.append(key)
                else:
                    waiting[key] = number
                    while len(waiting) > most_waiting:
                        oldest = [waiting.popitem(False)]
                        undo.append((len(subjects) - 1, partial(waiting.update, oldest)))
                number += 1
            done = after
            if label == label and label_id is not SKIP:
                if label_id not in waiting:
                    label_id = self._unmatched(label_id, label, number, joined)
                if label_id is not None:
                    subjects.append(waiting.pop(label_id))
                    values.append(label)
                    step_keys.append(label_id)
        return joined

    def take_back(self, joined: Joined, taken: int) -> Joined:
        """Undo `join` for all but the first steps, and return those."""
        subjects, labels, step_keys, _, new, repeats, undo = astuple(joined)
        for step in range(len(subjects), taken - 1, -1):
            if step < len(subjects) and math.isnan(labels[step]):
                self._recent.pop(step_keys[step], None)
                self._waiting.pop(step_keys[step], None)
                new.pop()
            elif step < len(subjects):
                self._waiting[step_keys[step]] = subjects[step]
            while undo and undo[-1][0] >= step:
                undo.pop()[1]()
        self._waiting = OrderedDict(sorted(self._waiting.items(), key=lambda entry: entry[1]))
        joined.repeats = [pair for pair in repeats if new and pair[0] < new[-1]]
        return joined

    def remember(self, joined: Joined, served: Answers, first: int) -> None:
        """Keep the new rows' answers, and give each repeated id the one that it got before."""
        ring = self._ring(first + len(joined.new), served.answer.shape[1])
        for place, number in joined.repeats:
            is_new = number >= first
            source = served if is_new else ring
            at = joined.new[number - first] if is_new else number % self._memory
            for field, earlier in zip(served, source, strict=True):
                field[place] = earlier[at]
        self.repeated_rows += len(joined.repeats)
        self._keep(served, joined.new, first)

    def name(self, call: Call, served: Answers, first: int, count: int) -> None:
        """Note the ids of rows whose labels go by row number, so that later calls can meet them."""
        for place in np.flatnonzero(np.isnan(call.labels.values[:count])).tolist():
            self._waiting[call.keys[place] or first + place] = first + place
            if len(self._waiting) > self._most_waiting:
                self._waiting.popitem(False)
        if call.ids is not None:
            for number, key in enumerate(call.keys[:count], first):
                self._recent.pop(key, None)
                self._recent[key or number] = number
            self._ring(first + count, served.answer.shape[1])
            self._keep(served, range(count), first)

    def ids_of(self, numbers: list[int], default: Callable[[int], Any] = int) -> list[Any]:
        """The ids of rows that wait or are recent."""
        ids = {
            number: key for known in (self._recent, self._waiting) for key, number in known.items()
        }
        return [ids[number] if number in ids else default(number) for number in numbers]

    def save(self, rows: int, outputs: int) -> schema.Ids:
        numbers = np.fromiter(self._recent.values(), np.int64)
        forgotten = int(np.searchsorted(numbers, rows - self._memory))
        numbers = numbers[forgotten:]
        return {
            "waiting": list(self._waiting),
            "waiting_numbers": np.fromiter(self._waiting.values(), np.int64),
            "recent": list(self._recent)[forgotten:],
            "recent_numbers": numbers,
            "recent_answers": self._answers.take(numbers % self._memory).widened(outputs).save(),
            "early": list(self.early),
            "early_labels": np.fromiter(self.early.values(), np.float64),
            "repeated_rows": self.repeated_rows,
            "repeated_labels": self.repeated_labels,
            "expired_labels": self.expired_labels,
        }

    def load(self, saved: schema.Ids, rows: int, outputs: int) -> None:
        numbers = saved["recent_numbers"]
        self._waiting = _by_id(saved["waiting"], saved["waiting_numbers"], np.int64)
        self._recent = _by_id(saved["recent"], numbers, np.int64)
        self.early = _by_id(saved["early"], saved["early_labels"], np.float64)
        require_within(numbers, 0, rows, "the row of an id")
        answers = Answers.load(saved["recent_answers"], len(numbers), outputs)
        if len(numbers):
            for field, values in zip(self._ring(rows, outputs), answers, strict=True):
                field[numbers % self._memory] = values
        self.repeated_rows, self.repeated_labels = saved["repeated_rows"], saved["repeated_labels"]
        self.expired_labels = saved["expired_labels"]

    def _unmatched(self, key: str, label: float, rows: int, joined: Joined) -> int | None:
        """The label is for a row that goes by its number, which is returned; a repeat; or early."""
        number = int(key) if key.isdecimal() and str(int(key)) == key else -1
        if number in self._waiting:
            return number
        seen = max(self._recent.get(key, -math.inf), self._recent.get(number, -math.inf))
        steps = len(joined.subjects)
        if rows - seen <= self._memory or key in self.early:
            joined.undo.append(
                (steps, partial(setattr, self, "repeated_labels", self.repeated_labels))
            )
            self.repeated_labels += 1
            return None
        self.early[key] = label
        joined.undo.append((steps, partial(self.early.pop, key, None)))
        while len(self.early) > self._most_early:
            self.early.popitem(last=False)
            self.expired_labels += 1
        return None

    def _keep(self, served: Answers, places: Any, first: int) -> None:
        to: Any
        if len(places) == 1:
            to, places = first % self._memory, places[0]
        else:
            to = np.arange(first, first + len(places))[-self._memory :] % self._memory
            places = np.array(places[-self._memory :], np.int64)
        ring = self._answers
        ring.answer[to], ring.chosen[to] = served.answer[places], served.chosen[places]
        ring.version[to], ring.classes[to] = served.version[places], served.classes[places]
        while len(self._recent) > self._memory:
            self._recent.popitem(False)

    def _ring(self, rows: int, outputs: int) -> Answers:
        ring = self._answers.widened(outputs)
        if len(ring.chosen) < min(rows, self._memory):
            size = min(2 * rows, self._memory)
            ring = Answers(*(np.resize(field, (size, *field.shape[1:])) for field in ring))
        self._answers = ring
        return ring


def _by_id(ids: list[Any], values: np.ndarray, dtype: type) -> OrderedDict[Any, Any]:
    require(values.dtype == dtype and values.shape == (len(ids),), "ids and their values disagree")
    return OrderedDict(zip(ids, values.tolist(), strict=True))
