"""The OpenAPI description, and a page for trying it out that needs no network."""

from collections.abc import Callable
from importlib.metadata import distribution, version
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from driftline.adapters.codecs.messages import Decoder
from driftline.adapters.http.batching import MAX_REQUEST_BYTES, MAX_REQUEST_OBJECTS
from driftline.adapters.http.replies import PAGE_HEADERS, Problem, json_reply
from driftline.pipeline.output import Prediction

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>driftline API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null})</script>
</html>
"""
_COMMANDS = {
    "rollback": "Serve a kept model version again; by default, the previous one",
    "pin": "Serve one version until it is unpinned; by default, the present one",
    "unpin": "Let new models take over again",
    "retrain": "Ask for a new model",
}
_GET_PATHS = {
    "/status": "Counts of predictions and labels, the model version and the recent error",
    "/models": "The kept model versions, each with its reason and its check",
    "/metrics": "Prometheus metrics",
    "/healthz": "Whether the server is alive; needs no token",
    "/readyz": "Whether the server can answer; needs no token",
}


def routes(decoder: Callable[[], Decoder], writable: bool) -> list[BaseRoute]:
    assets = distribution("swagger-ui-py").locate_file("swagger_ui/static")

    async def description(request: Request) -> Response:
        return json_reply(describe(decoder().id_field, decoder().target, writable))

    async def page(request: Request) -> Response:
        return HTMLResponse(_PAGE, headers=PAGE_HEADERS)

    return [
        Route("/openapi.json", description),
        Route("/docs", page),
        Mount("/docs", StaticFiles(directory=str(assets))),
    ]


def describe(id_field: str, target: str, writable: bool) -> dict[str, Any]:
    (answer, problem), schemas = msgspec.json.schema_components(
        [Prediction, Problem], ref_template="#/components/schemas/{name}"
    )
    fields = {
        id_field: {"type": ["string", "integer"]},
        target: {"type": ["string", "number", "boolean"]},
    }
    event = {"type": "object", "properties": fields, "additionalProperties": True}
    label = {"type": "object", "properties": fields, "required": list(fields)}
    paths = {
        "/predict": _post(
            "Predict one event or a list. Every field but the id and the label is a feature",
            _json(_one_or_list(event), example={id_field: "a1", "amount": 12.5, "city": "Oslo"}),
            _one_or_list(answer),
            problem,
        )
    }
    if writable:
        paths["/labels"] = _post(
            "Give the true value of one event or a list",
            _json(_one_or_list(label), example={id_field: "a1", target: 1}),
            {"type": "object", "properties": {"accepted": {"type": "integer"}}},
            problem,
        )
        chosen = _json(
            {"type": "object", "properties": {"version": {"type": "integer"}}}, example={}
        )
        for command, summary in _COMMANDS.items():
            paths[f"/models/{command}"] = _post(summary, chosen, {"type": "array"}, problem)
    for path, summary in _GET_PATHS.items():
        paths[path] = {"get": {"summary": summary, "responses": {"200": {"description": "OK"}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "driftline", "version": version("driftline")},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"token": []}],
    }


def _post(summary: str, body: Any, reply: Any, problem: Any) -> dict[str, Any]:
    refusals = {
        "413": f"More than {MAX_REQUEST_BYTES:,} bytes or {MAX_REQUEST_OBJECTS:,} objects",
        "422": "Something in the request cannot be used; nothing was changed",
    }
    responses = {"200": {"description": "OK", **_json(reply)}} | {
        status: {"description": text, **_json(problem)} for status, text in refusals.items()
    }
    return {"post": {"summary": summary, "requestBody": body, "responses": responses}}


def _json(schema: Any, **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema, **more}}}


def _one_or_list(schema: Any) -> dict[str, Any]:
    return {"oneOf": [schema, {"type": "array", "items": schema}]}
