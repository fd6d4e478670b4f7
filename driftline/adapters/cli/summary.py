"""Results as they are printed on standard output."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from driftline.adapters.cli import printable
from driftline.adapters.report import Table, wording
from driftline.evaluation.demo import Demo
from driftline.evaluation.result import BacktestResult
from driftline.pipeline.events import Drift, Notice

_MAX_DRIFTS = 8


def print_json(value: Any) -> None:
    """In ASCII whatever the terminal's encoding, and with null for NaN."""
    click.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(value))))


def print_backtest(result: BacktestResult) -> None:
    speed = f"{result.rows:,} rows took {result.seconds:.2f} s."
    _print_verdict(wording.backtest_verdict(result), f"{wording.backtest_detail(result)} {speed}")
    print_table(wording.scores(result))
    print_drifts(result.drifts, _MAX_DRIFTS)
    if failed := [fit for fit in result.fits if fit.outcome == "failed"]:
        count = wording.counted(len(failed), "fit")
        click.echo(printable(f"{count} failed; the last: {failed[-1].summary}"))


def print_demo(demo: Demo) -> None:
    _print_verdict(wording.demo_verdict(demo), wording.demo_detail(demo))
    print_table(wording.scores(demo.adaptive, demo.frozen))
    changes = [(change.row, "change", change.story) for change in demo.changes]
    notices = [(e.row, "notice", e.summary) for e in demo.adaptive.events if isinstance(e, Notice)]
    _print_events(sorted([*changes, *map(_drift_line, demo.adaptive.drifts), *notices]))


def print_table(table: Table) -> None:
    """The first column to the left, the others to the right."""
    lines = [list(map(printable, line)) for line in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for place, (first, *others) in enumerate(lines):
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        click.secho("  " + "   ".join(cells), dim=not place)
    click.echo()


def print_drifts(drifts: Sequence[Drift], most: int) -> None:
    _print_events([_drift_line(drift) for drift in drifts[:most]])
    if len(drifts) > most:
        click.echo(f"  and {len(drifts) - most:,} more: --json lists them all\n")


def _print_verdict(verdict: str, detail: str) -> None:
    click.secho(f"\n{verdict}", bold=True)
    click.echo(f"{detail}\n")


def _drift_line(drift: Drift) -> tuple[int, str, str]:
    return drift.row, "drift", drift.summary or f"Seen in the {drift.source}."


def _print_events(events: Sequence[tuple[int, str, str]]) -> None:
    for row, kind, text in events:
        opening = f"  row {row:>9,}  {kind:<6}  "
        indent = " " * len(opening)
        click.echo(textwrap.fill(opening + printable(text), 100, subsequent_indent=indent))
    if events:
        click.echo()
