"""`driftline backtest` and `driftline demo`."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from driftline.adapters.cli.console import announcing_compilation, progress, read_table, say
from driftline.adapters.cli.options import with_settings
from driftline.adapters.files.writing import check_outputs, write_atomically
from driftline.adapters.settings import Settings
from driftline.adapters.settings.files import BacktestSettings, FileSettings
from driftline.core.atomic import atomic_write
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.core.spans import parse_span

if TYPE_CHECKING:
    from driftline.adapters.files.table import FileTable
    from driftline.evaluation.result import BacktestResult
    from driftline.evaluation.scorecard import Piece


@click.command()
@click.argument("file")
@with_settings("target", "time", "task", BacktestSettings, Options, FileSettings)
def backtest(settings: Settings, file: str) -> None:
    """Predict each row of FILE, give its label --label-delay later, and score the answers.

    FILE is CSV, TSV, Parquet, JSON Lines, Excel or ARFF, or - for standard input.
    """
    settings.require("target")
    check_outputs(file, settings.predictions, settings.report, settings.save)
    from driftline.adapters import report
    from driftline.adapters.cli.summary import print_backtest, print_json

    parse_span(settings.label_delay, "--label-delay")
    with announcing_compilation():
        settings.stealthy()  # a misspelt name is refused before the file is read
        with read_table(file, settings) as table:
            _refuse_durations_without_time(settings, table)
            result = _run(settings, table)
    if expired := result.stealthy.status().expired_rows:
        option = "--max-pending" if settings.max_pending else "--memory"
        table.notes.append(
            f"{expired:,} rows were dropped before a label came; raise {option} if it would have."
        )
        say(f"Warning: {table.notes[-1]}")
    if settings.save:
        result.stealthy.save(settings.save)
    if settings.report:
        page = report.backtest_page(table.name, result, table.notes)
        write_atomically(settings.report, report.render(page))
    if settings.json:
        print_json(result.as_dict() | {"warnings": table.notes})
    else:
        print_backtest(result)
    _say_where(settings)


@click.command()
@with_settings("report", "json", "model", "detector", "policy", "seed")
def demo(settings: Settings) -> None:
    """Run generated food deliveries, with three drifts and late labels, through the engine."""
    check_outputs(None, settings.report)
    from driftline.adapters import report
    from driftline.adapters.cli.summary import print_demo, print_json
    from driftline.evaluation.demo import LABEL_DELAY, ROWS, run_demo

    settings.stealthy()
    say(f"Will a delivery be late? {ROWS:,} generated orders, each labelled {LABEL_DELAY} later.")
    with announcing_compilation(_compile_model), progress("Running", 2 * ROWS) as advance:
        result = run_demo(lambda piece: advance(len(piece.truth)), **settings.given_of(Options))
    if settings.report:
        write_atomically(settings.report, report.render(report.demo_page(result)))
    if settings.json:
        changes = [change._asdict() for change in result.changes]
        print_json(
            result.adaptive.as_dict() | {"frozen": result.frozen.metrics, "changes": changes}
        )
    else:
        print_demo(result)
    _say_where(settings)
    if not (settings.report or settings.json):
        say("For charts: driftline demo --report demo.html")
        say("On your data: driftline backtest FILE --target COLUMN")


def _compile_model() -> None:
    """The demo needs the default model's kernels after the detector's, so these go first here."""
    from driftline.pipeline.warm_up import warm_up

    warm_up(Settings().stealthy(detector="inactive"))


def _run(settings: Settings, table: "FileTable") -> "BacktestResult":
    from driftline.adapters.files.predictions import PredictionWriter
    from driftline.evaluation.backtest import backtest
    from driftline.pipeline.warm_up import warm_up

    stealthy, pieces = settings.stealthy(**table.options), table.pieces()
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Backtesting", table.size))
        warm_up(stealthy)
        writer = None
        if settings.predictions:
            output = stack.enter_context(atomic_write(settings.predictions))
            spool = None
            if settings.with_histories:  # beside the output, which needs the room anyway
                folder = Path(settings.predictions).resolve().parent
                spool = Path(stack.enter_context(TemporaryDirectory(prefix=".", dir=folder)))
            writer = PredictionWriter(output, table.classes, spool)

        def on_piece(piece: "Piece") -> None:
            if writer:
                writer.write(table.places(piece.predictions.ids), piece.predictions)
            advance(len(piece.truth))

        result = backtest(
            pieces,
            label_delay=settings.label_delay,
            beta=settings.beta,
            top_k=settings.top_k,
            periods_per_year=settings.periods_per_year,
            stealthy=stealthy,
            on_piece=on_piece,
            keep_predictions=False,
        )
        if writer:
            writer.finish()
        return result


def _refuse_durations_without_time(settings: Settings, table: "FileTable") -> None:
    for name in ("label_delay", "period", "window"):
        value = getattr(settings, name)
        if value is not None and parse_span(value, name).timed and not table.time:
            raise SettingError(f"{name} {value} is a duration, so name the time column with --time")


def _say_where(settings: Settings) -> None:
    written = {
        "predictions": settings.predictions,
        "report": settings.report,
        "state": settings.save,
    }
    for what, path in written.items():
        if path:
            say(f"Wrote the {what} to {path}")
