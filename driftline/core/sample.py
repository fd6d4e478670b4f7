"""Labelled rows as the long memory keeps them: what a fit needs, and each one's chance."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftline.core.arrays import enlarged, padded
from driftline.core.rows import Layout, Rows
from driftline.core.state import like, require, require_within

MAX_RARITY = 64.0


class Sample(NamedTuple):
    """The fields are those of `Rows`. Columns that came after the rows may be left off."""

    x: np.ndarray
    time: np.ndarray
    number: np.ndarray
    entity_features: np.ndarray
    words: np.ndarray
    y: np.ndarray
    labelled_at: np.ndarray
    chance: np.ndarray  # of having been kept, so a row stands for 1 / chance

    @property
    def size(self) -> int:
        return len(self.number)

    @classmethod
    def of(cls, rows: Rows, places: np.ndarray | None = None) -> "Sample":
        """A copy of these rows, or of all."""
        places = np.arange(rows.size) if places is None else places
        fields = {name: getattr(rows, name)[places] for name in cls._fields[:-1]}
        return cls(**fields, chance=np.ones(len(places)))

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        width, words = (max(getattr(p, name).shape[1] for p in parts) for name in ("x", "words"))
        alike = [
            part._replace(x=padded(part.x, width), words=enlarged(part.words, (part.size, words)))
            for part in parts
        ]
        return cls(*map(np.concatenate, zip(*alike, strict=True)))

    @staticmethod
    def row_bytes(layout: Layout) -> int:
        return 8 * (layout.width + 5) + 4 * len(layout.plan.names) + 2 * layout.word_width

    def take(self, which: Any) -> "Sample":
        return Sample(*[field[which] for field in self])

    def rows(self) -> Rows:
        """With nothing of what was served. They share memory."""
        fields = self._asdict()
        del fields["chance"]
        return Rows.blank(self.size, Layout())._replace(**fields)

    def checked(self, layout: Layout) -> "Sample":
        blank = Sample.of(Rows.blank(0, layout))
        sample = Sample(*(like(*two, "a kept row", True) for two in zip(blank, self, strict=True)))
        is_even = {len(field) for field in sample} == {self.size} and all(
            (sample.x.shape[1] <= layout.width, sample.words.shape[1] <= layout.word_width)
        )
        require(is_even, "the kept rows have the wrong shape")
        require(sample.entity_features.shape[1] == len(layout.plan.names), "features are missing")
        require_within(sample.chance, 1e-300, 1.001, "a kept row's chance")
        low, high = (0.0, layout.classes) if layout.classes else (-1e300, 1e300)
        require_within(sample.y, low, high, "a kept row's label")
        return sample


def rarities(y: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """How many times rarer than the commonest each row's class is; 1 with no classes."""
    if not len(class_counts):
        return np.ones(len(y))
    rarity = class_counts.max() / np.maximum(class_counts, 1)
    return np.clip(rarity, 1, MAX_RARITY)[y.astype(np.int64)]
