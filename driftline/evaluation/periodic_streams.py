"""Generated streams whose concepts return in a cycle, and a policy that knows the next one."""

from typing import NamedTuple

import numpy as np

from driftline.core.rows import Rows
from driftline.policies import Occasion, Policy

DAY = 86_400


class PeriodicStream(NamedTuple):
    columns: dict[str, np.ndarray]  # the features x0, x1, ..., `target`, and more for a panel
    concepts: np.ndarray  # per row


def cyclic_stream(
    periods: int = 80,
    period: int = 250,
    cycle: tuple[int, ...] = (0, 1, 2, 3),
    dims: int = 8,
    noise: float = 0.5,
    bent: bool = False,
    classify: bool = False,
    seed: int = 0,
) -> PeriodicStream:
    """Each `period` rows follow the next concept of `cycle`; the features never change.

    A concept is a linear function of the features or, if `bent`, of their magnitudes and products.
    """
    rng = np.random.default_rng(seed)
    concepts = np.resize(cycle, periods).repeat(period)
    x = rng.standard_normal((len(concepts), dims))
    terms = x
    if bent:
        is_even = np.arange(dims) % 2 == 0
        terms = np.where(is_even, 1.66 * (abs(x) - 0.8), x * np.roll(x, 1, axis=1))
    y = _signal(terms, concepts, rng) + noise * rng.standard_normal(len(x))
    return PeriodicStream(_columns(x, (y > 0).astype(int) if classify else y), concepts)


def stock_panel(
    periods: int = 60,
    days: int = 20,
    stocks: int = 100,
    cycle: tuple[int, ...] = (0, 1, 2, 3),
    dims: int = 10,
    ic: float = 0.15,
    seed: int = 0,
) -> PeriodicStream:
    """Daily returns: a market move, heavy-tailed noise, and a weak signal from slow factors.

    The factors' premia follow `cycle`, one step every `days`. `ic` is about the best possible.
    """
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((periods * days, stocks, dims))
    for day in range(1, len(factors)):
        factors[day] = 0.9 * factors[day - 1] + np.sqrt(1 - 0.9**2) * factors[day]
    x, concepts = factors.reshape(-1, dims), np.resize(cycle, periods).repeat(days * stocks)
    market = 0.5 * rng.standard_normal(len(factors)).repeat(stocks)
    own = rng.standard_t(5, len(x)) * np.sqrt(3 / 5)
    columns = _columns(x, 0.02 * (ic * _signal(x, concepts, rng) + market + own))
    columns["time"] = (DAY * np.arange(len(factors)).repeat(stocks)).astype("datetime64[s]")
    columns["stock"] = np.tile([f"s{number}" for number in range(stocks)], len(factors))
    return PeriodicStream(columns, concepts)


class Oracle(Policy):
    """Trains on the rows of the concept that is coming: a bound for policies that must guess it.

    Give it a period in rows and the concept of each period, and run it with `check_rows=0`.
    """

    concepts: tuple[int, ...] = ()

    def weigh(self, rows: Rows, occasion: Occasion) -> np.ndarray:
        concepts, length = np.array(self.concepts), int(self.period or 1)
        coming = concepts[min(occasion.next_row // length, len(concepts) - 1)]
        alike = concepts[rows.number // length] == coming
        return alike.astype(np.float64) if alike.sum() > 1 else np.ones(rows.size)


def _signal(terms: np.ndarray, concepts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With variance near 1. The concepts share a part, so that pooling them is not hopeless."""
    slopes = rng.standard_normal((concepts.max() + 1, terms.shape[1]))
    slopes += 0.5 * rng.standard_normal(terms.shape[1])
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    return np.einsum("rd,rd->r", terms, slopes[concepts])


def _columns(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{place}": column for place, column in enumerate(x.T)} | {"target": y}
