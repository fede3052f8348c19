"""The review page's server. It serves the page's own files and a source's pictures, no more."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, Literal

import uvicorn
from fastapi import Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import AfterValidator, BaseModel, Field

from ..console import say
from ..errors import InputError
from ..guard import COOKIE, Guard, cookie_for, is_same, listen
from ..names import NameIndex, clean_name, near_names
from ..vision.images import jpeg
from .log import Entry
from .source import DISPUTE, Source

_FOLDER = Path(__file__).with_name("page")
_FILES = {"/": "index.html", **{f"/{file.name}": file.name for file in _FOLDER.glob("*.*s")}}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}

Name = Annotated[str, Field(max_length=200, pattern=r"\S"), AfterValidator(clean_name)]
Rater = Annotated[Name, AfterValidator(str.casefold)]


class Change(BaseModel):
    """The fields of an `Entry` that differ within a step."""

    subject: str
    kind: Literal["verdict", "pass", "withdrawal"]
    shown: str
    label: Name | None = None


class Step(BaseModel):
    """One action of a rater.

    Attributes:
        tab: Names the browser's tab, and `number` counts its steps. A step may be sent again.
        since: The log's length when the cards were fetched.
        is_new: Whether the rater has chosen to make a class.
    """

    rater: Rater
    queue: str
    tab: Annotated[str, Field(pattern=r"^\w{1,40}$")]
    number: int
    since: Annotated[int, Field(ge=0, lt=2**63)]
    changes: Annotated[list[Change], Field(min_length=1)]
    is_new: bool = False


def take(source: Source, step: Step) -> str:
    """Log a step, unless it would replace a verdict that the rater has not seen. Returns a note."""
    name, later = f"{step.tab}:{step.number}", source.since(step.since)
    if any(entry.step == name for entry in later):
        return ""
    replaced = {change.subject for change in step.changes if change.kind != "pass"}
    rivals = {"ruling"} if step.queue == DISPUTE else {"verdict"}
    for entry in later:
        is_rival = entry.kind in rivals and (entry.rater == step.rater or step.queue == DISPUTE)
        if is_rival and entry.subject in replaced and not entry.step.startswith(f"{step.tab}:"):
            raise InputError("This card has a newer verdict, given in another tab.")

    overview = source.overview(step.rater)
    known = [*overview.classes, *overview.others]
    index = NameIndex(known)
    named = {c.label for c in step.changes if c.label and c.label != c.shown}
    if (new := [label for label in named if not index.get(label)]) and not step.is_new:
        raise InputError(f"There is no class {new[0]!r} any more.")
    is_ruling = step.queue == DISPUTE
    entries = []
    for change in step.changes:
        label = index.get(change.label) or change.label if change.label in named else change.label
        kind = "ruling" if is_ruling else change.kind
        entries.append(
            Entry(change.subject, step.rater, kind, change.shown, label, step.queue, name)
        )
    source.append(entries)
    typos = near_names(new, known).items()
    return " ".join(f"{a} is close to {b}. If it is a typo, undo or merge it." for a, b in typos)


def make_app(source: Source, token: str | None = None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token, open_paths=[*_FILES, "/api/login"])
    for error in (InputError, OSError):
        app.add_exception_handler(error, lambda _, e: JSONResponse({"detail": str(e)}, 409))
    for route in _FILES:
        app.get(route)(_file)
    turn = Lock()

    def check(identity: str) -> None:
        # A browser keeps a tab and its pictures when another data set is served on the same port.
        if identity != source.identity:
            raise HTTPException(412, "Other photos are served here now. Load the page again.")

    @contextmanager
    def alone(identity: str) -> Iterator[None]:
        check(identity)
        with turn:
            yield

    @app.post("/api/login")
    def login(given: Annotated[str, Body(embed=True, alias="token")], response: Response) -> None:
        if not (token and is_same(given, token)):
            raise HTTPException(401, "That is not the token.")
        response.set_cookie(COOKIE, cookie_for(token), httponly=True, samesite="strict")

    @app.get("/api/source")
    def about() -> dict[str, Any]:
        names = ("identity", "default_rater", "can_flag", "for_all_parts")
        return {name: getattr(source, name) for name in names}

    @app.get("/api/{identity}/overview")
    def overview(identity: str, rater: Rater) -> Response:
        with alone(identity):
            return _json(source.overview(rater))

    @app.get("/api/{identity}/cards")
    def cards(
        identity: str, rater: Rater, queue: str, start: Annotated[int, Query(ge=0, lt=2**31)] = 0
    ) -> Response:
        with alone(identity):
            return _json({"since": source.length(), "cards": source.cards(rater, queue, start)})

    @app.post("/api/{identity}/steps")
    def steps(identity: str, step: Step) -> str:
        with alone(identity):
            return take(source, step)

    @app.post("/api/{identity}/undo")
    def undo(identity: str, rater: Annotated[Rater, Body(embed=True)]) -> dict[str, str]:
        with alone(identity):
            if not (entries := source.last_step(rater)):
                raise InputError("There is nothing to undo.")
            source.append([entry._replace(kind="undo") for entry in entries])
            return {"queue": entries[0].queue, "subject": entries[0].subject}

    @app.post("/api/{identity}/rename")
    def rename(identity: str, old: Annotated[str, Body()], new: Annotated[Name, Body()]) -> None:
        with alone(identity):
            source.rename(old, new)

    @app.post("/api/{identity}/action")
    def action(identity: str) -> str:
        with alone(identity):
            return source.act()

    @app.get("/api/{identity}/picture/{subject}")
    def picture(identity: str, subject: str, whole: bool = False) -> Response:
        check(identity)
        image = jpeg(source.picture(subject, whole=whole), 85)
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(image, headers=headers, media_type="image/jpeg")

    return app


def _json(value: object) -> Response:
    """As ASCII, since a file's name may hold bytes that are no text."""
    return Response(json.dumps(value, default=vars), media_type="application/json")


def _file(request: Request) -> Response:
    path = _FOLDER / _FILES[request.scope["path"]]
    return FileResponse(path, media_type=_TYPES[path.suffix], headers={"Cache-Control": "no-cache"})


def serve(source: Source, host: str, port: int, token: str | None) -> None:
    """Serve until Ctrl-C."""
    listener, address = listen(host, port)
    config = uvicorn.Config(make_app(source, token), log_level="warning", access_log=False)
    say(f"Review at {address} (Ctrl-C stops; every verdict is saved)")
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
