"""The blend: hands each run of steps to the members, then to the mixer."""

import copy
from typing import Self

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.models.base import Model, Training
from driftline.models.blend.booster import Booster, ChangeBooster
from driftline.models.blend.context import Context
from driftline.models.blend.echo import Echo
from driftline.models.blend.forest import Forest
from driftline.models.blend.inputs import NOTES, gather
from driftline.models.blend.member import Member, Steps
from driftline.models.blend.memory import LONGEST_RUN, Memory
from driftline.models.blend.mixer import Mixer
from driftline.models.blend.neighbours import Neighbours
from driftline.models.blend.network import Network
from driftline.models.blend.sequence import ClassSequence, NumberSequence

T = dict(most=8000)
# The members in the order of their votes, and the weights with which those start.
FOR_CLASSES: dict[type[Member], tuple[float, ...]] = {
    Booster: (0.1, 0.15),
    Forest: (0.15, 0.15),
    Neighbours: (0.05, 0.05),
    Network: (0.15, 0.2),
    ClassSequence: (0, 0, 0, 0, 0),
    Echo: (0, 0, 0),
}
FOR_NUMBERS: dict[type[Member], tuple[float, ...]] = {
    Booster: (0, 0.1),
    Forest: (0.1, 0.1),
    Neighbours: (0.1, 0.1),
    Network: (0.1, 0.1),
    ChangeBooster: (0.1, 0.1),
    NumberSequence: (0.1, 0, 0, 0, 0, 0, 0, 0, 0, 0),
}


class Blend(Model):
    """Boosted trees, a forest, a network, neighbours and the labels' order, weighed online."""

    name = "auto"
    online = True
    memo_rows = 20
    note_count = NOTES

    def reset(self) -> None:
        super().reset()
        self.memory, self.context = Memory(), Context()
        self.members: list[Member] = []

    def start(self, layout: Layout, seed: int) -> Self:
        cast = FOR_CLASSES if layout.classes else FOR_NUMBERS
        self.members, weights = [], []
        for kind, start in cast.items():
            self.members.append(kind(len(weights), seed))
            weights += start
        self.mixer = Mixer(np.array(weights, float), layout.classes > 0)
        return super().start(layout, seed)

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        for part in (self.memory, *self.members):
            part.grow(layout)

    @property
    def boosters(self) -> list[Booster]:
        return [member for member in self.members if isinstance(member, Booster)]

    def fit(self, training: Training) -> None:
        rows = training.rows
        slots, weights = _thinned(training.weights, T["most"], training.seed)
        x = gather(rows.notes, rows.x, slots)
        for booster in self.boosters:
            booster.fit(x, rows.y[slots], weights, training.seed)

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        start = 0
        while start < len(slots):
            stop, room = min(start + LONGEST_RUN, len(slots)), self.memory.until_refresh
            due = False
            if room <= stop - start:
                learnt = np.flatnonzero(~np.isnan(labels[start:stop]))
                if due := room <= len(learnt):
                    stop = start + int(learnt[room - 1]) + 1
            self._advance(rows, slots[start:stop], labels[start:stop], lasting=True)
            if due:
                self._refresh()
            start = stop

    def _advance(self, rows: Rows, slots: np.ndarray, labels: np.ndarray, lasting: bool) -> None:
        known = np.empty(len(slots), np.int64)
        self.memory.admit(rows, slots, labels, known)
        steps = Steps(_NO_INPUTS, labels, known, slots, rows.memo, self.layout.classes > 0, lasting)
        self.context.run(rows, steps, self.memory)
        steps = Steps(gather(rows.notes, rows.x, slots), *steps[1:])
        self.memory.store(steps)
        for member in self.members:
            member.run(steps, self.memory)
        self.mixer.run(steps, rows.answer)

    def _refresh(self) -> None:
        self.memory.refresh(self.boosters[0].trees.gains)
        for member in self.members:
            member.refresh(self.memory)

    def predict(self, x: np.ndarray) -> np.ndarray:
        rows = Rows.blank(len(x), self.layout, self.memo_rows, self.note_count)._replace(
            x=np.ascontiguousarray(x)
        )
        if not self.memory.count:
            return self.checked_answers(rows)
        rows.number[:] = self.memory.recent.number.max() + 1
        self._advance(rows, np.arange(len(x)), rows.y, lasting=False)
        return rows.answer

    def checked_answers(self, rows: Rows) -> np.ndarray:
        memo = np.empty((rows.size, Booster.votes, self.layout.outputs), np.float32)
        self.boosters[0].run(self._steps_of(rows, np.full(rows.size, np.nan), memo), self.memory)
        votes = memo[:, 0].astype(np.float64)
        return np.exp(votes) / np.exp(votes).sum(1, keepdims=True) if self.layout.classes else votes

    def rival_answers(self, rows: Rows) -> np.ndarray:
        return self.checked_answers(rows)

    def _steps_of(self, rows: Rows, labels: np.ndarray, memo: np.ndarray) -> Steps:
        slots = np.arange(rows.size)
        x = gather(rows.notes, rows.x, slots)
        return Steps(x, labels, slots, slots, memo, self.layout.classes > 0, False)

    def succeed(self, previous: Self, unseen: Rows) -> None:
        self.memory, self.context, self.mixer = copy.deepcopy(
            (previous.memory, previous.context, previous.mixer)
        )
        self.members = [
            own if isinstance(own, Booster) else copy.deepcopy(inherited)
            for own, inherited in zip(self.members, previous.members, strict=True)
        ]
        self.grow(self.layout)
        steps = self._steps_of(unseen, unseen.y, unseen.memo)
        for booster in self.boosters:
            booster.run(steps, self.memory)

    def state(self):
        members = {type(member).__name__: member.state() for member in self.members}
        return {
            "memory": self.memory.state(),
            "context": self.context.state(),
            "mixer": self.mixer.state(),
            **members,
        }

    def restore(self, state) -> None:
        self.memory.restore(state["memory"])
        self.context.restore(state["context"])
        self.mixer.restore(state["mixer"])
        for member in self.members:
            member.restore(state[type(member).__name__])


_NO_INPUTS = np.zeros((0, 0), np.float32)


def _thinned(weights: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` rows, drawn by their weights and weighed up to match."""
    chance = (
        np.minimum(weights * (most / weights.sum()), 1)
        if len(weights) > most
        else np.ones(len(weights))
    )
    marks = np.floor(np.cumsum(chance) + np.random.default_rng(seed).random())
    slots = np.flatnonzero(np.diff(marks, prepend=0))
    weights = weights[slots] / chance[slots]
    return slots, weights / weights.mean()
