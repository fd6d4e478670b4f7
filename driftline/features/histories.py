"""Writes each row's history features as it is served, and follows the labels as they come."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from driftline.core.entities import Plan
from driftline.core.rows import Layout, Rows
from driftline.core.state import State, like, require, require_within
from driftline.features import entity, words
from driftline.features.calendar import CYCLES, DATE_PARTS, write_dates, zone
from driftline.features.entity import EntityHistory
from driftline.features.key_table import key_hashes
from driftline.features.words import WordModel

LEAST_KEYS = 2_048  # of an entity, however small the budget
_PIECE = 16_384  # rows


def feature_names(plan: Plan, layout: Layout) -> tuple[str, ...]:
    names, labels = layout.names, layout.labels or tuple(range(layout.classes))
    return (
        *(name for one in plan.entities for name in entity.feature_names(one, plan, names, labels)),
        *(f"time.{part}" for part in DATE_PARTS if plan.is_timed),
        *words.feature_names(plan, labels),
    )


class Histories:
    """Those of `layout.plan`. What `before` has of them goes on; the rest is `new`."""

    def __init__(self, layout: Layout, before: "Histories | None" = None) -> None:
        self.plan = plan = layout.plan
        self._zone = zone(layout.timezone)
        self.evicted: int = before.evicted if before else 0
        self.entities, first = list[EntityHistory](), 0
        for one in plan.entities:
            self.entities.append(EntityHistory(one, plan, first))
            first += len(entity.feature_names(one, plan, layout.names, tuple(range(plan.classes))))
        self._first_date_part = first
        self.words = WordModel(plan) if plan.has_words else None
        self._new: list[EntityHistory | WordModel | None] = [*self.entities, self.words]
        self.continues = before is not None and _has_same_basis(plan, before.plan)
        if before and self.continues:
            self._take_over(before)

    @property
    def keys(self) -> int:
        return sum(len(history.table) for history in self.entities if history.entity.columns)

    @property
    def bytes(self) -> int:
        return sum(len(history.table) * history.table.key_bytes for history in self.entities)

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        """Work through interleaved steps, as `Model.run` does."""
        self._run([*self.entities, self.words], rows, slots, labels)

    def catch_up(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        """Let the new histories alone work through steps that the others have taken."""
        self._run(self._new, rows, slots, labels)

    def peek(self, rows: Rows, in_sequence: bool) -> None:
        slots, labels = np.arange(rows.size), np.full(rows.size, np.nan)
        for history in self.entities:
            table = history.table.subset(key_hashes(rows.x, history.setup.columns))
            history.run(table, rows, slots, labels, self._zone, in_sequence)
        self._run([self.words], rows, slots, labels)

    def evict(self, budget: float) -> None:
        """Small tables keep all their keys, and the large ones share what is left equally."""
        tables = [history.table for history in self.entities]
        tables.sort(key=lambda table: len(table) * table.key_bytes)
        for done, table in enumerate(tables):
            room = int(budget / (len(tables) - done) / table.key_bytes)
            self.evicted += table.evict(max(room, LEAST_KEYS))
            budget -= len(table) * table.key_bytes

    def save(self) -> State:
        return {
            "plan": self.plan.save(),
            "tables": [history.table.save() for history in self.entities],
            "word_weights": self.words and self.words.weights,
            "evicted_keys": self.evicted,
        }

    def load(self, saved: State) -> None:
        for history, table in zip(self.entities, saved["tables"], strict=True):
            history.table.load(table)
        if self.words:
            self.words.weights = like(self.words.weights, saved["word_weights"], "word weights")
        self.evicted = int(saved["evicted_keys"])

    def _take_over(self, before: "Histories") -> None:
        tables = {history.entity: history.table for history in before.entities}
        for history in self.entities:
            if history.entity in tables:
                history.table = tables[history.entity]
                self._new.remove(history)
        if self.words and before.words:
            self.words.weights = before.words.weights
            self._new.remove(self.words)

    def _run(
        self,
        parts: list[EntityHistory | WordModel | None],
        rows: Rows,
        slots: np.ndarray,
        labels: np.ndarray,
    ) -> None:
        for part in parts:
            if isinstance(part, EntityHistory):
                part.run(part.table, rows, slots, labels, self._zone, True)
            elif part:
                part.run(rows.words, rows.entity_features, slots, labels)
        if self.plan.is_timed:
            write_dates(self._zone, rows.time, slots, rows.entity_features, self._first_date_part)


def loaded_plan(saved: Any, layout: Layout) -> Plan:
    """Kernels index by it, so it must fit the columns and classes."""
    plan = msgspec.convert(saved, Plan)
    for one in plan.entities:
        require_within(np.array(one.columns + one.numbers), 0, layout.width, "an entity's column")
        require(len(one.half_lives) == 4 and min(one.half_lives) > 0, "a half-life is amiss")
        require(set(one.cycles) <= CYCLES.keys(), "an entity has an unknown cycle")
    if plan.entities:
        require(0 <= plan.classes <= layout.classes, "the histories have too many classes")
        require(len(plan.names) == len(feature_names(plan, layout)), "the histories are uneven")
    return plan if plan.entities else Plan()


def moved_features(features: np.ndarray, old: tuple[str, ...], new: tuple[str, ...]) -> np.ndarray:
    """Under other names; missing for those that the old ones lack."""
    moved = np.full((len(features), len(new)), np.nan, np.float32)
    kept = [place for place, name in enumerate(new) if name in old]
    sources = [old.index(new[place]) for place in kept]
    for start in range(0, len(moved), _PIECE):  # each is copied first
        moved[start : start + _PIECE, kept] = features[start : start + _PIECE, sources]
    return moved


def _has_same_basis(plan: Plan, other: Plan) -> bool:
    """Whether a history means the same under both."""
    bases = [
        replace(one, entities=one.entities[: not one.classes], names=(), has_words=False)
        for one in (plan, other)
    ]
    return bases[0] == bases[1]
