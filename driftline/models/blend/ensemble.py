"""The parts of the blend that learn online. They pass from each version to the next."""

from collections.abc import Sequence

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful
from driftline.features.history import MAX_BATCH, History
from driftline.models.blend.booster import Booster, ChangeBooster
from driftline.models.blend.buffer import ReplayBuffer, keep_labelled
from driftline.models.blend.consensus import RecentConsensus
from driftline.models.blend.member import Member, MemberSteps, inputs_of
from driftline.models.blend.mixer import Mixer
from driftline.models.blend.neighbours import Neighbours
from driftline.models.blend.prototypes import Prototypes
from driftline.models.blend.replay_network import ReplayNetwork
from driftline.models.blend.rule import Rule
from driftline.models.blend.sequence import ClassSequence, NumberSequence

FOR_CLASSES = (Booster, Prototypes, Neighbours, ReplayNetwork, RecentConsensus, ClassSequence)
FOR_NUMBERS = (Booster, ChangeBooster, Neighbours, ReplayNetwork, NumberSequence)


def member_slices(classes: int) -> dict[type[Member], range]:
    """Each kind of member, with the places of its predictions in `Rows.member_predictions`."""
    slices, first = dict[type[Member], range](), 0
    for kind in FOR_CLASSES if classes else FOR_NUMBERS:
        slices[kind] = range(first, first := first + len(kind.start_weights))
    return slices


class OnlineEnsemble(Stateful):
    saved = ("seed", "history", "buffer", "mixer")

    def __init__(self, layout: Layout, seed: int, without: str | None) -> None:
        self.seed, self.history = seed, History(enabled=without != "context")
        self.buffer = ReplayBuffer(self.history)
        slices = member_slices(layout.classes)
        self.members = [k(slices[k].start, seed) for k in slices if not issubclass(k, Booster)]
        active = [kind for kind in slices if kind.name != without]
        self.mixer = Mixer(
            np.concatenate([slices[kind] for kind in active]),
            np.concatenate([kind.start_weights for kind in active]),
        )
        self.rule, self._has_rule = Rule(), layout.classes > 0 and without != "rule"
        self.grow(layout)

    def grow(self, layout: Layout) -> None:
        self.history.grow(layout)
        self.buffer.grow(layout)
        self.rule.grow(layout)
        for member in self.members:
            member.grow(layout)

    def run(
        self,
        boosters: list[Booster],
        rows: Rows,
        slots: np.ndarray,
        labels: np.ndarray,
        is_resting: bool = False,
    ) -> None:
        """Cut the steps into batches that fit the history, and that end where a refresh is due.

        While it rests, it only keeps the newest rows, so that it can take up again at once.
        """
        start, members = 0, [] if is_resting else [*boosters, *self.members]
        while start < len(slots):
            stop, wait = min(start + MAX_BATCH, len(slots)), self.buffer.until_refresh
            if wait <= stop - start:
                learnt = np.flatnonzero(~np.isnan(labels[start:stop]))
                stop = start + int(learnt[wait - 1]) + 1 if wait <= len(learnt) else stop
            due = self.history.count + wait
            self._advance(self.history, members, rows, slots[start:stop], labels[start:stop])
            if self.history.count == due and not is_resting:
                self.refresh(boosters)
            start = stop

    def refresh(self, boosters: list[Booster]) -> None:
        self.buffer.refresh(boosters[0].trees.gains)
        for member in self.members:
            member.refresh(self.buffer)

    def peek(self, boosters: list[Booster], rows: Rows, in_sequence: bool) -> None:
        history, members = self.history, [*boosters, *self.members]
        if in_sequence := in_sequence and rows.size > 1:
            history, members = history.for_peek(), [member.for_peek() for member in members]
        slots, labels = np.arange(rows.size), np.full(rows.size, np.nan)
        self._advance(history, members, rows, slots, labels, in_sequence)

    def state(self) -> State:
        members = {member.name: member.state() for member in self.members}
        return super().state() | members | {"rule": self.rule.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        for member in self.members:
            member.restore(state[member.name])
        if state["rule"]:  # an earlier format had none
            self.rule.restore(state["rule"])

    def _advance(
        self,
        history: History,
        members: Sequence[Member],
        rows: Rows,
        slots: np.ndarray,
        labels: np.ndarray,
        in_sequence: bool = True,
    ) -> None:
        labels = labels - history.origin if history.origin else labels
        known = history.run(rows, slots, labels, in_sequence)
        if not members:
            is_label = labels == labels
            slots, labels, known = slots[is_label], labels[is_label], known[is_label]
        x, classify = inputs_of(rows, slots), history.classes > 0
        keep_labelled(self.buffer.x, x, labels, known)
        steps = MemberSteps(x, labels, known, slots, rows.member_predictions, classify, in_sequence)
        for member in members:
            member.run(steps, self.buffer)
        if members:
            self.mixer.run(steps, rows.answer, history.origin)
        if members and self._has_rule:
            self.rule.run(steps, self.buffer, rows)
