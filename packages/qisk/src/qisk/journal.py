"""A log of the calls since a state was saved, so that a killed process loses nothing.

Each save has a random token, and its journal lies beside the file as ``NAME.TOKEN.journal``. A
journal of another save is therefore never applied by mistake. Each line is a checksum, and a JSON
list of calls that count together or not at all. The model is deterministic, so doing them again
gives the same answers.
"""

import base64
import errno
import glob
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from ._shared.errors import InputError
from ._shared.state import writing_to

NEXT = "next journal"
JOURNALED: set[str] = set()  # the only methods that a journal can name
_ARRAY = "__array__"
_TOKEN_LENGTH = 12
_Method = TypeVar("_Method", bound=Callable[..., Any])


def journaled(method: _Method) -> _Method:
    """Log each call that succeeds, if its object has a `journal`. Its arguments are plain data."""

    @wraps(method)
    def logged(self: Any, *args: Any, **named: Any) -> Any:
        if self.journal is None:
            return method(self, *args, **named)
        call = _encode([method.__name__, args, named])
        result = method(self, *args, **named)
        self.journal.add(call)
        return result

    JOURNALED.add(method.__name__)
    return cast(_Method, logged)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return {
            _ARRAY: base64.b64encode(value.astype("<f8").tobytes()).decode(),
            "shape": value.shape,
        }
    if isinstance(value, np.generic):
        return value.item()
    name = type(value).__name__
    raise InputError(f"A {name} cannot be saved. Use text or numbers as names, labels and ids.")


_encode = json.JSONEncoder(default=_plain).encode


def _decode(node: dict[str, Any]) -> Any:
    if _ARRAY not in node:
        return node
    return np.frombuffer(base64.b64decode(node[_ARRAY]), "<f8").reshape(node["shape"]).astype(float)


def _checksum(text: bytes) -> bytes:
    return b"%08x " % zlib.crc32(text)


def _is_whole(line: bytes) -> bool:
    """Whether a line, less its last byte, starts with the checksum of the rest."""
    return line[:9] == _checksum(line[9:-1])


def journals_of(state: Path) -> list[Path]:
    state = state.resolve()
    return sorted(state.parent.glob(f"{glob.escape(state.name)}.{'?' * _TOKEN_LENGTH}.journal"))


class Journal:
    """The journal of one save of the file `state`. It is created by its first line.

    Attributes:
        gathers: Whether calls wait for `commit`. Otherwise each is written at once.
        owner: What holds the state's lock, which lasts as long as this journal.
    """

    def __init__(self, state: Path, token: str | None = None) -> None:
        self._state = state.resolve()
        self.token = token or uuid.uuid4().hex[:_TOKEN_LENGTH]
        self.path = self._state.with_name(f"{self._state.name}.{self.token}.journal")
        self.gathers = False
        self.owner: Any = None
        self._calls: list[str] = []
        self._exists = False

    def is_open_for(self, state: Path) -> bool:
        """Whether this journal's owner has held the lock of `state` all along."""
        return state == self._state and not self.owner.is_closed

    def add(self, call: str) -> None:
        self._calls.append(call)
        if not self.gathers:
            self.commit()

    def commit(self) -> None:
        """Write the calls. The system has them on return, so only a power cut can lose them."""
        if not self._calls:
            return
        if self.owner and self.owner.is_closed:
            raise InputError(f"Another model has taken over {self._state}. Load it again.")
        text = f"[{','.join(self._calls)}]".encode()
        with writing_to(self.path), self.path.open("ab", buffering=0) as file:
            if not self._exists and self._state.exists():  # it holds the same private rows
                self.path.chmod(self._state.stat().st_mode)
            size, line = file.tell(), _checksum(text) + text + b"\n"
            if file.write(line) < len(line):  # half a line would spoil the next
                file.truncate(size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._calls, self._exists = [], True

    def follow_with(self, later: "Journal") -> None:
        """Point to the journal of a save that has begun, in case that save never ends."""
        self._calls.append(_encode([NEXT, [later.token], {}]))
        self.commit()

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """The lines and their numbers. The last may have been cut short by a kill."""
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from enumerate(file, 1)

    def damaged(self, number: int) -> InputError:
        return InputError(
            f"{self.path} is damaged at line {number}. Use a whole copy; or delete that line and "
            "all after it, which loses what they hold."
        )

    def calls(self) -> Iterator[tuple[str, list[Any], dict[str, Any]]]:
        """All calls, and those of the journals that follow."""
        for number, line in self.lines():
            if not _is_whole(line):
                if line.endswith(b"\n"):
                    raise self.damaged(number)
                return  # it was cut short, so nobody has seen its answers
            for name, args, named in json.loads(line[9:-1], object_hook=_decode):
                if name == NEXT:
                    yield from Journal(self._state, args[0]).calls()
                elif name in JOURNALED:
                    yield name, args, named
                else:
                    raise self.damaged(number)
