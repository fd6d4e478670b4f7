import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftline.evaluation.forecast_metrics import PanelScores


def panel(days=30, stocks=40):
    rng = np.random.default_rng(0)
    predicted = rng.standard_normal(days * stocks)
    truth = 0.001 * predicted + 0.02 * rng.standard_normal(days * stocks)
    return np.array([np.arange(days).repeat(stocks), truth, predicted])


def scored(table, cuts=(), **settings):
    scores = PanelScores(**settings)
    for piece in np.split(table, sorted(cuts), axis=1):
        scores.add(*piece)
    return scores.metrics()


@given(cuts=st.lists(st.integers(0, 1_200), max_size=12))
def test_it_agrees_with_pandas_however_the_rows_are_cut(cuts):
    table = panel()
    table[1, ::17] = np.nan
    frame = pd.DataFrame(table.T, columns=["day", "truth", "predicted"]).dropna()
    ic = frame.groupby("day").corr().xs("truth", level=1)["predicted"]
    returns = frame.sort_values("predicted").groupby("day").tail(5).groupby("day")["truth"].mean()
    wealth = returns.cumsum()
    assert scored(table, cuts, top_k=5) == pytest.approx(
        {
            "ic": ic.mean(),
            "icir": ic.mean() / ic.std(),
            "annualised_return": 238 * returns.mean(),
            "sharpe": 238**0.5 * returns.mean() / returns.std(),
            "max_drawdown": (wealth - wealth.cummax().clip(lower=0)).min(),
        }
    )


def test_a_single_series_is_no_panel():
    assert scored(panel(days=500, stocks=1)) == {}


def test_constant_predictions_hold_the_market_and_have_no_ic():
    table = panel()
    table[2] = 1
    metrics = scored(table, periods_per_year=12)
    assert metrics["ic"] is None
    assert metrics["annualised_return"] == pytest.approx(12 * table[1].mean())
