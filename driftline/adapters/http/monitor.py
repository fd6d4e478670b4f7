"""The read-only pages of any live pipeline: health, metrics, status, models and the dashboard."""

import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route, Router

from driftline.adapters import report
from driftline.adapters.http.replies import PAGE_HEADERS, Refusal, json_reply
from driftline.adapters.http.server import Listener
from driftline.adapters.live.prometheus import CONTENT_TYPE, Metrics
from driftline.pipeline.status import Status
from driftline.pipeline.stealthy import Stealthy


class Shard(Protocol):
    @property
    def stealthy(self) -> Stealthy: ...

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Held by whoever changes the pipeline."""


class Source(Protocol):
    def healthy(self) -> bool: ...

    def ready(self) -> bool: ...

    def shards(self) -> Mapping[int, Shard]:
        """The pipelines held now: none on a standby, or during a restore."""


class Pages:
    """The methods that take a lock are not coroutines, so Starlette runs them in threads."""

    def __init__(self, source: Source, metrics: Metrics) -> None:
        self._source, self._metrics = source, metrics

    def routes(self) -> list[BaseRoute]:
        return [
            Route("/", self.dashboard),
            Route("/status", self.status),
            Route("/models", self.models),
            Route("/metrics", self.metrics),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
        ]

    async def healthz(self, request: Request) -> Response:
        healthy = self._source.healthy()
        return json_reply({"healthy": healthy}, 200 if healthy else 503)

    async def readyz(self, request: Request) -> Response:
        ready = self._source.ready()
        return json_reply({"ready": ready}, 200 if ready else 503)

    def metrics(self, request: Request) -> Response:
        return Response(self._metrics.exposition(self._statuses()), media_type=CONTENT_TYPE)

    def status(self, request: Request) -> Response:
        statuses = self._statuses()
        if len(statuses) == 1:
            return json_reply(next(iter(statuses.values())))
        shards = statuses.values()
        totals = {
            key: sum(getattr(shard, key) for shard in shards) for key in ("predictions", "labels")
        }
        newest = max((shard.model_version for shard in shards), default=None)
        return json_reply({**totals, "model_version": newest, "shards": statuses})

    def models(self, request: Request) -> Response:
        shard = self.shard(request.query_params.get("shard"))
        with shard.lock:
            return json_reply(shard.stealthy.versions())

    def dashboard(self, request: Request) -> Response:
        shard = self.shard(request.query_params.get("shard"))
        with shard.lock:
            page = report.live_page(shard.stealthy, f"predicting {shard.stealthy.options.target}")
        return HTMLResponse(report.render(page), headers=PAGE_HEADERS)

    def _statuses(self) -> dict[int, Status]:
        statuses = {}
        for number, shard in dict(self._source.shards()).items():
            with shard.lock:
                statuses[number] = shard.stealthy.status()
        return statuses

    def shard(self, number: str | None = None) -> Shard:
        """By default, the first one held."""
        shards = {str(number): shard for number, shard in sorted(self._source.shards().items())}
        if not shards:
            raise Refusal(503, "no model is held here now: standing by, or restoring")
        number = number or next(iter(shards))
        if number not in shards:
            raise Refusal(404, f"no such shard here; choose from: {', '.join(shards)}")
        return shards[number]


class Monitor:
    """Serves the pages from a thread of its own, beside a Kafka worker."""

    def __init__(self, listener: Listener, pages: Pages) -> None:
        self.port, self.url = listener.port, listener.url
        self._server = listener.server(Router(pages.routes()))
        self._thread = threading.Thread(
            target=self._server.run, args=([listener.socket],), name="monitor", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()


def start_monitor(
    host: str, port: int, token: str | None, source: Source, metrics: Metrics
) -> Monitor:
    return Monitor(Listener(host, port, token), Pages(source, metrics))
