"""``qisk serve``: a state's stream over HTTP. One thread answers, so requests keep their order."""

import asyncio
import gc
import json
import math
import time
import warnings
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    TypeAdapter,
    ValidationError,
)

from .._shared.console import say
from .._shared.errors import InputError
from .._shared.guard import Guard, listen, token_for
from .._shared.tables import NumberStyle, flatten, label_key, loose
from ..categories import is_missing, is_missing_label, plain_text
from ..classes import MAX_CLASSES
from ..core.hashing import row_key
from ..explanation import lacking, lacking_message
from ..features.columns import stacked
from ..features.dates import read_seconds
from ..served.rows import Row
from ..storage.file import StateFile
from ..table.parser import Label
from ..table.session import Session
from .live import SAVE_SECONDS, stopping_on_sigterm
from .prometheus import Latencies, exposition

TOKEN_VARIABLE = "QISK_TOKEN"
MAX_BODY = 2**20  # bytes
_Text = Annotated[str, Field(min_length=1, max_length=1000)]
_Number = StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: _Text | _Number | None = None
    features: dict[str, Any]


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")
    id: _Text | _Number
    label: _Text | StrictBool | _Number | None


class Service:
    """Answers and labels requests. Each method journals what it did before it returns."""

    def __init__(self, state: StateFile, session: Session) -> None:
        self.state, self.session, self.stream = state, session, session.stream
        self.latencies = Latencies()
        self.is_saved = True
        self.stream.features.style = NumberStyle()  # JSON writes numbers one way
        schema = session.schema
        known = [*self.stream.features.kinds, *filter(None, (schema.id, schema.target))]
        self._columns = {loose(str(name)): name for name in known}
        self._names = {str(name): name for name in known}

    def predict(self, questions: list[Question]) -> list[dict[str, Any]]:
        """Answer rows. One whose id is known gets its first answer again."""
        stream = self.stream
        notes: list[list[str]] = [[] for _ in questions]
        checked = [self._checked(q.features, own) for q, own in zip(questions, notes, strict=True)]
        times = list(map(self._time, checked))
        cells = [self._read(x, own) for x, own in zip(checked, notes, strict=True)]
        X = stacked(cells, len(stream.features.listed))
        rows: list[Row] = []
        for i, question in enumerate(questions):
            x = X[i : i + 1]
            row = None if question.id is None else stream.store.find(question.id)
            if row and row.key != row_key(x, 0):
                notes[i].append("This id came before with other features. This was its answer.")
            notes[i] += map(lacking_message, lacking(stream, x, set()))
            rows.append(row or stream.serve(x, [question.id], times[i : i + 1])[0])
        self.session.source.rows += len(rows)
        self._commit()
        return list(map(self._reply, questions, rows, notes))

    def label(self, answers: list[Answer]) -> list[dict[str, Any]]:
        """Give, correct or withdraw labels. Each reply says which, as ``--json`` counts them."""
        if any(each.label is not None and is_missing_label(each.label) for each in answers):
            raise InputError("A label must name a class, or be null to withdraw one.")
        texts = [None if each.label is None else plain_text(each.label) for each in answers]
        labels = [self.session.class_of(Label(label_key(t), t) if t else None) for t in texts]
        classes = self.stream.classes
        new = {label for label in labels if label is not None and classes.find(label) is None}
        if len(classes) + len(new) > MAX_CLASSES:
            raise InputError(f"These labels would make over {MAX_CLASSES:,} classes.")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            outcomes = self.stream.label(labels, [each.id for each in answers])
        self._commit()
        notes = {"warnings": sorted({str(each.message) for each in caught})} if caught else {}
        return [{"id": a.id, "outcome": o, **notes} for a, o in zip(answers, outcomes, strict=True)]

    def save(self) -> None:
        if not self.is_saved:
            self.state.start_save(self.stream)
            self.is_saved = True

    def _checked(self, given: dict[str, Any], notes: list[str]) -> dict[Hashable, Any]:
        """Return a request's features by the model's columns. One with none of them is refused."""
        x = {}
        for key, value in flatten(given, self._names).items():
            if (name := self._names.get(key)) is None:
                name = self._columns.get(loose(key))
                is_read = name is not None and str(name) not in given
                notes.append(
                    f"{key!r} was read as {name!r}." if is_read else f"{key!r} is no column."
                )
                if not is_read:
                    continue
            x[name] = value
        if all(is_missing(value) for name, value in x.items() if name in self.stream.features.used):
            columns = ", ".join(map(str, list(self.stream.features.used)[:20]))
            raise InputError(f"The features have a value for none of the model's: {columns}.")
        return x

    def _read(self, x: dict[Hashable, Any], notes: list[str]) -> list[float]:
        features = self.stream.features
        cells = features.read(x.keys(), x.values())
        notes += (f"{str(value)[:40]!r} does not fit {name!r}." for name, value in features.misfits)
        features.misfits.clear()
        return cells

    def _time(self, x: dict[Hashable, Any]) -> float:
        """Return the row's time: from the column that --time named, or else the present."""
        schema = self.session.schema
        if not schema.time:
            return time.time() if self.stream.silence else math.nan
        seconds = read_seconds(plain_text(x.get(schema.time, "")), schema.time_kind, NumberStyle())
        return math.nan if seconds is None else seconds

    def _reply(self, question: Question, row: Row, notes: list[str]) -> dict[str, Any]:
        names, is_answered = self.session.spellings, row.choice >= 0
        p = row.p.tolist() if is_answered and row.p is not None else []
        return {
            "id": question.id,
            "prediction": names[row.choice] if is_answered else None,
            "probabilities": dict(zip(names, p, strict=False)),
            **({"warnings": notes} if notes else {}),
        }

    def _commit(self) -> None:
        for notice in self.session.take_notices():
            say(json.dumps(notice))
        self.session.sync()
        self.state.commit(self.stream)
        self.is_saved = False


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def new_app(service: Service, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def saving(_: FastAPI) -> AsyncIterator[None]:
        async def now_and_then() -> None:
            while True:
                await asyncio.sleep(SAVE_SECONDS)
                try:
                    service.save()
                except OSError as error:  # the journals still hold everything
                    say(f"Warning: the state could not be saved ({error}).")

        task = asyncio.create_task(now_and_then())
        yield
        task.cancel()

    app = FastAPI(title="qisk", lifespan=saving, openapi_url=None)
    app.add_middleware(Guard, token=token, open_paths=["/health"], max_body=MAX_BODY)

    def route(path: str, kind: Any, handle: Callable[[list[Any]], list[dict[str, Any]]]) -> None:
        """Take one object or a list of them, whatever the request's content type says."""
        many = TypeAdapter(list[kind])

        async def endpoint(request: Request) -> Response:
            body = await request.body()
            began = time.perf_counter()
            is_list = body.lstrip().startswith(b"[")
            try:
                replies = handle(
                    many.validate_json(body) if is_list else [kind.model_validate_json(body)]
                )
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"][: 1 + is_list])) or "The body"
                return _json({"detail": f"{place}: {first['msg']}."}, 422)
            except InputError as error:
                return _json({"detail": str(error)}, 422)
            service.latencies.add(path, time.perf_counter() - began)
            return _json(replies if is_list else replies[0])

        app.add_route(path, endpoint, ["POST"])

    route("/predict", Question, service.predict)
    route("/label", Answer, service.label)

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok"})

    @app.get("/metrics")
    async def metrics() -> Response:
        text = exposition(service.session, service.latencies)
        return Response(text, media_type="text/plain; version=0.0.4")

    return app


def serve(path: Path, host: str, port: int) -> None:
    """Answer requests until Ctrl-C or SIGTERM, and then save the state."""
    token = token_for(host, TOKEN_VARIABLE)
    if not path.is_file():
        raise InputError(f"There is no state {path}. Make one with qisk run FILE --state {path}.")
    with stopping_on_sigterm(), StateFile(path) as state:
        session = Session.of(state.load())
        session.turn_to(None)
        session.start(f"qisk serve, {datetime.now():%Y-%m-%d %H:%M:%S}")
        session.stream.engine.prepare()
        state.commit(session.stream)
        service = Service(state, session)
        listener, address = listen(host, port)
        config = uvicorn.Config(new_app(service, token), log_level="warning", access_log=False)
        config.load()
        gc.freeze()  # a full collection of all that is loaded by now would hold up a row
        say(f"Serving {path} at {address}")
        try:
            uvicorn.Server(config).run([listener])
        finally:
            service.save()
