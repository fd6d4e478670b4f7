"""`driftline detect`."""

import click

from driftline.adapters.cli.console import announcing_compilation, progress, read_table, say
from driftline.adapters.cli.options import with_settings
from driftline.adapters.files.writing import check_outputs, write_atomically
from driftline.adapters.settings import Settings
from driftline.adapters.settings.detect import DetectSettings
from driftline.adapters.settings.files import FileSettings
from driftline.core.options import Options


@click.command()
@click.argument("file")
@with_settings(
    *("time", "detector", "false_alarm_every", "detector_settings", DetectSettings),
    *("report", "json", "target", "id_field", "columns", FileSettings),
)
def detect(settings: Settings, file: str) -> None:
    """Find where the columns of FILE change, and say how. It needs no labels.

    FILE is CSV, TSV, Parquet, JSON Lines, Excel or ARFF, or - for standard input.
    A --target column is left out.
    """
    check_outputs(file, settings.report)
    from driftline.adapters import report
    from driftline.adapters.cli.summary import print_detection, print_json
    from driftline.evaluation.detect import detect
    from driftline.pipeline.components import chosen

    detector = chosen("detector", settings)
    with (
        announcing_compilation(),
        read_table(file, settings) as table,
        progress("Detecting", table.size) as advance,
    ):
        found = detect(
            table.pieces(),
            detector,
            Options(**table.options),
            on_rows=advance,
            **settings.of(DetectSettings),
        )
    if settings.json:
        print_json({"rows": found.rows, "drifts": found.drifts, "warnings": table.notes})
    else:
        print_detection(found.drifts, found.rows)
    if settings.report:
        page = report.detect_page(table.name, found.timeline, found.drifts, notes=table.notes)
        write_atomically(settings.report, report.render(page))
        say(f"Wrote the report to {settings.report}")
