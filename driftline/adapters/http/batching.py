"""Reads request bodies into batches, and serves those that arrive together with one call."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from typing import Any

from starlette.requests import Request

from driftline.adapters.codecs.messages import Batch, Rejected, check_nesting, parse, surely_shallow
from driftline.adapters.http.replies import Refusal
from driftline.core.errors import DataError, RowError
from driftline.pipeline.output import Prediction

MAX_REQUEST_BYTES = 8 << 20
MAX_REQUEST_OBJECTS = 50_000
_GROUP_OBJECTS = 2_000  # larger groups save no more time, and keep the first request waiting


async def read_body(request: Request) -> bytes:
    """Refuses a large body by its stated length, or else as soon as it passes the limit."""
    parts, size = [], int(request.headers.get("content-length", 0))
    if size <= MAX_REQUEST_BYTES:
        size = 0
        async for part in request.stream():
            parts.append(part)
            size += len(part)
            if size > MAX_REQUEST_BYTES:
                break
    if size > MAX_REQUEST_BYTES:
        raise Refusal(413, f"a request may have at most {MAX_REQUEST_BYTES:,} bytes")
    return b"".join(parts)


def read_batch(body: bytes, add: Callable[[Batch, Any], Any]) -> tuple[Batch, bool]:
    """The batch that `add` makes of one object or a list, and whether it was a list."""
    try:
        parsed = parse(body)
    except Rejected as error:
        raise Refusal(422, str(error)) from None
    objects = parsed if isinstance(parsed, list) else [parsed]
    if len(objects) > MAX_REQUEST_OBJECTS:
        raise Refusal(413, f"a request may have at most {MAX_REQUEST_OBJECTS:,} objects")
    batch, flat, index = Batch(), surely_shallow(body, len(objects)), 0
    try:
        for index, message in enumerate(objects):  # noqa: B007
            if not flat:
                check_nesting(message)
            add(batch, message)
    except Rejected as error:
        raise Refusal.of_object(index, error.field, error.reason) from None
    return batch, objects is parsed


def id_maker() -> Callable[[], str]:
    """Ids for rows that come without one, unlike those of any other start of the server."""
    return map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count()).__next__


class RequestBatcher:
    """Group commit: requests read in one turn of the event loop share one call of `serve`.

    `serve` answers a batch's rows, or raises and changes nothing.
    """

    def __init__(self, serve: Callable[[Batch], list[Prediction]]) -> None:
        self._serve = serve
        self._waiting: list[tuple[Batch, asyncio.Future[list[Prediction]]]] = []
        self._objects = 0

    def submit(self, batch: Batch) -> "asyncio.Future[list[Prediction]]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        reply = loop.create_future()
        self._waiting.append((batch, reply))
        self._objects += len(batch.rows) + len(batch.labels)
        if self._objects >= _GROUP_OBJECTS:
            self._flush()
        return reply

    def _flush(self) -> None:
        group = [request for request in self._waiting if not request[1].cancelled()]
        self._waiting, self._objects = [], 0
        if group:
            self._answer(group)

    def _answer(self, group: list[tuple[Batch, "asyncio.Future[list[Prediction]]"]]) -> None:
        merged = Batch()
        for batch, _ in group:
            merged.extend(batch)
        try:
            answers = self._serve(merged)
        except Exception as error:
            if len(group) == 1:
                group[0][1].set_exception(_as_refusal(error, merged))
            else:
                # One request's fault must not fail its neighbours.
                self._answer(group[: len(group) // 2])
                self._answer(group[len(group) // 2 :])
            return
        start = 0
        for batch, reply in group:
            reply.set_result(answers[start : start + len(batch.rows)])
            start += len(batch.rows)


def _as_refusal(error: Exception, batch: Batch) -> Exception:
    if isinstance(error, RowError):
        inline = error.is_label and batch.rows
        index = batch.after[error.index] - 1 if inline else error.index
        return Refusal.of_object(index, error.field, error.reason)
    return Refusal(422, str(error)) if isinstance(error, DataError) else error
