"""The columns on which the linear proxy stands in for the user's model."""

from typing import NamedTuple

import numpy as np

from driftline.core.dense import EQUALS, SCALED, Encoding, commonest
from driftline.core.rows import NUMERIC, Layout, Rows
from driftline.core.state import require, require_within

# Chosen by hand.
MAX_PLAIN = 48
MAX_NONLINEAR = 16
MAX_PAIRED = 12  # numeric columns whose products are considered
MAX_LEVELS = 24
MAX_CLASSES = 12
SCREENED_CELLS = 400_000
OUTLIER = 20.0  # standard deviations


class Terms(NamedTuple):
    """A constant, plain terms (scaled numbers, indicators), nonlinear terms, then the targets."""

    plain: Encoding
    pairs: np.ndarray  # [nonlinear, 2] plain terms: their product, or the magnitude if they are one
    classes: np.ndarray  # the codes that have a target; none for regression
    target_centre: float

    @classmethod
    def none(cls) -> "Terms":
        return cls(Encoding.of([]), np.zeros((0, 2), np.int64), np.zeros(0), 0.0)

    @property
    def inputs(self) -> int:
        return 1 + self.plain.width + len(self.pairs)

    @property
    def width(self) -> int:
        return self.inputs + max(len(self.classes), 1)

    def table(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[rows, width], with nothing missing."""
        table = np.ones((len(x), self.width))
        plain = self.plain.apply(x)
        table[:, 1 : 1 + self.plain.width] = np.clip(plain, -OUTLIER, OUTLIER, out=plain)
        left, right = plain[:, self.pairs[:, 0]], plain[:, self.pairs[:, 1]]
        single = self.pairs[:, 0] == self.pairs[:, 1]
        table[:, 1 + self.plain.width : self.inputs] = np.where(single, abs(left), left * right)
        y = y[:, None]
        table[:, self.inputs :] = y == self.classes if len(self.classes) else y - self.target_centre
        return table

    def check(self, columns: int) -> None:
        self.plain.check(Layout.numeric(columns))
        require(self.pairs.shape[1] == 2, "the proxy's terms have the wrong shape")
        require_within(self.pairs, 0, self.plain.width, "a nonlinear term")


def choose_terms(rows: Rows, periods: np.ndarray, layout: Layout, nonlinear: bool) -> Terms:
    """Keep the terms that explain most within periods: over all of them, an effect may cancel."""
    sample = np.argsort(periods, kind="stable")
    count = min(len(sample), max(SCREENED_CELLS // max(layout.width, 40), 500))
    sample = sample[np.linspace(0, len(sample) - 1, count).astype(int)]
    x, y = rows.x[sample], rows.y[sample]
    starts = np.unique(periods[sample], return_index=True)[1]

    terms = _plain_terms(x, y, layout)
    if terms.plain.width > MAX_PLAIN:
        kept = np.sort(_ranked(*_split(terms, x, y), starts)[:MAX_PLAIN])
        terms = terms._replace(plain=Encoding(*(part[kept] for part in terms.plain)))
    if not nonlinear:
        return terms

    plain, targets = _split(terms, x, y)
    numeric = [i for i in _ranked(plain, targets, starts) if terms.plain.rule[i] == SCALED]
    strongest = np.array(numeric[:MAX_PAIRED], np.int64)
    pairs = strongest[np.column_stack(np.triu_indices(len(strongest)))]
    candidates = _split(terms._replace(pairs=pairs), x, y)[0][:, plain.shape[1] :]
    residuals = targets - plain @ np.linalg.lstsq(plain.T @ plain, plain.T @ targets)[0]
    return terms._replace(pairs=pairs[_ranked(candidates, residuals, starts)[:MAX_NONLINEAR]])


def _plain_terms(x: np.ndarray, y: np.ndarray, layout: Layout) -> Terms:
    levels = int(np.clip(10 * MAX_PLAIN // max(layout.width, 1), 1, MAX_LEVELS))
    entries = []
    for column, kind in enumerate(layout.kinds):
        values = x[~np.isnan(x[:, column]), column]
        if kind != NUMERIC:
            codes = commonest(values, levels, by_count=True)
            entries += [(column, EQUALS, code, 1.0, 0.0) for code in codes]
        elif len(values):
            entries.append((column, SCALED, values.mean(), values.std() or 1.0, 0.0))
    targets = MAX_CLASSES if layout.classes > 2 else 1 if layout.classes else 0
    classes = commonest(y, targets, by_count=True)
    return Terms(Encoding.of(entries), Terms.none().pairs, classes, float(y.mean()))


def _split(terms: Terms, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centred inputs, without the constant, and the centred targets."""
    table = terms.table(x, y)
    table -= table.mean(axis=0)
    return table[:, 1 : terms.inputs], table[:, terms.inputs :]


def _ranked(columns: np.ndarray, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Columns by their squared covariance with the targets, summed over periods; best first."""
    score = np.zeros(columns.shape[1])
    for x, y in zip(np.split(columns, starts[1:]), np.split(targets, starts[1:]), strict=True):
        score += ((x.T @ (y - y.mean(axis=0))) ** 2).sum(axis=1) / len(x)
    return np.argsort(-score / np.maximum(columns.var(axis=0), 1e-12), kind="stable")
