"""The review page's server. It serves the page's three files and the catalogue's boxes, no more."""

import hashlib
import hmac
import ipaddress
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import uvicorn
from fastapi import Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from PIL import Image, ImageDraw
from pydantic import AfterValidator, BaseModel, Field

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.tables import clean_name
from .._shared.vision.images import jpeg
from ..dataset.boxes import Box, one_box
from ..dataset.catalog import Catalog
from ..dataset.pixels import open_photo
from ..dataset.verdicts import Verdict, card, record
from ..dataset.votes import votes_on
from ..pipeline.opening import open_catalog
from .queues import PAGE, Queues

TOKEN = "CAMIT_REVIEW_TOKEN"
_FILES = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MAX_BODY = 2**20

Name = Annotated[str, Field(max_length=200, pattern=r"\S"), AfterValidator(clean_name)]
Rater = Annotated[Name, AfterValidator(str.casefold)]
Queue = Literal["cell", "audit", "doubt"]


class Judged(BaseModel):
    box: Annotated[int, Field(ge=0, lt=2**63)]
    shown: str
    correct: bool | None
    correction: Name | None = None
    queue: Queue | None = None


class Submission(BaseModel):
    rater: Rater
    verdicts: Annotated[list[Judged], Field(max_length=1000)]


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def guard(app: FastAPI, token: str | None) -> None:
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
        if token and request.scope["path"] not in (*_FILES, "/api/login"):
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


def make_app(dataset: Path, token: str | None = None) -> FastAPI:
    with open_catalog(dataset) as catalog:
        queues = Queues(catalog)
    app = FastAPI(openapi_url=None)
    guard(app, token)
    app.add_exception_handler(
        InputError, lambda _, error: JSONResponse({"detail": str(error)}, 409)
    )

    def file(request: Request) -> Response:
        path = Path(__file__).with_name("page") / _FILES[request.scope["path"]]
        return FileResponse(
            path, media_type=_TYPES[path.suffix], headers={"Cache-Control": "no-cache"}
        )

    for route in _FILES:
        app.get(route)(file)

    @app.get("/api/progress")
    def progress(rater: Rater) -> Response:
        with open_catalog(dataset) as catalog:
            return JSONResponse(
                {"dataset": catalog.folder.name, **queues.progress(queues.seen(catalog, rater))}
            )

    @app.get("/api/page")
    def page(
        rater: Rater,
        queue: Queue,
        label: str = "",
        year: int = 0,
        number: Annotated[int | None, Query(ge=0)] = None,
    ) -> Response:
        """Without `number`, the first page that the rater has not finished."""
        order = queues.order(queue, label, year)
        with open_catalog(dataset) as catalog:
            seen = queues.seen(catalog, rater, "audit" if queue == "audit" else None)[order]
            if number is None:
                number = int(seen.argmin()) // PAGE if len(seen) else 0
            keys = queues.ids[order[number * PAGE : (number + 1) * PAGE]].tolist()
            cards = [one for key in keys if (one := _card(catalog, key, rater))["label"]]
        return JSONResponse({"number": number, "pages": -(-len(order) // PAGE), "boxes": cards})

    @app.post("/api/verdicts")
    def verdicts(submission: Submission) -> None:
        if not all(judged.box in queues for judged in submission.verdicts):
            raise HTTPException(404, "There is no such box.")
        with open_catalog(dataset) as catalog:
            record(
                catalog,
                submission.rater,
                [Verdict(**judged.model_dump()) for judged in submission.verdicts],
            )

    @app.get("/photo/{key}")
    def photo(key: int, whole: bool = False) -> Response:
        with open_catalog(dataset) as catalog:
            if not (box := one_box(catalog, key) if 0 <= key < 2**63 and key in queues else None):
                raise HTTPException(404, "There is no such box.")
        return Response(
            jpeg(_picture(box, whole), 85),
            headers={"Cache-Control": "private, max-age=600"},
            media_type="image/jpeg",
        )

    return app


def _card(catalog: Catalog, key: int, rater: str) -> dict[str, Any]:
    votes = [
        {"role": role, "model": vote.model, "label": vote.label, "confidence": vote.confidence}
        for role, vote in votes_on(catalog, key).items()
    ]
    return {**card(catalog, key, rater), "votes": votes}


def _picture(box: Box, whole: bool) -> Image.Image:
    """The photo with its box drawn; unless `whole`, only the box and a little around it."""
    image = open_photo(box)
    if box.crop.corners:
        x1, y1, x2, y2 = box.crop.corners
        side = max(image.size) if whole else max(x2 - x1, y2 - y1)
        ImageDraw.Draw(image).rectangle(
            box.crop.corners, outline="#00d084", width=max(1, round(side / 250))
        )
        room = side if whole else 0.12 * side
        view = (
            max(x1 - room, 0),
            max(y1 - room, 0),
            min(x2 + room, image.width),
            min(y2 + room, image.height),
        )
        if view[2] - view[0] >= 1 and view[3] - view[1] >= 1:
            image = image.crop(view)
    image.thumbnail((1600, 1600) if whole else (480, 480))
    return image


def serve(dataset: Path, host: str, port: int) -> None:
    """Serve until Ctrl-C."""
    token = os.environ.get(TOKEN) or None
    if not is_loopback(host) and len(token or "") < 16:
        raise InputError(
            f"Others can reach {host}. Set {TOKEN} to a secret of 16 or more characters first."
        )
    app = make_app(dataset, token)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}). "
            "Give another --port."
        ) from None
    name = f"[{host}]" if ":" in host else host
    say(
        f"Review at http://{name}:{listener.getsockname()[1]}/ (Ctrl-C stops; "
        "every verdict is saved)"
    )
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
