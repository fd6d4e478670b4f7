"""The `driftline` command. A command's module is imported only when it is chosen."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from driftline.adapters.cli.text import printable
from driftline.core.errors import DriftlineError, SettingError, unknown

# Each command is the attribute of that name in the module given here.
COMMANDS = {
    "demo": ("backtest", "Watch a model recover from drift on a generated stream."),
    "backtest": ("backtest", "Run a file through the engine and score what it predicted."),
    "compare": ("compare", "Backtest several configurations on one file and rank them."),
    "detect": ("detect", "Find where a file's columns drift; needs no labels."),
    "serve": ("serve", "Serve predictions and take labels over HTTP."),
    "topics": ("kafka", "Create a pipeline's Kafka topics."),
    "replay": ("kafka", "Send a file's rows and labels to Kafka."),
    "run": ("kafka", "Run a pipeline on Kafka topics."),
    "models": ("models", "List, roll back, pin or retrain the models of a running pipeline."),
    "state": ("state", "Look into a saved state, or export its rows."),
}
FAILED, MISUSED, INTERRUPTED = 1, 2, 130


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown("command", cmd_name, COMMANDS)
        return getattr(import_module(f"{__name__}.{COMMANDS[cmd_name][0]}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BaseException as error:
            if _is_interrupt(error):
                raise click.Abort from None
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=LazyCommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="driftline")
def cli() -> None:
    """Keep a model accurate while its data drifts. Start with `driftline demo`."""


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    atexit.register(gc.freeze)  # or Python takes a third of a second to collect numba's objects
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(arguments, prog_name="driftline", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(MISUSED)
    except click.NoSuchOption as error:
        _fail(str(unknown("option", error.option_name, _flags(error.ctx))), MISUSED)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except DriftlineError as error:
        _fail(str(error), MISUSED if isinstance(error, SettingError) else FAILED)
    except OSError as error:
        named = error.filename is not None
        _fail(f"{error.filename}: {error.strerror}" if named else str(error), FAILED)
    except MemoryError:
        _fail("out of memory", FAILED)
    except click.Abort:
        _fail("interrupted", INTERRUPTED)


def _is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C in compiled code surfaces as the cause of some other error."""
    if error is None:
        return False
    return isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__)


def _flags(context: click.Context | None) -> list[str]:
    parameters = context.command.get_params(context) if context else []
    return [flag for parameter in parameters for flag in parameter.opts if flag.startswith("--")]


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"driftline: error: {printable(message)}", err=True)
    sys.exit(status)
