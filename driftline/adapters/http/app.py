"""The routes of a learning server and of a read-only replica."""

from collections.abc import Callable
from functools import cached_property
from typing import get_args

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from driftline.adapters.codecs.messages import Batch, Decoder
from driftline.adapters.http import openapi
from driftline.adapters.http.batching import RequestBatcher, id_maker, read_batch, read_body
from driftline.adapters.http.monitor import Pages, Source
from driftline.adapters.http.replies import Refusal, json_reply
from driftline.adapters.live.journal import Action, Command
from driftline.adapters.live.prometheus import Metrics
from driftline.core.errors import DataError, SettingError
from driftline.pipeline.output import Prediction


class _Choice(msgspec.Struct, forbid_unknown_fields=True):
    version: int | None = None


class Api:
    """Without `command`, the server is read-only: it answers events and takes nothing else."""

    def __init__(
        self,
        source: Source,
        metrics: Metrics,
        serve: Callable[[Batch], list[Prediction]],
        command: Callable[[Command], None] | None,
    ) -> None:
        self._batcher, self._command = RequestBatcher(serve), command
        self._pages = Pages(source, metrics)

    @cached_property
    def _decoder(self) -> Decoder:
        options = self._pages.shard().stealthy.options
        return Decoder(options.id_field, str(options.target), id_maker())

    def router(self) -> Router:
        return Router(
            [
                Route("/predict", self.predict, methods=["POST"]),
                Route("/labels", self.labels, methods=["POST"]),
                Route("/models/{action}", self.order, methods=["POST"]),
                *self._pages.routes(),
                *openapi.routes(lambda: self._decoder, self._command is not None),
            ]
        )

    async def predict(self, request: Request) -> Response:
        batch, listed = read_batch(await read_body(request), self._decoder.add_parsed_event)
        answers = await self._batcher.submit(batch)
        return json_reply(answers if listed else answers[0])

    async def labels(self, request: Request) -> Response:
        self._writer()
        batch, _ = read_batch(await read_body(request), self._decoder.add_parsed_label)
        await self._batcher.submit(batch)
        return json_reply({"accepted": len(batch.labels)})

    async def order(self, request: Request) -> Response:
        command, action = self._writer(), request.path_params["action"]
        if action not in get_args(Action):
            raise Refusal(404, f"no such order; choose from: {', '.join(get_args(Action))}")
        try:
            choice = msgspec.json.decode(await read_body(request) or b"{}", type=_Choice)
            command(Command(action, choice.version))
        except (msgspec.DecodeError, UnicodeDecodeError, DataError, SettingError) as error:
            raise Refusal(422, str(error)) from None
        return self._pages.models(request)

    def _writer(self) -> Callable[[Command], None]:
        if self._command is None:
            raise Refusal(403, "this replica is read-only; send labels and orders to Kafka")
        return self._command
