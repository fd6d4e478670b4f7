"""`driftline compare`."""

from pathlib import Path

import click
import msgspec

from driftline.adapters.cli.console import announcing_compilation, progress, read_table, say
from driftline.adapters.cli.options import with_settings
from driftline.adapters.files.writing import check_outputs, write_atomically
from driftline.adapters.settings import Settings
from driftline.adapters.settings.compare import CompareSettings
from driftline.adapters.settings.files import FileSettings
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.core.spans import parse_span

HEADER = b"# Chosen by driftline compare. Use it with --config.\n"


@click.command()
@click.argument("file")
@with_settings(
    *("target", "time", "task", "label_delay", "report", "json"),
    *(CompareSettings, Options, FileSettings),
    without=("policy", "policy_settings"),
)
def compare(settings: Settings, file: str) -> None:
    """Run nine strategies on FILE, rank them, and write the best as a config file.

    Seven of them retrain --model (lightgbm if not given): never, always, on drift, or every
    --period on the last --window, with equal, forgetting or DDG-DA weights. The others are the
    adaptive forest and the defaults, auto.
    """
    settings.require("target")
    parse_span(settings.label_delay, "--label-delay")
    check_outputs(file, settings.winner, settings.report)
    _refuse_to_overwrite(settings)
    from driftline.adapters import report
    from driftline.adapters.cli.summary import print_comparison, print_json
    from driftline.evaluation import compare as evaluation

    with announcing_compilation():
        settings.stealthy()  # a misspelt name is refused before the file is read
        with read_table(file, settings) as table:
            frame = table.frame()
        options = settings.given_of(Options) | table.options
        with progress("Comparing", evaluation.STRATEGY_COUNT) as advance:
            comparison = evaluation.compare(
                frame,
                label_delay=settings.label_delay,
                jobs=settings.jobs,
                on_finish=lambda name: advance(1),
                **options,
            )
    if settings.json:
        print_json(comparison.as_dict() | {"config": settings.winner, "warnings": table.notes})
    else:
        print_comparison(comparison)
    chosen = {k: v for k, v in comparison.winner.options.items() if v not in (None, {})}
    write_atomically(settings.winner, HEADER + msgspec.toml.encode(chosen))
    say(f"Wrote the winner to {settings.winner}; give it to run or serve as --config")
    if settings.report:
        page = report.compare_page(table.name, comparison, table.notes)
        write_atomically(settings.report, report.render(page))
        say(f"Wrote the report to {settings.report}")


def _refuse_to_overwrite(settings: Settings) -> None:
    path = Path(settings.winner)
    is_unasked = "winner" not in settings.given and path.exists()
    if is_unasked and not path.read_bytes().startswith(HEADER):
        raise SettingError(f"{path} exists and is not from compare; name a file with --winner")
