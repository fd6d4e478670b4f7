"""Who may talk to the server: a token, and checks that keep other sites' pages out."""

import base64
import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from driftline.adapters.http.replies import Refusal

_OPEN_PATHS = ("/healthz", "/readyz")
_CHALLENGE = {"www-authenticate": 'Basic realm="driftline: any user name, and the token"'}


class AccessControl:
    """Also turns a `Refusal` from the application into its reply."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token.encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] not in _OPEN_PATHS:
                self._admit(dict(scope["headers"]))
            await self._app(scope, receive, send)
        except Refusal as refusal:
            await refusal.reply()(scope, receive, send)
        except HTTPException as error:
            await Refusal(error.status_code, error.detail).reply()(scope, receive, send)
        except ClientDisconnect:
            pass  # its request was unfinished, so nothing was changed

    def _admit(self, headers: dict[bytes, bytes]) -> None:
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        # Browsers name the page's origin on every POST, even from a plain form.
        if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
            raise Refusal(403, "requests from a page on another origin are refused")
        if self._token is not None:
            if not hmac.compare_digest(_secret(headers.get(b"authorization", b"")), self._token):
                raise Refusal(401, "send the token as 'Authorization: Bearer TOKEN'", _CHALLENGE)
        # A site that points its own name at 127.0.0.1 has the same origin, but not our Host.
        elif not _names_loopback(host):
            raise Refusal(403, "without a token, the Host must be localhost or a loopback address")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host_header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header.decode()}").hostname or "")
    except ValueError:
        return False


def _secret(authorization: bytes) -> bytes:
    """A bearer token, or the password of Basic authentication, which browsers can send."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
