"""Rows as dense, scaled numbers with nothing missing."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.core.rows import Layout
from driftline.core.state import require, require_within

SCALED, EQUALS, IS_MISSING = range(3)


class Encoding(NamedTuple):
    """One entry for each dense column."""

    source: np.ndarray  # the column that it reads
    rule: np.ndarray
    centre: np.ndarray  # for EQUALS, the category's code
    scale: np.ndarray
    fill: np.ndarray  # what a missing value becomes

    @property
    def width(self) -> int:
        return len(self.source)

    @classmethod
    def of(cls, entries: list[tuple[int, int, float, float, float]]) -> "Encoding":
        source, rule, centre, scale, fill = np.array(entries, float).reshape(-1, 5).T.copy()
        return cls(source.astype(np.int64), rule.astype(np.int64), centre, scale, fill)

    def apply(self, x: np.ndarray) -> np.ndarray:
        dense = np.empty((len(x), self.width))
        _encode_rows(self, x, dense)
        return dense

    def check(self, layout: Layout) -> None:
        require(len(set(map(len, self))) == 1, "the encoding has the wrong shape")
        require_within(self.source, 0, layout.width, "an encoded column")


def commonest(values: np.ndarray, count: int, by_count: bool = False) -> np.ndarray:
    """The commonest codes: ascending, or the most frequent first."""
    codes, counts = np.unique(np.floor(values), return_counts=True)
    codes = codes[np.argsort(-counts, kind="stable")[:count]]
    return codes if by_count else np.sort(codes)


@kernel(lean=True)
def encode_row(encoding: Encoding, row: np.ndarray, dense: np.ndarray) -> None:
    source, rule, centre, scale, fill = encoding
    for j in range(len(source)):
        value = row[source[j]]
        if np.isnan(value):
            dense[j] = fill[j]
        elif rule[j] == SCALED:
            dense[j] = min(max((value - centre[j]) / scale[j], -MAX_MAGNITUDE), MAX_MAGNITUDE)
        else:
            dense[j] = rule[j] == EQUALS and np.floor(value) == centre[j]


@kernel
def _encode_rows(encoding: Encoding, x: np.ndarray, dense: np.ndarray) -> None:
    for i in range(len(x)):
        encode_row(encoding, x[i], dense[i])
