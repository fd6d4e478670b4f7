"""Rows as dense, scaled numbers with nothing missing, for the models that need them so."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.limits import MAX_MAGNITUDE
from driftline.core.rows import CATEGORICAL, NUMERIC, Layout
from driftline.core.state import require, require_within
from driftline.models.base import Model, Training

SCALED, EQUALS, IS_MISSING = range(3)
MAX_LEVELS = 64  # indicators for one column; rarer categories are all zeros
MAX_INDICATORS = 512  # for all columns together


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


def learn_encoding(training: Training, layout: Layout) -> Encoding:
    """Scale numbers, fill gaps with the mean, and give common categories and gaps an indicator.

    Hours and weekdays count as categories: their effect is seldom a straight line. What never
    varies in the training rows is left out.
    """
    discrete = sum(kind != NUMERIC for kind in layout.kinds)
    levels = int(np.clip(MAX_INDICATORS // max(discrete, 1), 2, MAX_LEVELS))
    entries = []
    for column, kind in enumerate(layout.kinds):
        known = ~np.isnan(training.rows.x[:, column])
        values = training.rows.x[known, column]
        if not len(values):
            continue
        if not known.all():
            entries.append((column, IS_MISSING, 0.0, 1.0, 1.0))
        if values.min() == values.max():
            continue
        if kind == NUMERIC:
            centre, scale = training.centre[column], training.scale[column] or 1.0
            mean = np.average(values, weights=training.weights[known])
            entries.append((column, SCALED, centre, scale, (mean - centre) / scale))
        else:
            codes = _commonest(values, levels if kind == CATEGORICAL else MAX_LEVELS)
            entries += [(column, EQUALS, code, 1.0, 0.0) for code in codes]
    return Encoding.of(entries)


def _commonest(values: np.ndarray, count: int) -> np.ndarray:
    codes, counts = np.unique(np.floor(values), return_counts=True)
    return np.sort(codes[np.argsort(-counts, kind="stable")[:count]])


@kernel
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


class DenseModel(Model):
    """A model that reads rows through an encoding learned when it is fitted."""

    def reset(self) -> None:
        super().reset()
        self.encoding = Encoding.of([])

    def encode_training(self, training: Training) -> np.ndarray:
        self.encoding = learn_encoding(training, self.layout)
        return self.encoding.apply(training.rows.x)

    def used_columns(self) -> np.ndarray:
        return np.isin(np.arange(self.layout.width), self.encoding.source)

    def check(self) -> None:
        self.encoding.check(self.layout)
