"""`driftline serve`."""

import click

from driftline.adapters.cli.options import with_settings
from driftline.adapters.settings import Settings
from driftline.adapters.settings.kafka import Connection
from driftline.adapters.settings.serve import DEFAULT_PORT, ServeSettings
from driftline.core.errors import SettingError
from driftline.core.options import Options


@click.command()
@with_settings("state", "target", ServeSettings, Options, Connection, without=("url",))
def serve(settings: Settings) -> None:
    """Serve predictions and take labels over HTTP.

    With --state, learn and keep a journal in that folder. With --bootstrap and --name instead,
    follow a Kafka pipeline's model as a read-only replica.
    """
    from driftline.adapters.http.server import Listener
    from driftline.adapters.live.logs import log_as_json

    if ("bootstrap" in settings.given) == bool(settings.state):
        raise SettingError("give either --state DIR, or --bootstrap and --name for a replica")
    port = DEFAULT_PORT if settings.port is None else settings.port
    listener = Listener(settings.host, port, settings.token)
    log_as_json(settings.log_level.upper())
    with listener.socket:
        if settings.state:
            from driftline.adapters.http.run import run_server

            run_server(settings, listener)
        else:
            from driftline.adapters.kafka.follower import run_replica

            run_replica(settings, listener)
