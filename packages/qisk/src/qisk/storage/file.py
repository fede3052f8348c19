"""Reads and writes a stream's file, under the lock that every writer of it takes."""

import warnings
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

from .._shared.errors import InputError
from .._shared.state import load_state, locked, save_state
from ..journal import Journal, journals_of
from ..served.rows import hashable
from ..stream import Stream
from .migrations import migrate

_KIND = "qisk model"
_VERSION = 4


def load(path: Path, device: str = "cpu") -> Stream:
    """Read a state, and do again what its journal holds."""
    return _load(path, device)[0]


def _load(path: Path, device: str) -> tuple[Stream, str | None]:
    """Also returns the token of the state's journal, if that is empty and can be added to."""
    state = load_state(path, kind=_KIND, version=_VERSION)
    stream = Stream(**state["settings"], device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given the first time
        if "store" not in state:
            migrate(state, stream, path)
        else:
            stream.load_state_dict(state)
            for name, args, named in Journal(path, state["journal"]).calls():
                getattr(stream, name)(*hashable(args), **{k: hashable(v) for k, v in named.items()})
    stream.end_job()
    stream.take_alerts()
    return stream, state["journal"] if "store" in state and not journals_of(path) else None


def signature(path: Path) -> list[tuple[str, int, int]]:
    """What tells one version of a state and its journals from another."""
    found = []
    for each in (path, *journals_of(path)):
        with suppress(FileNotFoundError):
            status = each.stat()
            found.append((each.resolve().name, status.st_size, status.st_mtime_ns))
    return found


class StateFile:
    """The right to write a state, which lasts until `close` or until nothing refers to it.

    Args:
        path: The file.
        gathers: Whether its journal waits for `commit`.
        yields: Whether a later writer in this process may take over, as after a new `load`.
    """

    _yielding: ClassVar[weakref.WeakValueDictionary[Path, "StateFile"]] = (
        weakref.WeakValueDictionary()
    )

    def __init__(self, path: Path, *, gathers: bool = True, yields: bool = False) -> None:
        self.path = path
        self._gathers = gathers
        if earlier := self._yielding.pop(path.resolve(), None):
            earlier.close()
        stack = ExitStack()
        stack.enter_context(locked(path))
        self._unlock = weakref.finalize(self, stack.close)
        self._writing: Future[None] | None = None
        if yields:
            self._yielding[path.resolve()] = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_closed(self) -> bool:
        return not self._unlock.alive

    def load(self, device: str = "cpu") -> Stream:
        """Read the state. If it must be saved before more is journalled, it gets no journal."""
        stream, token = _load(self.path, device)
        stream.journal = self._new_journal(token) if token else None
        return stream

    def save(self, stream: Stream) -> None:
        """Write the whole state, and give the stream that save's empty journal."""
        self._wait()
        journal = self._new_journal()
        _write(self.path, stream.state_dict(), journal)
        stream.journal = journal

    def commit(self, stream: Stream) -> None:
        """Put on disk all that the stream has done."""
        if stream.journal is None:
            self.save(stream)
        else:
            stream.journal.commit()

    def start_save(self, stream: Stream) -> None:
        """Begin to write the whole state. A thread does that, so that rows need not wait."""
        if stream.journal is None:
            self.save(stream)
            return
        self._wait()
        journal = self._new_journal()
        stream.journal.follow_with(journal)
        stream.journal = journal
        pool = ThreadPoolExecutor(1)
        self._writing = pool.submit(_write, self.path, stream.state_dict(), journal)
        pool.shutdown(wait=False)

    def close(self) -> None:
        try:
            self._wait()
        finally:
            self._unlock()

    def _new_journal(self, token: str | None = None) -> Journal:
        journal = Journal(self.path, token)
        journal.gathers, journal.owner = self._gathers, self
        return journal

    def _wait(self) -> None:
        """Return once the last save is on disk, or raise its error."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def _write(path: Path, state: dict[str, Any], journal: Journal) -> None:
    state["store"]["rows"] = state["store"]["rows"].pack()
    try:
        save_state(
            path, state | {"journal": journal.token}, kind=_KIND, version=_VERSION, compress=True
        )
    except TypeError as error:
        raise InputError(f"{error} Use text or numbers as names, labels and ids.") from None
    for other in journals_of(path):
        if other != journal.path:
            other.unlink(missing_ok=True)
