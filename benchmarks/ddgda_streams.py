"""A generated panel of stocks, and a policy that knows the next concept."""

import numpy as np

from driftline.core.rows import Rows
from driftline.evaluation.periodic_streams import PeriodicStream, linear_signal, named_columns
from driftline.policies import Occasion, Policy

DAY = 86_400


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
    columns = named_columns(x, 0.02 * (ic * linear_signal(x, concepts, rng) + market + own))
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
