"""Now and then, looks for entities in the labelled rows, and starts the histories that are new."""

from typing import NamedTuple, TypeVar

import numpy as np

from driftline.core.budget import parse_bytes
from driftline.core.entities import Plan, is_searched, named_keys
from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.core.sample import Sample
from driftline.features.histories import Histories, moved_features
from driftline.features.planning import planned
from driftline.features.search import MAX_ENTITIES, Key, Search
from driftline.models import Model
from driftline.pipeline.row_store import WAITING
from driftline.pipeline.steps import interleave

# Chosen by hand.
FIRST_REVIEW, GROWTH, LONGEST_WAIT = 256, 3, 2_000_000  # labels
SEARCHED_ROWS, SEARCHED_CELLS = 65_536, 2_000_000  # the newest labelled
REPLAYED_ROWS = 100_000  # likewise, from which a new history starts
SETTLED = 30_000  # labels; after a plan made on so many, entities are only added
LONG_STREAM = 32_768  # labels, from which a long memory pays with no entity at all
LEAST_TEXTS = 50  # distinct ones, for words to be worth a model


Stored = TypeVar("Stored", Rows, Sample)


class Review(NamedTuple):
    plan: Plan
    remarks: list[str]


def next_review(labels: int) -> int:
    if labels < LONG_STREAM < GROWTH * labels:
        return LONG_STREAM
    return max(min(GROWTH * labels, labels + LONGEST_WAIT), FIRST_REVIEW)


def wants_histories(options: Options, model: Model) -> bool:
    return model.takes_histories or bool(named_keys(options.entities))


def newest(blocks: list[Sample], count: int) -> Sample:
    """The last labelled rows, in the order in which their labels came."""
    before = np.cumsum([block.size for block in blocks[::-1]])
    needed = int(np.searchsorted(before, count)) + 1
    return Sample.joined(blocks[-needed:]).take(slice(-count, None))


def review(
    blocks: list[Sample],
    served: Rows,
    layout: Layout,
    options: Options,
    model: Model,
    labels: tuple[int, int],
) -> Review:
    """The plan for these labelled rows. `served` has the last rows that were answered.

    `labels` are the counts at the last review, and now.
    """
    sample = newest(blocks, min(SEARCHED_ROWS, SEARCHED_CELLS // max(layout.width, 1)))
    rows = sample.take(np.argsort(sample.number)).rows()
    search, before = Search(rows, layout), layout.plan
    present = [entity.columns for entity in before.entities if entity.columns]
    keys, remarks = _named(options, layout)
    is_settled = labels[0] >= SETTLED
    if is_searched(options.entities):
        keys = search.entities(present)
        # For numbers the first entity gives the level, so a panel that shows late starts afresh.
        is_settled &= bool(layout.classes) or search.panel in ((), *present)
        if is_settled:
            keys = present + [key for key in keys if search.is_new(key, present)]
        keys = keys[:MAX_ENTITIES]
    texts = len(np.unique(rows.words[rows.words.any(axis=1)][-4_096:], axis=0))
    least_texts = 1 if "text" in options.columns.values() else LEAST_TEXTS
    has_words = before.has_words or texts >= least_texts
    is_long = model.long_memory and labels[1] >= LONG_STREAM
    is_wanted = keys or has_words or is_long or (before.entities and not present)
    plan = Plan()
    if is_wanted or search.has_cycle(layout.timezone):
        plan = planned(search, keys, served, parse_bytes(options.memory), has_words, is_settled)
    if set(keys) != set(present):
        names = ", ".join(entity.name for entity in plan.entities if entity.columns) or "none"
        remarks.append(f"Entities: {names}.")
    if has_words and not before.has_words:
        remarks.append("Free text is read as words.")
    return Review(plan, remarks)


class Backfill:
    """Gives stored rows the features of new histories, as they would have been served.

    The newest rows and their labels are replayed in the order in which they came.
    """

    def __init__(self, histories: Histories, old: Plan, blocks: list[Sample], served: Rows) -> None:
        self._names = old.names if histories.continues else (), histories.plan.names
        labelled = newest(blocks, REPLAYED_ROWS)
        # Rows that have expired are dropped sooner or later, so only those that wait count.
        waits = np.flatnonzero(served.labelled_at == WAITING)
        sample = Sample.joined([labelled, Sample.of(served, waits)])
        sample = sample.take(np.argsort(sample.number))
        sample = sample._replace(
            entity_features=moved_features(sample.entity_features, *self._names)
        )
        self._rows = rows = sample.rows()
        label_slots = np.searchsorted(rows.number, labelled.number)
        after = np.searchsorted(rows.number, labelled.labelled_at)
        steps = interleave(rows.size, label_slots, labelled.y, after)
        for start in range(0, len(steps.label), 4_096):  # tables reserve room for all the steps
            histories.catch_up(self._rows, *(field[start : start + 4_096] for field in steps))

    def __call__(self, rows: Stored) -> Stored:
        features, replayed = moved_features(rows.entity_features, *self._names), self._rows
        slots = np.searchsorted(replayed.number, rows.number).clip(max=replayed.size - 1)
        is_replayed = replayed.number[slots] == rows.number
        features[is_replayed] = replayed.entity_features[slots[is_replayed]]
        return rows._replace(entity_features=features)


def _named(options: Options, layout: Layout) -> tuple[list[Key], list[str]]:
    keys, remarks = [], []
    for names in named_keys(options.entities, layout.names):
        if absent := [name for name in names if name not in layout.names]:
            remarks.append(f"No row has had a column {absent[0]!r} yet, so it is no entity.")
        else:
            keys.append(tuple(map(layout.names.index, names)))
    return keys, remarks
