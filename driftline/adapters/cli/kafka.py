"""`driftline topics`, `replay` and `run`."""

from contextlib import closing

import click

from driftline.adapters.cli.console import progress, read_table
from driftline.adapters.cli.options import with_settings
from driftline.adapters.kafka.clients import choose_client
from driftline.adapters.kafka.layout import ensure_topics
from driftline.adapters.settings import Settings
from driftline.adapters.settings.files import FileSettings
from driftline.adapters.settings.kafka import TopicSettings, WorkerSettings
from driftline.core.options import Options

_REPLAY = ("target", "time", "task", "columns", "id_field", "id_prefix", "label_delay", "rate")
_RUN = ("warm_start", "host", "port", "token", "log_level")


@click.command()
@with_settings(TopicSettings, without=("shard",))
def topics(settings: Settings) -> None:
    """Create a pipeline's missing Kafka topics, and check those that exist."""
    with closing(choose_client(settings).admin()) as admin:
        layout, created = ensure_topics(admin, settings, create_renamed_inputs=True)
    width = max(map(len, layout.topics))
    for topic in layout.topics:
        outcome = "created" if topic in created else "exists"
        click.echo(f"{topic:<{width}}  {outcome:<7}  {layout.counts[topic]} partition(s)")


@click.command()
@click.argument("file")
@with_settings(*_REPLAY, TopicSettings, FileSettings, without=("shard",))
def replay(settings: Settings, file: str) -> None:
    """Send a file's rows to Kafka as events, and its --target column as labels."""
    from driftline.adapters.kafka.replay import Replay

    client = choose_client(settings)
    with read_table(file, settings) as table:
        sender = Replay(table, settings)
        with closing(client.admin()) as admin:
            ensure_topics(admin, settings)
        with closing(client.writer()) as writer, progress("Sending", table.size) as advance:
            sender.run(writer, advance)
    events, labels = settings.topics.events, settings.topics.labels
    click.echo(
        f"Sent {sender.events:,} events to {events} and {sender.labels:,} labels to {labels}."
    )


@click.command()
@with_settings("target", WorkerSettings, *_RUN, Options, without=("shard",))
def run(settings: Settings) -> None:
    """Run a pipeline on Kafka topics, exactly once, until SIGTERM or Ctrl-C.

    Start as many workers as you like: they share the shards, and the rest stand by.
    With --port, a worker also serves /healthz, /readyz, /metrics, /status and the dashboard.
    """
    from driftline.adapters.kafka.run import run_worker

    run_worker(settings)
