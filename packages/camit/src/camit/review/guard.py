"""Who may talk to the review server: loopback names, or whoever has its token."""

import hashlib
import hmac
import ipaddress
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Body, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY = 2**20


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def guard(app: FastAPI, token: str | None, open_paths: Collection[str]) -> None:
    """Without a token only loopback names are answered, which stops DNS rebinding."""
    cookie = hashlib.sha256(f"camit {token}".encode()).hexdigest()

    def refusal(request: Request) -> tuple[int, str] | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            foreign = (not token and not is_loopback(urlsplit(f"//{host}").hostname)) or (
                origin and urlsplit(origin).netloc != host
            )
        except ValueError:
            foreign = True
        if foreign:
            return 403, "This host or origin is not allowed."
        if (
            "transfer-encoding" in request.headers
            or int(request.headers.get("content-length", 0)) > _MAX_BODY
        ):
            return 413, "The request is too large."
        if token and request.scope["path"] not in (*open_paths, "/api/login"):
            bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
            if not (_same(bearer, token) or _same(request.cookies.get("camit", ""), cookie)):
                return 401, "This server needs its token."
        return None

    @app.middleware("http")
    async def check(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        refused = refusal(request)
        response = (
            JSONResponse({"detail": refused[1]}, refused[0]) if refused else await proceed(request)
        )
        response.headers.update(_HEADERS)
        return response

    @app.post("/api/login")
    def login(given: Annotated[str, Body(embed=True, alias="token")], response: Response) -> None:
        if token and not _same(given, token):
            raise HTTPException(401, "That is not the token.")
        response.set_cookie("camit", cookie, httponly=True, samesite="strict")
