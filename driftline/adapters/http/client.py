"""Asks a running server about its models, and sends it commands."""

from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import msgspec

from driftline.adapters.http.replies import Problem
from driftline.core.errors import DriftlineError, SettingError

_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}
_TIMEOUT_SECONDS = 60


def call(url: str, token: str | None, path: str, body: Any = None) -> Any:
    """GET, or POST if there is a body. No proxy or redirect gets to see the token."""
    address = urlsplit(url)
    if address.scheme not in _CONNECTIONS or not address.hostname or address.username is not None:
        raise SettingError("--url must look like http://HOST:PORT")
    if token and not (token.isascii() and token.isprintable()):
        raise SettingError("the token must be printable ASCII")
    headers = {"authorization": f"Bearer {token}"} if token else {}
    method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
    try:
        connection = _CONNECTIONS[address.scheme](address.netloc, timeout=_TIMEOUT_SECONDS)
        connection.request(method, address.path.rstrip("/") + path, data, headers)
        with connection.getresponse() as response:
            status, text = response.status, response.read()
        connection.close()
    except (OSError, HTTPException) as error:
        raise DriftlineError(f"no answer from {url}: {error}") from None
    if status == 401:
        raise DriftlineError(f"{url} needs its token: set DRIFTLINE_TOKEN or --token")
    try:
        if status == 200:
            return msgspec.json.decode(text, type=list[dict[str, Any]])
        raise DriftlineError(msgspec.json.decode(text, type=Problem).error)
    except msgspec.DecodeError:
        raise DriftlineError(f"{url} is no driftline server that takes {path} ({status})") from None
