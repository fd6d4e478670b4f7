"""JSON replies, and the one shape of an error."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct
from starlette.responses import Response

from driftline.core.errors import DriftlineError

_encode = msgspec.json.Encoder().encode
PAGE_HEADERS = {"x-frame-options": "DENY", "cache-control": "no-store"}


class Problem(Struct, omit_defaults=True):
    """Why a request was refused. Nothing was changed."""

    error: str
    index: int | None = None
    field: str | None = None


class Refusal(DriftlineError):
    """`index` is the place of the object at fault in the request, from 0."""

    def __init__(
        self,
        status: int,
        error: str,
        headers: Mapping[str, str] | None = None,
        index: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(error)
        self.status, self.headers, self.problem = status, headers, Problem(error, index, field)

    @classmethod
    def of_object(cls, index: int, field: str | None, reason: str) -> "Refusal":
        place = f"object {index}" if field is None else f"object {index}, field {field!r}"
        return cls(422, f"{place}: {reason}", index=index, field=field)

    def reply(self) -> Response:
        return json_reply(self.problem, self.status, self.headers)


def json_reply(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, media_type="application/json")
