"""The parts of the blend that learn online. They pass from each version to the next."""

import copy

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful
from driftline.models.blend.booster import Booster, ChangeBooster
from driftline.models.blend.context import Context
from driftline.models.blend.echo import Echo
from driftline.models.blend.inputs import NOTES, gather
from driftline.models.blend.member import Member, Steps
from driftline.models.blend.memory import LONGEST_RUN, Memory
from driftline.models.blend.mixer import Mixer
from driftline.models.blend.neighbours import Neighbours
from driftline.models.blend.network import Network
from driftline.models.blend.prototypes import Prototypes
from driftline.models.blend.sequence import ClassSequence, NumberSequence

# The members, in the order of their votes.
FOR_CLASSES = (Booster, Prototypes, Neighbours, Network, Echo, ClassSequence)
FOR_NUMBERS = (Booster, ChangeBooster, Neighbours, Network, NumberSequence)


def seats(classes: int) -> list[tuple[type[Member], range]]:
    """Each kind of member, with the rows of the memo that hold its votes."""
    seated: list[tuple[type[Member], range]] = []
    first = 0
    for kind in FOR_CLASSES if classes else FOR_NUMBERS:
        seated.append((kind, range(first, first + len(kind.start_weights))))
        first += len(kind.start_weights)
    return seated


class Panel(Stateful):
    saved = ("seed", "memory", "context", "mixer")

    def __init__(self, layout: Layout, seed: int, without: str | None) -> None:
        self.seed, self.memory, self.context = seed, Memory(), Context()
        seated = seats(layout.classes)
        self.members = [k(rows[0], seed) for k, rows in seated if not issubclass(k, Booster)]
        heard = [(kind, rows) for kind, rows in seated if kind.name != without]
        self.mixer = Mixer(
            np.concatenate([rows for _, rows in heard]),
            np.concatenate([kind.start_weights for kind, _ in heard]),
        )
        self._takes_notes = without != "context"
        self.grow(layout)

    def grow(self, layout: Layout) -> None:
        self.memory.grow(layout)
        self.context.grow(self.memory)
        for member in self.members:
            member.grow(layout)

    def run(
        self, boosters: list[Booster], rows: Rows, slots: np.ndarray, labels: np.ndarray
    ) -> None:
        """Cut the steps into runs that fit the memory, and that end where a refresh is due."""
        start = 0
        while start < len(slots):
            stop, wait = min(start + LONGEST_RUN, len(slots)), self.memory.until_refresh
            if wait <= stop - start:
                learnt = np.flatnonzero(~np.isnan(labels[start:stop]))
                stop = start + int(learnt[wait - 1]) + 1 if wait <= len(learnt) else stop
            due = self.memory.count + wait
            self.advance(boosters, rows, slots[start:stop], labels[start:stop], in_sequence=True)
            if self.memory.count == due:
                self.refresh(boosters)
            start = stop

    def peek(self, boosters: list[Booster], rows: Rows, in_sequence: bool) -> None:
        twin = self
        if in_sequence := in_sequence and rows.size > 1:
            twin = copy.copy(self)
            twin.context = self.context.for_peek()
            twin.members = [member.for_peek() for member in self.members]
        twin.advance(boosters, rows, np.arange(rows.size), np.full(rows.size, np.nan), in_sequence)

    def advance(
        self,
        boosters: list[Booster],
        rows: Rows,
        slots: np.ndarray,
        labels: np.ndarray,
        in_sequence: bool,
    ) -> None:
        memory = self.memory
        x = np.empty((len(slots), NOTES + rows.x.shape[1]), np.float32)
        known = np.empty(len(slots), np.int64)
        labels = labels - memory.origin if memory.origin else labels
        steps = Steps(
            x, labels, known, slots, rows.member_predictions, memory.classes > 0, in_sequence
        )
        memory.admit(rows, steps)
        if self._takes_notes:
            self.context.run(rows, steps, memory)
        gather(rows.history_features, rows.x, slots, x)
        memory.store(steps)
        for member in (*boosters, *self.members):
            member.run(steps, memory)
        self.mixer.run(steps, rows.answer, memory.origin)

    def refresh(self, boosters: list[Booster]) -> None:
        origin = self.memory.origin
        self.memory.refresh(boosters[0].trees.gains)
        self.context.shift(origin - self.memory.origin)
        for member in self.members:
            member.refresh(self.memory)

    def state(self) -> State:
        return super().state() | {member.name: member.state() for member in self.members}

    def restore(self, state: State) -> None:
        super().restore(state)
        for member in self.members:
            member.restore(state[member.name])
