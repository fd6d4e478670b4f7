"""Results as they are printed on standard output."""

import json
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from driftline.adapters.cli.text import printable
from driftline.adapters.report import wording
from driftline.adapters.report.page import Table
from driftline.evaluation.demo import Demo
from driftline.evaluation.result import BacktestResult
from driftline.pipeline.events import Drift, Notice

if TYPE_CHECKING:
    from driftline.evaluation.compare import Comparison


def print_json(value: Any) -> None:
    """In ASCII whatever the terminal's encoding, and with null for NaN."""
    click.echo(json.dumps(msgspec.json.decode(msgspec.json.encode(value))))


def print_backtest(result: BacktestResult) -> None:
    speed = f"{result.rows:,} rows took {result.seconds:.2f} s."
    _print_verdict(wording.backtest_verdict(result), f"{wording.backtest_detail(result)} {speed}")
    _print_table(wording.scores(result))
    if entities := result.stealthy.status().entities:
        click.echo(printable(f"Entities: {', '.join(entities)}. To override: --entities") + "\n")
    _print_drifts(result.drifts, most=8)
    if failed := [fit for fit in result.fits if fit.outcome == "failed"]:
        count = wording.counted(len(failed), "fit")
        click.echo(printable(f"{count} failed; the last: {failed[-1].summary}"))


def print_demo(demo: Demo) -> None:
    _print_verdict(wording.demo_verdict(demo), wording.demo_detail(demo))
    _print_table(wording.scores(demo.adaptive, demo.frozen))
    changes = [(change.row, "change", change.story) for change in demo.changes]
    notices = [(e.row, "notice", e.summary) for e in demo.adaptive.events if isinstance(e, Notice)]
    _print_events(sorted([*changes, *map(_drift_line, demo.adaptive.drifts), *notices]))


def print_comparison(comparison: "Comparison") -> None:
    options = {standing.name: standing.options for standing in comparison.standings}
    detail = f"Scored on the last {comparison.scored_rows:,} labelled rows."
    if rolling := options.get("rolling"):
        detail += " Retraining uses {model}, period {period} and window {window}.".format(**rolling)
    _print_verdict(comparison.verdict, detail)
    _print_table(wording.ranking(comparison))
    for name, reason in comparison.failures.items():
        click.echo(printable(f"Not ranked: {name}. {reason}"))


def print_detection(drifts: Sequence[Drift], rows: int) -> None:
    found = wording.counted(len(drifts), "drift") if drifts else "No drift"
    click.secho(f"\n{found} in {rows:,} rows\n", bold=True)
    _print_drifts(drifts, most=50)


def _print_table(table: Table) -> None:
    """The first column to the left, the others to the right."""
    lines = [list(map(printable, line)) for line in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for place, (first, *others) in enumerate(lines):
        cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
        click.secho("  " + "   ".join(cells), dim=not place)
    click.echo()


def _print_drifts(drifts: Sequence[Drift], most: int) -> None:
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
