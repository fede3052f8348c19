"""Saves a session beside its model, and reads it back."""

import copy
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._shared.errors import InputError
from .._shared.tables import label_key
from ..model import Model, write_state
from ..table.schema import Schema
from .place import Place
from .session import Session
from .tally import Tally
from .tickets import Book, Ticket, pack, unpack


class Saver:
    """Packs and writes in a thread, so that a live stream's rows do not wait for the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pool = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def start(self, session: Session) -> None:
        """Begin to save the session as it is now."""
        assert isinstance(session.model, Model)
        self.wait()
        session.learn_joined()
        own = {
            "schema": asdict(session.schema),
            "settings": session.settings,
            "spellings": dict(session.spellings),
            "last_label": session.last_label,
            "served": session.served,
            "pending": pack(session.pending),
            "book": session.book.state_dict(),
            # Only the present file's place changes while the thread writes.
            "files": [*map(Place.plain, session.files[:-1]), copy.deepcopy(session.place.plain())],
        }
        state = session.model.state_dict(session=own)
        state["engine"] = copy.deepcopy(state["engine"])
        self._writing = self._pool.submit(write_state, self.path, state)

    def wait(self) -> None:
        """Return once the last save is on disk, or raise its error."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()


def load_session(path: Path, device: str) -> Session:
    model, more = Model.load(path, device=device)
    if "session" not in more:
        raise InputError(f"{path} was saved from Python and has no columns. Start a new state.")
    state = more["session"]
    if "book" not in state:
        _from_version_1(state, model)
    session = Session(Schema(**{**state["schema"], "notes": []}), state["settings"], model)
    session.spellings = state["spellings"]
    session.last_label = state["last_label"]
    session.served = state["served"]
    session.book.load_state_dict(state["book"])
    session.files = [
        Place(**{**place, "tally": Tally(**place["tally"])}) for place in state["files"]
    ]
    for ticket in unpack(state["pending"]):
        # A correction reaches a pending row through the book, so the two must hold one ticket.
        filed = session.book.labelled.get(ticket.name)
        session.pending.append(filed if filed and filed.serial == ticket.serial else ticket)
    return session


def _from_version_1(state: dict[str, Any], model: Model) -> None:
    """Version 1 kept no answers, hashed a file's labels with its rows, and told +1 from 1."""
    keys = {old: label_key(old, state["schema"]["decimal"]) for old in state["spellings"]}
    if len(set(keys.values())) < len(keys):  # classes that were learned apart cannot be merged
        keys = {old: old for old in keys}
    model.classes = {keys[str(old)]: k for old, k in model.classes.items()}
    state["spellings"] = {keys[old]: spelling for old, spelling in state["spellings"].items()}
    state["last_label"] = keys.get(state["last_label"])

    held = zip(state["held_X"], state["held_labels"], strict=True)
    state["pending"] = pack([Ticket("", 0, 0, 0, keys[label], x=x) for x, label in held])
    state["served"] = state["batch_rows"]
    state["book"] = Book().state_dict()
    state["settings"]["label_delay"] = 0
    for number, place in enumerate(state["files"], 1):
        place.update(number=number, hashes_cells=True)
        for score in (place["tally"]["ours"], place["tally"]["baseline"]):
            for part in ("total", "window"):
                score[part] = {keys[old]: counts for old, counts in score[part].items()}
