"""One self-contained page: the report of a run, and the live dashboard."""

from driftline.adapters.report.html import notebook_html, render
from driftline.adapters.report.pages import (
    backtest_page,
    compare_page,
    demo_page,
    detect_page,
    live_page,
)

__all__ = [
    "backtest_page",
    "compare_page",
    "demo_page",
    "detect_page",
    "live_page",
    "notebook_html",
    "render",
]
