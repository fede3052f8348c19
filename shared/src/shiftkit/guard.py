"""Who may talk to a server of ours: loopback names, or whoever has its token.

This is plain ASGI, which adds almost nothing to a request's time.
"""

import hashlib
import hmac
import ipaddress
import os
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import InputError

COOKIE = "shiftkit"
SHORTEST_TOKEN = 16
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def token_for(host: str, variable: str) -> str | None:
    """The token in an environment variable. Any address but loopback must have one."""
    token = os.environ.get(variable) or None
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        raise InputError(
            f"Others can reach {host}. Set {variable} to a secret of {SHORTEST_TOKEN} or more "
            "characters first."
        )
    return token


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """An open socket for uvicorn, and its address. Port 0 takes any that is free."""
    is_v6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}). "
            "Give another --port."
        ) from None
    # Connections inherit this. Without it, a reply in two writes waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}/"


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def cookie_for(token: str) -> str:
    """What a browser keeps in place of the token."""
    return hashlib.sha256(f"{COOKIE} {token}".encode()).hexdigest()


@dataclass
class Guard:
    """Middleware. Without a token only loopback names are answered, which stops DNS rebinding.

    Attributes:
        token: Comes as ``Authorization: Bearer``, or as the cookie that `cookie_for` makes.
        open_paths: Routes that need no token.
        max_body: In bytes. A request must state its length.
    """

    app: ASGIApp
    token: str | None = None
    open_paths: Collection[str] = ()
    max_body: int = 2**20

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        refused = scope["type"] == "http" and self._refusal(HTTPConnection(scope))
        app = JSONResponse({"detail": refused[1]}, refused[0]) if refused else self.app
        await app(scope, receive, with_headers)

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        headers = request.headers
        if not self._is_own(headers.get("host", ""), headers.get("origin")):
            return 403, "This host or origin is not allowed."
        if "transfer-encoding" in headers:
            return 411, "Send the request with a Content-Length."
        if int(headers.get("content-length", 0)) > self.max_body:
            return 413, f"The request is too large. The limit is {self.max_body:,} bytes."
        if self.token and request.scope["path"] not in self.open_paths:
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            cookie = request.cookies.get(COOKIE, "")
            if not (is_same(bearer, self.token) or is_same(cookie, cookie_for(self.token))):
                return 401, "This server needs its token."
        return None

    def _is_own(self, host: str, origin: str | None) -> bool:
        with suppress(ValueError):
            is_named = self.token or is_loopback(urlsplit(f"//{host}").hostname)
            return bool(is_named and (not origin or urlsplit(origin).netloc == host))
        return False
