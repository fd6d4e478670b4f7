"""Starts a worker as the command line asks."""

import logging
import signal
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from driftline.adapters.kafka.clients import choose_client
from driftline.adapters.kafka.layout import ensure_topics
from driftline.adapters.kafka.worker import Worker
from driftline.adapters.live.logs import log_as_json
from driftline.adapters.live.start import new_pipeline, shorten_pauses
from driftline.adapters.settings import Settings
from driftline.core.options import Options
from driftline.pipeline.stealthy import Stealthy
from driftline.pipeline.warm_up import warm_up, warm_up_histories

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    stop = _stop_on_signals()
    client, given = choose_client(settings), settings.given_of(Options)
    start = partial(new_pipeline, given, settings.warm_start)
    # Bad settings are refused before the brokers are asked anything. A warm start's file is read
    # only once a shard turns out to have no state.
    sample = start() if settings.warm_start is None else _sample(given)
    worker = Worker(settings, client, start, given)
    with ExitStack() as resources:
        fields: dict[str, object] = {"name": settings.name, "client": settings.client}
        if settings.port is not None:
            from driftline.adapters.http.monitor import start_monitor

            address = settings.host, settings.port, settings.token
            monitor = start_monitor(*address, worker, worker.metrics)
            fields["url"] = resources.enter_context(closing(monitor)).url
        with closing(client.admin()) as admin:
            layout, created = ensure_topics(admin, settings)
        log_as_json(settings.log_level.upper())
        fields |= {"shards": layout.shards, "created_topics": created}
        log.info("starting", extra={"fields": fields})
        log.info("loading the model's code; the first start on a machine compiles it")
        worker.fits.start()
        with suppress(ChildProcessError):  # a fit that fails must not keep the worker down
            warm_up(sample, lambda job: worker.fits.run(job).result())
            warm_up_histories(sample)
        shorten_pauses()
        worker.run(stop)


def _sample(given: dict[str, Any]) -> Stealthy:
    """Only the parts, since other options may rest on those in the warm start's file."""
    return Stealthy(
        **{name: given[name] for name in ("model", "detector", "task") if name in given}
    )


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, because the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
