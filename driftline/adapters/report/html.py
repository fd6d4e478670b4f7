"""Puts a page, its script and its style into one file. Users' text travels only as JSON."""

import base64
import hashlib
import html
import json
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from driftline.adapters.report.page import Page
from driftline.adapters.report.pages import backtest_page
from driftline.evaluation.result import BacktestResult

_MAX_TEXT = 400
_MAX_BIN_TEXT = 60


def render(page: Page) -> str:
    data = json.dumps(_clipped(msgspec.to_builtins(page)), separators=(",", ":"), allow_nan=False)
    return Template(_asset("page.html")).substitute(
        _fixed_parts(),
        title=_escaped(f"{page.title[:_MAX_TEXT]} - driftline"),
        data=data.replace("<", "\\u003c"),
    )


def notebook_html(result: BacktestResult) -> str:
    """The page in a frame, where it can touch nothing of the notebook around it."""
    page = _escaped(render(backtest_page(str(result.stealthy.options.target or ""), result)))
    style = "width:100%;height:760px;border:0"
    frame = f'title="Backtest" sandbox="allow-scripts" style="{style}"'
    return f'<iframe {frame} srcdoc="{page}"></iframe>'


@cache
def _fixed_parts() -> dict[str, str]:
    script = "\n".join(map(_asset, ("chart.min.js", "charts.js", "page.js")))
    style = _asset("page.css")
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return {"script": script, "style": style, "policy": policy}


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _escaped(text: str) -> str:
    """In ASCII, so that it reads the same in a document of any encoding."""
    return html.escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _clipped(value: Any, longest: int = _MAX_TEXT) -> Any:
    """Bounds the page's size, whatever columns and categories are called."""
    if isinstance(value, dict):
        return {k: _clipped(v, _MAX_BIN_TEXT if k == "bins" else longest) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_clipped(item, longest) for item in value]
    if isinstance(value, str) and len(value) > longest:
        return value[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return None if isinstance(value, float) and value - value != 0 else value  # NaN or infinite
