"""Runs a learning server, or a replica, until it is told to stop."""

import asyncio
import contextlib
import itertools
import logging
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

import uvicorn

from driftline.adapters.http.app import Api
from driftline.adapters.http.server import Listener
from driftline.adapters.http.service import Service
from driftline.adapters.http.store import FolderStore
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.live.start import new_pipeline, shorten_pauses
from driftline.adapters.settings import Settings
from driftline.core.options import Options
from driftline.pipeline.warm_up import warm_up, warm_up_histories

log = logging.getLogger(__name__)

ADDRESS_FILE = "address"
_POLLS_A_SECOND = 100


@contextlib.contextmanager
def open_service(
    settings: Settings, metrics: Metrics, fits: FitProcess, url: str = ""
) -> Iterator[Service]:
    """`url` is left in the folder, for `driftline models --state` to find."""
    given = settings.given_of(Options)
    with contextlib.closing(FolderStore(Path(settings.require("state")), settings.fsync)) as store:
        with contextlib.suppress(OSError):  # a full disk must not keep the status pages down
            (store.folder / ADDRESS_FILE).write_text(url)
        service = Service(store, lambda: new_pipeline(given, settings.warm_start), metrics, fits)
        service.adopt(given)
        yield service
        service.close()


def run_server(settings: Settings, listener: Listener) -> None:
    metrics = Metrics()
    with (
        contextlib.closing(FitProcess()) as fits,
        open_service(settings, metrics, fits, listener.url) as service,
    ):
        fits.start()
        log.info("loading the model's code; the first start on a machine compiles it")
        warm_up(service.stealthy, fit=None)
        warm_up_histories(service.stealthy)
        ticks = itertools.count()

        def poll() -> None:
            service.poll()
            if next(ticks) % _POLLS_A_SECOND == 0:
                service.report_or_recover()

        run_api(listener, Api(service, metrics, service.serve, service.command), poll)


def run_api(listener: Listener, api: Api, poll: Callable[[], None]) -> None:
    """`poll` is called between requests; its exception stops the server."""
    server = listener.server(api.router())
    shorten_pauses()
    with (
        asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner,
        contextlib.ExitStack() as handlers,
    ):
        # uvicorn raises a signal again once it has stopped, which would skip the last snapshot.
        for stop in (signal.SIGINT, signal.SIGTERM):
            handlers.callback(signal.signal, stop, signal.signal(stop, server.handle_exit))
        log.info("listening on %s", listener.url, extra={"fields": {"url": listener.url}})
        runner.run(_serve(server, listener, poll))


async def _serve(server: uvicorn.Server, listener: Listener, poll: Callable[[], None]) -> None:
    serving = asyncio.create_task(server.serve([listener.socket]))
    try:
        while not serving.done():
            poll()
            await asyncio.sleep(1 / _POLLS_A_SECOND)
    finally:
        server.should_exit = True
        await serving
