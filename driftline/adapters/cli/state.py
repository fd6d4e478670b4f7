"""`driftline state`: what a saved file, a server's folder or a Kafka shard holds."""

from pathlib import Path
from typing import Any

import click
import msgspec

from driftline.adapters.cli.console import say
from driftline.adapters.cli.options import with_settings
from driftline.adapters.cli.text import printable
from driftline.adapters.files.writing import check_outputs
from driftline.adapters.settings import Settings
from driftline.adapters.settings.kafka import Connection
from driftline.core.errors import SettingError, StateError
from driftline.core.options import Options

_SHOWN_EVENTS, _SHOWN_NAMES = 5, 30

_source = click.argument("source", required=False)


@click.group()
def state() -> None:
    """Look into a saved state, or export its rows. Nothing in it is changed.

    SOURCE is a saved file or a server's folder, also while the server runs. For a Kafka shard
    give --bootstrap and --name instead.
    """


@state.command()
@_source
@with_settings("state", Connection, "json")
def show(settings: Settings, source: str | None) -> None:
    """Show the settings, columns, counts, model versions and last events."""
    summary = _summary(_read(settings, source))
    if settings.json:
        return click.echo(msgspec.json.encode(summary))
    for heading, value in summary.items():
        is_table = heading in ("versions", "parts", "events")
        for place, line in enumerate(map(_line, value) if is_table else [_line(value)]):
            click.echo(printable(f"{'' if place else heading.replace('_', ' '):<16}{line}"))


@state.command()
@_source
@click.option("--output", "-o", required=True, metavar="FILE", help="A .parquet or .csv file.")
@with_settings("state", Connection)
def export(settings: Settings, source: str | None, output: str) -> None:
    """Write the labelled and the waiting rows, with the answers served, to Parquet or CSV."""
    if Path(output).suffix.lower() not in (".parquet", ".csv"):
        raise SettingError(f"cannot write {output}: its name must end in .parquet or .csv")
    check_outputs(source or settings.state, output)
    from driftline.adapters.files.export import write_rows

    labelled, waiting = write_rows(_read(settings, source), output)
    say(f"Wrote {labelled:,} labelled and {waiting:,} waiting rows to {output}")


def _read(settings: Settings, source: str | None) -> Any:
    from driftline.state import archive

    path = source or settings.state
    if not source and bool(path) == bool(settings.bootstrap):
        raise SettingError("give either a file or a folder, or --bootstrap and --name")
    if path and not Path(path).is_dir():
        # Only the durable tier is read, so a model of the user's own need not be at hand.
        with Path(path).open("rb") as file:
            try:
                return archive.read_durable(file)
            except StateError as error:
                raise StateError(f"{path}: {error}") from error
    if path:
        from driftline.adapters.http.store import read_folder
        from driftline.adapters.live.journal import reopened

        stealthy = reopened(*read_folder(Path(path)))
    else:
        from driftline.adapters.kafka.replica import read_pipeline

        stealthy = read_pipeline(settings)
    return {**stealthy.state(), "format": stealthy.engine.stored_format}


def _summary(saved: Any) -> dict[str, Any]:
    counters, columns, versions = saved["counters"], saved["columns"], saved["versions"]
    defaults, serving = Options().settings(), versions["serving"]
    entities = saved["memory"]["histories"]["plan"].get("entities", [])
    return {
        "format": saved["format"],
        "settings": {
            n: value for n, value in saved["settings"].items() if value != defaults.get(n)
        },
        "task": saved["classes"]["task"],
        "classes": saved["classes"]["labels"],
        "columns": dict(zip(columns["names"], columns["kinds"], strict=True)),
        "entities": [one["name"] for one in entities if one["columns"]],
        "predictions": counters["rows"],
        "labels": counters["labels"],
        "labelled_rows": len(saved["labelled_rows"]["number"]),
        "pending_rows": counters["rows"] - counters["labels"] - counters["expired_rows"],
        "early_labels": len(saved["ids"]["early"]),
        "model_version": serving,
        "pinned": versions["pinned"],
        "versions": [
            {key: version[key] for key in ("version", "row", "reason", "training_rows")}
            for version in versions["kept"]
        ],
        "parts": [
            {"part": role, **{key: saved["parts"][role][key] for key in ("kind", "revision")}}
            for role in ("model", "detector", "policy")
        ],
        "events": [
            {key: event[key] for key in ("row", "type", "summary") if key in event}
            for event in saved["events"]["recent"][-_SHOWN_EVENTS:]
        ],
    }


def _line(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {_line(part)}" for key, part in value.items()]
    if isinstance(value, list):
        more = f", and {len(value) - _SHOWN_NAMES:,} more" * (len(value) > _SHOWN_NAMES)
        return ", ".join(map(str, value[:_SHOWN_NAMES])) + more or "-"
    return f"{value:,}" if type(value) is int else str(value)
