"""What commands show on standard error while they work."""

import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from driftline.adapters.cli.text import printable
from driftline.adapters.settings import Settings

if TYPE_CHECKING:
    from driftline.adapters.files.table import FileTable

_HEADINGS = {
    "target": "target",
    "time": "time",
    "id": "id",
    "numeric": "numeric",
    "categorical": "categorical",
    "text": "text",
    "ignore": "ignored",
}
_MOST_NAMES = 30


def say(text: str) -> None:
    click.echo(printable(text), err=True)


@contextmanager
def read_table(file: str, settings: Settings) -> Iterator["FileTable"]:
    """Check the whole file, and show the schema that was inferred."""
    from driftline.adapters.files.table import open_table

    with open_table(file, settings) as table:
        _show_schema(table)
        yield table


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of further rows done. Silent off a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def announcing_compilation(meanwhile: Callable[[], object] | None = None) -> Iterator[None]:
    """Explain the wait, once, if a kernel turns out not to be cached.

    `meanwhile` then runs on another core, to put kernels that are needed later into the cache.
    """
    from multiprocessing import get_context

    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, event: object) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                say("Compiling for this machine. It happens once; later runs start at once.")
                if meanwhile:
                    get_context("spawn").Process(target=meanwhile, daemon=True).start()

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield


def _show_schema(table: "FileTable") -> None:
    say(f"{table.name}: {table.size:,} rows")
    for kind, heading in _HEADINGS.items():
        columns = [column for column in table.columns.values() if column.kind == kind]
        names = [f"{c.name} ({c.remark})" if c.remark else c.name for c in columns]
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES:] = [f"and {len(names) - _MOST_NAMES:,} more"]
        lines = textwrap.wrap(printable(", ".join(names)), 84, break_on_hyphens=False)
        for place, line in enumerate(lines):
            say(f"  {'' if place else heading:<12} {line}")
    task = ", or --task classify|regress" if table.target else ""
    say(f"  To override: --columns NAME=numeric|categorical|text|time|ignore{task}")
    for note in table.notes:
        say(f"Warning: {note}")
