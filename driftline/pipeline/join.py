"""Ids: which row a label belongs to, and which rows and labels have been seen before."""

import math
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from driftline.core.errors import RowError
from driftline.core.limits import MAX_TEXT
from driftline.core.state import State, Stateful, require
from driftline.inputs.values import BadValue, as_text, plain
from driftline.pipeline.options import Options
from driftline.pipeline.steps import Answers
from driftline.pipeline.window import widened_answers

# A given id is text, so that 7 and "7" meet. A row without one goes by its number.
Key = str | int
SKIP: Any = object()  # in place of the id of a rejected row


class Joined(NamedTuple):
    subjects: list[int]  # and labels: see Steps
    labels: list[float]
    keys: list[Key]  # per row that was not skipped
    new: list[int]  # the places of rows that are predicted now
    repeats: list[tuple[int, int]]  # place, and the serial of the row with the same id


class Ledger(Stateful):
    saved = ("serial", "bypassed", "repeated_rows", "repeated_labels", "expired_labels", "answers")
    resizable = ("answers",)

    def __init__(self, options: Options, slack: int) -> None:
        # The loop decides which rows expire; it may hold `slack` more than the limit for a while.
        self._options, self._slack, self._memory = options, slack, options.id_memory
        self.waiting: OrderedDict[Key, int] = OrderedDict()  # id: row number
        self.early: OrderedDict[str, float] = OrderedDict()  # id: label
        self._recent: OrderedDict[Key, int] = OrderedDict()  # id: serial
        self.serial = 0  # rows that came through here
        self.bypassed = 0  # earlier rows that did not, such as a backtest's
        self.answers = Answers.blank(0, 1)  # a ring, by serial
        self.repeated_rows = self.repeated_labels = self.expired_labels = 0

    def join(self, number: int, ids: list[Any], labels: list[tuple[int, Any, float]]) -> Joined:
        """Order a call's work. `number` is the next row's; a label is (after, id, value)."""
        subjects: list[int] = []
        values: list[float] = []
        keys: list[Key] = []
        new: list[int] = []
        repeats: list[tuple[int, int]] = []
        waiting, early, recent = self.waiting, self.early, self._recent
        memory, most_waiting, nan = self._memory, self._options.max_pending + self._slack, math.nan
        self.bypassed = bypassed = number - self.serial
        done = 0
        for after, label_id, label in [*labels, (len(ids), SKIP, math.nan)]:
            for place in range(done, after):
                key = ids[place]
                if key is SKIP:
                    continue
                if key is None:
                    key = number
                keys.append(key)
                if key in recent:
                    repeats.append((place, recent[key]))
                    continue
                new.append(place)
                subjects.append(place)
                values.append(nan)
                recent[key] = number - bypassed
                if len(recent) > memory:
                    recent.popitem(False)
                if early and str(key) in early:
                    subjects.append(number)
                    values.append(early.pop(str(key)))
                else:
                    waiting[key] = number
                    while len(waiting) > most_waiting:
                        waiting.popitem(False)
                number += 1
            done = after
            if label_id is not SKIP:
                row = waiting.pop(label_id, None)
                if row is None:
                    row = self._meet_no_waiting_id(label_id, label)
                if row is not None:
                    subjects.append(row)
                    values.append(label)
        self.serial += len(new)
        self.repeated_rows += len(repeats)
        return Joined(subjects, values, keys, new, repeats)

    def remember(self, joined: Joined, served: Answers) -> None:
        """Keep the new rows' answers, and give each repeated id the answer that it got before."""
        first = self.serial - len(joined.new)
        ring = self._ring(served.answer.shape[1])
        for place, serial in joined.repeats:
            source, at = (
                (served, joined.new[serial - first])
                if serial >= first
                else (ring, serial % self._memory)
            )
            for field, earlier in zip(served, source, strict=True):
                field[place] = earlier[at]
        if len(joined.new) == 1:
            to: Any = first % self._memory
            new: Any = joined.new[0]
        else:
            to = np.arange(first, self.serial)[-self._memory :] % self._memory
            new = np.array(joined.new[-self._memory :], np.int64)
        for field, fresh in zip(ring, served, strict=True):
            field[to] = fresh[new]

    def ids_of(self, numbers: list[int]) -> list[Key]:
        """The ids of recent rows. Rows of a backtest go by their numbers."""
        ids = {serial + self.bypassed: key for key, serial in self._recent.items()}
        ids.update((number, key) for key, number in self.waiting.items())
        return [ids.get(number, number) for number in numbers]

    def state(self) -> State:
        filled = min(self.serial, self._memory)
        return {
            **super().state(),
            "answers": {name: field[:filled] for name, field in self.answers._asdict().items()},
            "waiting": [list(self.waiting), np.fromiter(self.waiting.values(), np.int64)],
            "early": [list(self.early), np.fromiter(self.early.values(), np.float64)],
            "recent": list(self._recent),
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.waiting = _by_id(state["waiting"], np.int64)
        self.early = _by_id(state["early"], np.float64)
        filled = min(self.serial, self._memory)
        require({len(field) for field in self.answers} == {filled}, "answers are missing")
        serials = range(self.serial - filled, self.serial)
        self._recent = OrderedDict(zip(state["recent"], serials, strict=True))

    def _meet_no_waiting_id(self, key: str, label: float) -> int | None:
        """The label is for a row that goes by its number, a repeat, or early."""
        number = int(key) if key.isdecimal() and str(int(key)) == key else -1
        if number in self.waiting:
            return self.waiting.pop(number)
        if key in self._recent or number in self._recent or key in self.early:
            self.repeated_labels += 1
            return None
        self.early[key] = label
        while len(self.early) > self._options.max_early_labels:
            self.early.popitem(last=False)
            self.expired_labels += 1
        return None

    def _ring(self, outputs: int) -> Answers:
        ring = self.answers
        if ring.answer.shape[1] < outputs:
            ring = ring._replace(answer=widened_answers(ring.answer, outputs))
        if len(ring.chosen) < min(self.serial, self._memory):
            size = min(2 * self.serial, self._memory)
            ring = Answers(*(np.resize(field, (size, *field.shape[1:])) for field in ring))
        self.answers = ring
        return ring


def _by_id(saved: list[Any], dtype: type) -> OrderedDict[Any, Any]:
    ids, values = saved
    require(values.dtype == dtype and values.shape == (len(ids),), "ids and their values disagree")
    return OrderedDict(zip(ids, values.tolist(), strict=True))


def read_ids(ids: list[Any], field: str, is_label: bool) -> tuple[list[Any], list[RowError]]:
    """Ids as text, None for a row without one, and SKIP for each that is rejected."""
    keys: list[Any] = []
    rejected = []
    for index, given in enumerate(ids):
        if type(given) is str and 0 < len(given) <= MAX_TEXT:
            keys.append(given)
            continue
        if type(given) is int and given.bit_length() <= 128:
            keys.append(str(given))
            continue
        try:
            value = plain(given)
            if value is None and is_label:
                raise BadValue("a label needs the id of its row")
            keys.append(None if value is None else as_text(value))
        except BadValue as error:
            rejected.append(RowError(index, field, str(error), is_label))
            keys.append(SKIP)
    return keys, rejected
