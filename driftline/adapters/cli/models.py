"""`driftline models`: the kept model versions of a server or a Kafka worker."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from driftline.adapters.cli.options import with_settings
from driftline.adapters.settings import Settings
from driftline.adapters.settings.kafka import Connection
from driftline.adapters.settings.serve import DEFAULT_PORT
from driftline.core.errors import SettingError, StateError

if TYPE_CHECKING:
    from driftline.adapters.live.journal import Action

Order = tuple["Action", int | None]

_HEADINGS = ("version", "state", "from row", "reason", "rows", "check rows", "loss", "rival's loss")


@click.group()
def models() -> None:
    """List, roll back, pin or retrain the models of a running pipeline.

    Name a server by --state, --url or --port, or a Kafka pipeline by --bootstrap and --name.
    """


def _command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    reach = with_settings("state", "url", "port", "token", Connection, "json")
    return lambda function: models.command(name)(reach(function))


_version = click.argument("version", type=int, required=False)


@_command("list")
def list_versions(settings: Settings) -> None:
    """Show the kept versions: why each was trained, and how it did in its check."""
    _carry_out(settings, None)


@_command("rollback")
@_version
def rollback(settings: Settings, version: int | None) -> None:
    """Serve VERSION again, by default the previous one. Retraining goes on."""
    _carry_out(settings, ("rollback", version))


@_command("pin")
@_version
def pin(settings: Settings, version: int | None) -> None:
    """Serve VERSION, by default the present one, and retrain no more until unpin."""
    _carry_out(settings, ("pin", version))


@_command("unpin")
def unpin(settings: Settings) -> None:
    """Let new models take over again."""
    _carry_out(settings, ("unpin", None))


@_command("retrain")
def retrain(settings: Settings) -> None:
    """Ask for a new model. It takes over if it passes its check."""
    _carry_out(settings, ("retrain", None))
    click.echo(
        "A new model is wanted; `driftline models list` will show it if it passes.", err=True
    )


def _carry_out(settings: Settings, order: Order | None) -> None:
    if sum(map(bool, (settings.url, settings.state, settings.bootstrap))) > 1:
        raise SettingError("give only one of --url, --state and --bootstrap")
    if settings.bootstrap:
        versions = _ask_kafka(settings, order)
    elif settings.state:
        versions = _ask_folder(settings, Path(settings.state), order)
    else:
        url = settings.url or f"http://127.0.0.1:{settings.port or DEFAULT_PORT}"
        versions = _ask_server(url, settings.token, order)
    if settings.json:
        click.echo(msgspec.json.encode(versions))
    else:
        _print_table(msgspec.to_builtins(versions))


def _ask_server(url: str, token: str | None, order: Order | None) -> list[Any]:
    from driftline.adapters.http.client import call

    if order is None:
        return call(url, token, "/models")
    return call(url, token, f"/models/{order[0]}", {"version": order[1]})


def _ask_folder(settings: Settings, folder: Path, order: Order | None) -> list[Any]:
    """Through the server that holds the folder, or else in the folder itself."""
    from driftline.adapters.http.run import ADDRESS_FILE, open_service
    from driftline.adapters.http.store import FolderInUse, holds_state
    from driftline.adapters.live.fits import FitProcess
    from driftline.adapters.live.journal import Command
    from driftline.adapters.live.prometheus import Metrics

    if not holds_state(folder):
        raise StateError(f"{folder} holds no state of a server")
    try:
        with open_service(settings, Metrics(), FitProcess()) as service:
            if order is not None:
                service.command(Command(*order))
            return service.stealthy.versions()
    except FolderInUse:
        if url := (folder / ADDRESS_FILE).read_text():
            return _ask_server(url, settings.token, order)
        raise


def _ask_kafka(settings: Settings, order: Order | None) -> list[Any]:
    from driftline.adapters.kafka.replica import read_pipeline, send_command
    from driftline.adapters.live.journal import Command

    stealthy = read_pipeline(settings) if order is None else send_command(settings, Command(*order))
    return stealthy.versions()


def _print_table(versions: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    if not versions:
        click.echo("There is no model yet.")
        return
    table = Table(*_HEADINGS, box=None, pad_edge=False)
    for version in versions:
        check = version["check"]
        table.add_row(
            str(version["version"]),
            "pinned" if version["pinned"] else "serving" if version["serving"] else "",
            f"{version['row']:,}",
            version["reason"],
            f"{version['training_rows']:,}",
            *(
                (f"{check['rows']:,}", f"{check['loss']:.4g}", f"{check['rival_loss']:.4g}")
                if check
                else ("-", "-", "-")
            ),
        )
    Console(markup=False, highlight=False).print(table)
