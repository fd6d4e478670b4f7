"""The columns on which the linear proxy stands in for the user's model."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import NUMERIC, Layout, Rows
from driftline.core.state import require, require_within

MAX_PLAIN = 48
MAX_BENT = 16
MAX_PAIRED = 12  # numeric columns whose products are considered
MAX_LEVELS = 24
MAX_CLASSES = 12
SCREENED_CELLS = 400_000
OUTLIER = 20.0  # standard deviations


class Terms(NamedTuple):
    """A constant, plain terms (scaled numbers, indicators), bent terms, then the targets."""

    source: np.ndarray  # the column that a plain term reads
    code: np.ndarray  # the level that it indicates; NaN for a number
    centre: np.ndarray
    scale: np.ndarray
    pairs: np.ndarray  # [bent, 2] plain terms: their product, or the magnitude if they are one
    classes: np.ndarray  # the codes that have a target; none for regression
    target_centre: float

    @classmethod
    def none(cls) -> "Terms":
        source, pairs = np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
        return cls(source, np.zeros(0), np.zeros(0), np.zeros(0), pairs, np.zeros(0), 0.0)

    @property
    def inputs(self) -> int:
        return 1 + len(self.source) + len(self.pairs)

    @property
    def width(self) -> int:
        return self.inputs + max(len(self.classes), 1)

    def table(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[rows, width], with nothing missing."""
        table = np.ones((len(x), self.width))
        plain = x[:, self.source]
        levels = np.flatnonzero(~np.isnan(self.code))
        plain[:, levels] = np.floor(plain[:, levels]) == self.code[levels]
        plain -= self.centre
        plain /= self.scale
        plain[np.isnan(plain)] = 0
        table[:, 1 : 1 + len(self.source)] = np.clip(plain, -OUTLIER, OUTLIER, out=plain)
        left, right = plain[:, self.pairs[:, 0]], plain[:, self.pairs[:, 1]]
        single = self.pairs[:, 0] == self.pairs[:, 1]
        table[:, 1 + len(self.source) : self.inputs] = np.where(single, abs(left), left * right)
        y = y[:, None]
        table[:, self.inputs :] = y == self.classes if len(self.classes) else y - self.target_centre
        return table

    def check(self, columns: int) -> None:
        require(len(set(map(len, self[:4]))) == 1, "the proxy's terms have the wrong shape")
        require(self.pairs.shape[1] == 2, "the proxy's terms have the wrong shape")
        require_within(self.pairs, 0, len(self.source), "a bent term")
        require_within(self.source, 0, columns, "a plain term")


def choose_terms(rows: Rows, periods: np.ndarray, layout: Layout, bent: bool) -> Terms:
    """Keep the terms that explain most within periods: over all of them, an effect may cancel."""
    sample = np.argsort(periods, kind="stable")
    count = min(len(sample), max(SCREENED_CELLS // max(layout.width, 40), 500))
    sample = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
    x, y = rows.x[sample], rows.y[sample]
    starts = np.unique(periods[sample], return_index=True)[1]

    terms = _plain_terms(x, y, layout)
    if len(terms.source) > MAX_PLAIN:
        kept = np.sort(_ranked(*_split(terms, x, y), starts)[:MAX_PLAIN])
        source, code, centre, scale = (part[kept] for part in terms[:4])
        terms = terms._replace(source=source, code=code, centre=centre, scale=scale)
    if not bent:
        return terms

    plain, targets = _split(terms, x, y)
    numeric = [i for i in _ranked(plain, targets, starts) if np.isnan(terms.code[i])]
    strongest = np.array(numeric[:MAX_PAIRED], np.int64)
    pairs = strongest[np.column_stack(np.triu_indices(len(strongest)))]
    candidates = _split(terms._replace(pairs=pairs), x, y)[0][:, plain.shape[1] :]
    residuals = targets - plain @ np.linalg.lstsq(plain.T @ plain, plain.T @ targets)[0]
    return terms._replace(pairs=pairs[_ranked(candidates, residuals, starts)[:MAX_BENT]])


def _plain_terms(x: np.ndarray, y: np.ndarray, layout: Layout) -> Terms:
    levels = int(np.clip(10 * MAX_PLAIN // max(layout.width, 1), 1, MAX_LEVELS))
    entries = []
    for column, kind in enumerate(layout.kinds):
        values = x[~np.isnan(x[:, column]), column]
        if kind != NUMERIC:
            entries += [(column, code, 0.0, 1.0) for code in _commonest(np.floor(values), levels)]
        elif len(values):
            entries.append((column, np.nan, values.mean(), values.std() or 1.0))
    source, code, centre, scale = np.array(entries, float).reshape(-1, 4).T.copy()
    classes = _commonest(y, MAX_CLASSES if layout.classes > 2 else 1 if layout.classes else 0)
    pairs = Terms.none().pairs
    return Terms(source.astype(np.int64), code, centre, scale, pairs, classes, float(y.mean()))


def _commonest(values: np.ndarray, count: int) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:count]]


def _split(terms: Terms, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred inputs, without the constant, and the centred targets."""
    table = terms.table(x, y)
    table -= table.mean(axis=0)
    return table[:, 1 : terms.inputs], table[:, terms.inputs :]


def _ranked(columns: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Columns by their squared covariance with the targets, summed over periods; best first."""
    score = np.zeros(columns.shape[1])
    for block, aim in zip(
        np.split(columns, starts[1:]), np.split(targets, starts[1:]), strict=True
    ):
        score += ((block.T @ (aim - aim.mean(axis=0))) ** 2).sum(axis=1) / len(block)
    return np.argsort(-score / np.maximum(columns.var(axis=0), 1e-12), kind="stable")
