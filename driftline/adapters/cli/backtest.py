"""`driftline backtest` and `driftline demo`."""

import click

from driftline.adapters.cli.options import with_settings
from driftline.adapters.settings import Settings
from driftline.adapters.settings.files import BacktestSettings, FileSettings
from driftline.pipeline.options import Options


@click.command()
@click.argument("file")
@with_settings("target", "time", BacktestSettings, FileSettings, Options)
def backtest(settings: Settings, file: str) -> None:
    print(settings, settings.given)
