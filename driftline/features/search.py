"""Finds the entities in labelled rows: which columns, alone or in pairs, say who a row is about."""

import itertools
import re
from collections.abc import Collection
from functools import cached_property

import numpy as np

from driftline.core.rows import CATEGORICAL, NUMERIC, Layout, Rows
from driftline.features import evidence
from driftline.features.calendar import DAY, dates
from driftline.features.evidence import CLEAR, STATIC_VALUES

Key = tuple[int, ...]  # its columns

# Tuned on the streams of docs/production.md.
MAX_ENTITIES = 7
MAX_COLUMNS, MAX_PAIRED = 40, 7  # looked at alone, and in pairs
COMPARED_NUMBERS = 10
LEAST_REPEATS = 0.01  # share of the rows whose key has come before
LEAST_ID_VALUES = 8  # fewer whole numbers do not show whether their order means anything
MANY_VALUES = 100  # an id with so many is an entity before any label shows it
FIRST_GAIN, LATER_GAIN = 0.002, 0.0005  # shares of the labels' variance that a key must explain
PAIR_MARGIN, KEEP_MARGIN = 1.2, 1.5  # a pair must gain so much more; a present key, so much less
MAIN_GAIN, CYCLE_GAIN = 0.1, 0.01
LEAST_CYCLE_SPAN = 90 * DAY
PANEL_SHARE = 0.98  # of the rows, that are the only ones with their key at their time
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|code)$)|[a-z]I[dD]$")


class Search:
    """`rows` are labelled, and in the order served."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self.rows, self.layout = rows, layout
        self._codes: dict[Key, np.ndarray] = {}
        self._ranks: dict[int, np.ndarray] = {}
        self.targets = evidence.less_the_stream(evidence.targets_of(rows.y, layout.classes))
        kinds = np.array(layout.kinds)
        is_whole = ((rows.x == np.floor(rows.x)) | np.isnan(rows.x)).all(axis=0)
        is_wide = np.fmax.reduce(rows.x) - np.fmin.reduce(rows.x) > 1  # not a flag
        is_coded = (kinds == CATEGORICAL) | ((kinds == NUMERIC) & is_whole & is_wide)
        coded = np.flatnonzero(is_coded)[:MAX_COLUMNS].tolist()
        self._repeating = [column for column in coded if self._repeats((column,))]
        self.numbers = np.flatnonzero((kinds == NUMERIC) & (is_wide | ~is_whole)).tolist()

    def codes(self, key: Key) -> np.ndarray:
        if key not in self._codes:
            if len(key) > 1:
                self._codes[key] = evidence.paired(self.codes(key[:-1]), self.codes(key[-1:]))
            else:
                cells = self.rows.x[:, key[0]] if key else np.zeros(self.rows.size)
                self._codes[key] = evidence.codes_of(cells)
        return self._codes[key]

    def count(self, key: Key) -> int:
        return int(self.codes(key).max()) + 1

    def gain(self, codes: np.ndarray, targets: np.ndarray) -> float:
        """The share of the labels' variance that is explained; 0 unless clearly beyond chance."""
        explained = evidence.explained(codes, targets)
        products = (explained * targets).sum(axis=0)
        is_clear = products.sum() > CLEAR * np.sqrt(np.square(products).sum())
        return float(products.sum() / targets.size) if is_clear else 0.0

    def entities(self, present: Collection[Key]) -> list[Key]:
        """The most useful first."""
        if not self._repeating:
            return []
        ids, panel = self._ids({column for key in present for column in key}), self.panel
        if not (ids or panel):
            return []
        alone = {(c,): self.gain(self.codes((c,)), self.targets) for c in sorted({*ids, *panel})}
        many = sorted((k for k in alone if self.count(k) >= MANY_VALUES), key=self.count)[::-1]
        leading = sorted(alone, key=lambda key: -alone[key])[:MAX_PAIRED]
        pairs = [a + b for a, b in itertools.combinations(sorted(leading), 2)]
        candidates = [*alone, *(pair for pair in pairs if self._is_finer(pair))]
        main = panel or self._best(candidates, self.targets, present, MAIN_GAIN)
        chosen = [main] if main and (panel or not self._is_static(main)) else []
        chosen += [(c,) for key in chosen for c in key if len(key) > 1]
        targets = self._less_the_columns(ids)
        for key in chosen:
            targets = targets - evidence.explained(self.codes(key), targets)
        chosen += self._explaining_numbers([k for k in alone if k not in chosen], targets)
        sure = many[: MAX_ENTITIES // 2]
        while len({*chosen, *sure}) < MAX_ENTITIES:
            candidates = [key for key in candidates if self.is_new(key, chosen)]
            least = LATER_GAIN if chosen or many else FIRST_GAIN
            if not (key := self._best(candidates, targets, present, least)):
                break
            chosen.append(key)
            targets = targets - evidence.explained(self.codes(key), targets)
        for key in many:
            chosen += [key] * (len(chosen) < MAX_ENTITIES and self.is_new(key, chosen))
        return chosen

    def has_cycle(self, timezone: str) -> bool:
        """Whether the day of the month or of the year says more than the columns do."""
        time = self.rows.time
        if not np.fmax.reduce(time) - np.fmin.reduce(time) > LEAST_CYCLE_SPAN:
            return False
        targets, parts = self._less_the_columns([]), dates(time, timezone)
        # One value for each day, as the rows of a day are alike for many other reasons.
        days = evidence.codes_of(time // DAY) + 1
        counts = np.bincount(days)
        seen = np.flatnonzero(counts[1:]) + 1
        daily = np.array(
            [evidence.ranked(np.bincount(days, y)[seen] / counts[seen]) for y in targets]
        )
        parts = parts[np.unique(days, return_index=True)[1][-len(seen) :]]
        return any(self.gain(evidence.codes_of(part), daily) > CYCLE_GAIN for part in parts.T)

    def ranks(self, column: int) -> np.ndarray:
        if column not in self._ranks:
            self._ranks[column] = evidence.ranked(self.rows.x[:, column])
        return self._ranks[column]

    def _explaining_numbers(self, keys: list[Key], targets: np.ndarray) -> list[Key]:
        """The key, if any, against whose usual value a number says more than it does alone."""
        gains = {}
        for key, column in itertools.product(keys, self.numbers[:COMPARED_NUMBERS]):
            if self.count(key) > STATIC_VALUES and (column,) not in keys:
                usual = evidence.explained(self.codes(key), self.ranks(column)[None])
                if 0.1 < usual.var() < 0.95:
                    deviation = evidence.ranked(self.ranks(column) - usual[0])
                    gains[key, column] = np.square(targets @ deviation / len(deviation)).mean()
        best = max(gains, key=gains.__getitem__, default=None)
        least = max(LATER_GAIN, CLEAR**2 / self.rows.size)
        return [best[0]] if best and gains[best] > least else []

    def _ids(self, known: set[int]) -> list[int]:
        names, kinds = self.layout.names, self.layout.kinds
        ids = []
        for column in self._repeating:
            name, codes = names[column], self.codes((column,))
            if kinds[column] == CATEGORICAL or column in known or ID_NAME.search(name):
                ids.append(column)
            elif self.count((column,)) >= LEAST_ID_VALUES and self._comes_back(column):
                others = [self.ranks(c) for c in self.numbers[:COMPARED_NUMBERS] if c != column]
                ids += [column] * evidence.is_like_an_id(codes, self.targets, others)
        return ids

    @cached_property
    def panel(self) -> Key:
        """The fewest columns that tell apart the rows of each moment, if moments have many rows."""
        moments = evidence.codes_of(self.rows.time)
        size, count = len(moments), moments.max() + 1
        key: Key = ()
        if not 1 < count <= size / 2:
            return key
        for _ in range(3):
            finer = [(*key, c) for c in self._repeating if c not in key]
            told = {k: evidence.paired(self.codes(k), moments).max() + 1 for k in finer}
            lasting = [k for k in finer if told[k] >= 2 * self.count(k)]
            if not lasting:
                break
            key = max(lasting, key=lambda k: (told[k], -self.count(k)))
            if told[key] >= PANEL_SHARE * size:
                return tuple(sorted(key))
        return ()

    def _less_the_columns(self, ids: list[int]) -> np.ndarray:
        columns = range(min(self.layout.width, MAX_COLUMNS))
        static = [c for c in columns if c not in ids or self._is_static((c,))]
        codes = [evidence.binned(self.codes((column,))) for column in static]
        return evidence.less_the_columns(self.targets, codes)

    def _best(
        self, keys: list[Key], targets: np.ndarray, present: Collection[Key], least: float
    ) -> Key:
        gains = {
            key: self.gain(self.codes(key), targets)
            * KEEP_MARGIN ** (key in present)
            / PAIR_MARGIN ** (len(key) - 1)
            for key in keys
        }
        return max((key for key in keys if gains[key] > least), key=gains.__getitem__, default=())

    def _is_static(self, key: Key) -> bool:
        """Whether a model learns each value's effect from the column alone."""
        is_coded = all(self.layout.kinds[column] == CATEGORICAL for column in key)
        return self.count(key) <= (STATIC_VALUES if is_coded else LEAST_ID_VALUES)

    def _repeats(self, key: Key) -> bool:
        known, count = int(np.sum(self.codes(key) >= 0)), self.count(key)
        return count > 1 and known - count >= max(LEAST_REPEATS * self.rows.size, CLEAR**2)

    def _comes_back(self, column: int) -> bool:
        """A value that comes in one run only marks a time, as the number of a batch does."""
        runs, values = np.count_nonzero(np.diff(self.codes((column,)))) + 1, self.count((column,))
        return bool(runs - values > CLEAR**2 + LEAST_REPEATS * values)

    def _is_finer(self, pair: Key) -> bool:
        return self._repeats(pair) and self.count(pair) > 1.2 * max(self.count((c,)) for c in pair)

    def is_new(self, key: Key, chosen: list[Key]) -> bool:
        """Whether it groups the rows otherwise than all of these do."""
        count = self.count(key)
        alike = [other for other in chosen if 0.8 < self.count(other) / count < 1.25]
        both = (evidence.paired(self.codes(key), self.codes(other)).max() + 1 for other in alike)
        return all(together > 1.25 * count for together in both)
