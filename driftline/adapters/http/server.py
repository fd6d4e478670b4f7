"""Binds the port, and runs an application on it with uvicorn."""

import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from driftline.adapters.http.access import AccessControl, is_loopback
from driftline.core.errors import SettingError

MAX_HEADER_BYTES = 64 << 10


class Listener:
    """Takes the port at once, so that a busy one is found before a long restore."""

    def __init__(self, host: str, port: int, token: str | None) -> None:
        if not token and not is_loopback(host):
            raise SettingError(
                f"listening on {host!r} lets other machines in: set DRIFTLINE_TOKEN or --token"
            )
        self._token = token
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except OSError as error:
            raise SettingError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        address, self.port = self.socket.getsockname()[:2]
        address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        self.url = (
            f"http://[{address}]:{self.port}" if ":" in address else f"http://{address}:{self.port}"
        )

    def server(self, app: ASGIApp) -> uvicorn.Server:
        """Start it with `run([listener.socket])`."""
        config = uvicorn.Config(
            AccessControl(app, self._token),
            http=_BoundedHeaders,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        return uvicorn.Server(config)


class _BoundedHeaders(HttpToolsProtocol):
    """uvicorn's fast parser would collect a request's headers without any limit."""

    _header_bytes: int | None = None  # None outside the headers

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def data_received(self, data: Any) -> None:
        unfinished = self._header_bytes is not None
        super().data_received(data)
        if unfinished and self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADER_BYTES:
                self.send_400_response(f"The headers exceed {MAX_HEADER_BYTES:,} bytes.")
