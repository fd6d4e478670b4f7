"""`driftline.backtest` and `driftline.compare`, whose results show their report in a notebook."""

from driftline.evaluation.backtest import backtest
from driftline.evaluation.compare import compare
from driftline.evaluation.result import BacktestResult

__all__ = ["backtest", "compare"]


def _as_html(result: BacktestResult) -> str:
    from driftline.adapters.report import notebook_html

    return notebook_html(result)


BacktestResult.as_html = _as_html
