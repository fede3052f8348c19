"""The review page's server. It serves the page's own files and the catalogue's boxes, no more."""

import hashlib
import math
import os
import socket
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import AfterValidator, BaseModel, Field

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.names import name_key, near_names
from .._shared.tables import clean_name
from .._shared.vision.images import jpeg
from ..dataset import reviewing
from ..dataset.boxes import one_box
from ..dataset.catalog import FILE, Catalog
from ..dataset.suggestions import NONE
from ..dataset.verdicts import Verdict, record
from ..naming.names import how_to_merge
from ..pipeline.opening import open_catalog
from .cards import card, picture
from .guard import guard, is_loopback
from .queues import PAGE, Queue, Queues

TOKEN = "CAMIT_REVIEW_TOKEN"
_PAGE_FOLDER = Path(__file__).with_name("page")
_FILES = {"/": "index.html", **{f"/{file.name}": file.name for file in _PAGE_FOLDER.glob("*.*s")}}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}

Name = Annotated[str, Field(max_length=200, pattern=r"\S"), AfterValidator(clean_name)]
Rater = Annotated[Name, AfterValidator(str.casefold)]


class Judged(BaseModel):
    """The fields of a `Verdict`."""

    box: Annotated[int, Field(ge=0, lt=2**63)]
    shown: str
    correct: bool | None
    correction: Name | None = None
    queue: Queue | None = None
    deliberate: bool | None = None
    version: int | None = None


class Submission(BaseModel):
    """`view` is the queue on show, for which the cards of the reply are made.

    `identity` is that of the data set which the client shows.
    """

    rater: Rater
    verdicts: Annotated[list[Judged], Field(max_length=1000)]
    view: Queue | None = None
    identity: str | None = None


class _CurrentQueues:
    """Builds the queues again once another command has changed the labels or suggestions."""

    def __init__(self, catalog: Catalog) -> None:
        self.latest = Queues(catalog)
        self._building = Lock()

    def of(self, catalog: Catalog) -> Queues:
        with self._building:
            if self.latest.revision != reviewing.revision(catalog):
                self.latest = Queues(catalog)
            return self.latest


def make_app(dataset: Path, token: str | None = None) -> FastAPI:
    with open_catalog(dataset) as catalog:
        current = _CurrentQueues(catalog)
        # A browser keeps a tab and its storage when another data set is served on the same port.
        identity = _digest(dataset.resolve(), (dataset / FILE).stat().st_ino)
    app = FastAPI(openapi_url=None)
    guard(app, token, _FILES)
    app.add_exception_handler(
        InputError, lambda _, error: JSONResponse({"detail": str(error)}, 409)
    )
    for route in _FILES:
        app.get(route)(_file)

    @app.get("/api/progress")
    def progress(rater: Rater) -> Response:
        with open_catalog(dataset) as catalog:
            found = current.of(catalog).progress(catalog, rater)
            return JSONResponse({"dataset": catalog.folder.name, "identity": identity, **found})

    @app.get("/api/page")
    def page(
        rater: Rater,
        queue: Queue,
        label: str = "",
        year: int = 0,
        number: Annotated[int | None, Query(ge=0)] = None,
    ) -> Response:
        """Without `number`, the first page that the rater has not finished."""
        with open_catalog(dataset) as catalog:
            queues = current.of(catalog)
            order = queues.order(catalog, queue, label, year)
            if number is None:
                done = queues.done(catalog, rater)[queue][order]
                number = int(done.argmin()) // PAGE if len(done) else 0
            boxes = queues.ids[order[number * PAGE : (number + 1) * PAGE]].tolist()
            cards = [card(catalog, box, rater, queue, label) for box in boxes]
        pages = math.ceil(len(order) / PAGE)
        return JSONResponse(
            {"number": number, "pages": pages, "boxes": cards, "revision": queues.revision}
        )

    @app.post("/api/verdicts")
    def verdicts(submission: Submission) -> dict[str, Any]:
        """Replies with the cards as they are now, and the boxes that ``kept`` a newer verdict."""
        if submission.identity not in (None, identity):
            raise HTTPException(412, "another data set is served here now. Load the page again.")
        with open_catalog(dataset) as catalog:
            queues = current.of(catalog)
            if not all(judged.box in queues for judged in submission.verdicts):
                raise HTTPException(404, "There is no such box.")
            known = queues.classes(catalog)
            given = _in_known_spellings(submission.verdicts, known)
            kept = record(catalog, submission.rater, given, submission.view)
            view = submission.view or "audit"  # blind, unless it is known that it need not be
            cards = [card(catalog, verdict.box, submission.rater, view) for verdict in given]
        near = near_names([one.correction for one in given if one.correction], known)
        warnings = [how_to_merge(name, other, dataset) for name, other in near.items()]
        return {"boxes": cards, "kept": kept, "warnings": warnings}

    @app.get("/photo/{key}")
    def photo(request: Request, key: int, whole: bool = False) -> Response:
        with open_catalog(dataset) as catalog:
            box = one_box(catalog, key) if 0 <= key < 2**63 and key in current.latest else None
        if not box:
            raise HTTPException(404, "There is no such box.")
        if not box.crop.path.is_file():
            raise InputError(f"{box.crop.path} is gone. If the photos moved, run camit relink.")
        # The browser must ask each time: after a restart, this address may be another photo's.
        version = f'"{_digest(box.crop, box.faces, box.crop.path.stat().st_mtime_ns)}"'
        headers = {"Cache-Control": "private, no-cache", "ETag": version}
        if request.headers.get("if-none-match") == version:
            return Response(status_code=304, headers=headers)
        image = jpeg(picture(box, whole=whole), 85)
        return Response(image, headers=headers, media_type="image/jpeg")

    return app


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _file(request: Request) -> Response:
    path = _PAGE_FOLDER / _FILES[request.scope["path"]]
    return FileResponse(path, media_type=_TYPES[path.suffix], headers={"Cache-Control": "no-cache"})


def _in_known_spellings(judged: list[Judged], classes: list[str]) -> list[Verdict]:
    """A correction that differs from a class only in case or spacing is that class."""
    known = {name_key(name): name for name in (*classes, NONE)}
    verdicts = [Verdict(**one.model_dump()) for one in judged]
    return [
        verdict._replace(correction=known.setdefault(name_key(name), name))
        if (name := verdict.correction)
        else verdict
        for verdict in verdicts
    ]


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
