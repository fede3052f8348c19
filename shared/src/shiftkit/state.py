"""The one way to write files that must survive: atomic, versioned and locked.

A state file is an ``.npz`` archive. Its member ``__state__`` is a JSON tree in which each array
is replaced by the name of the member that holds it, so loading never unpickles anything.
"""

import json
import os
import shutil
import signal
import sys
import threading
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout

from .errors import InputError

_TREE = "__state__"
_ARRAY = "__array__"
# Characters of a file's name that its draft has, so that the draft's own is never too long.
_DRAFT_NAME = 50


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """Put this file's name on an OSError that has none, as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    if str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        return
    if path.exists() and not path.is_file():  # /dev/stdout and pipes cannot be replaced
        with writing_to(path), path.open("wb") as device:
            yield device
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{target.name[-_DRAFT_NAME:]}"
    for left in _earlier_drafts(target.parent).pop(stem, ()):
        with suppress(OSError):
            with left.open("rb") as old:
                _claim(old)  # fails if its writer is alive
            left.unlink()
    draft = target.with_name(f"{stem}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with writing_to(path), draft.open("wb") as file:
            with suppress(OSError):
                _claim(file)
            with suppress(OSError):  # a file that is private stays so
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            draft.replace(target)
        except PermissionError:
            draft.replace(kept := instead_of(target))
            if target.suffix == ".npz":  # the next run would go on from the old state
                raise InputError(f"Cannot replace {path}. Put {kept} in its place.") from None
    finally:
        draft.unlink(missing_ok=True)


def unused(path: Path) -> Path:
    """`path`, or if a file has that name, the first free one with a number."""
    paths = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    return next(found for found in paths if not found.exists())


def instead_of(held: Path) -> Path:
    """Where to write, with a warning, when Windows will not replace a file that is open."""
    other = unused(held.with_stem(f"{held.stem}.new"))
    message = f"{held} is held by another program, such as Excel. The new result is in {other}."
    warnings.warn(message, stacklevel=2)
    return other


@lru_cache(1024)
def _earlier_drafts(folder: Path) -> dict[str, list[Path]]:
    """What killed runs may have left, by file. A folder is listed once, however much is written."""
    drafts: dict[str, list[Path]] = {}
    for path in folder.glob(f".*.{'[0-9a-f]' * 8}.tmp"):
        drafts.setdefault(path.name.rsplit(".", 2)[0], []).append(path)
    return drafts


def _claim(draft: IO[bytes]) -> None:
    """Lock a draft until it is closed. Windows needs no lock: it never deletes an open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(draft, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a folder to fill, whose files move into `path` once all are written."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.tmp")
    with locked(draft), writing_to(path):
        shutil.rmtree(draft, ignore_errors=True)  # left by a run that was killed
        draft.mkdir()
        try:
            yield draft
            # One move, if nothing is there: a kill between several would leave half of the files.
            if path.exists() and path != Path.cwd():
                with suppress(OSError):
                    path.rmdir()
            if not path.exists():
                draft.replace(path)
                return
            for entry in sorted(draft.iterdir()):
                entry.replace(path / entry.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):
                draft.with_name(f".{draft.name}.lock").unlink()


@contextmanager
def locked(path: Path, *, wait: float = 0) -> Iterator[None]:
    """Be the only run that writes `path`. The system frees the lock if the process dies."""
    target = path.resolve()  # so that every link to it meets the same lock
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise InputError(f"Another run is using {path}. Wait for it to finish.") from None
    try:
        yield
    finally:
        lock.release()


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read every array of an ``.npz`` file, refusing pickled ones."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz file, or is cut short. Use a whole copy.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive.files if name}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which could run code. "
                "Save text as np.array(names, dtype=str)."
            ) from None
        raise InputError(f"{path} is damaged ({error}). Use a whole copy.") from None


def save_state(
    path: Path, state: Mapping[str, Any], *, kind: str, version: int, compress: bool = False
) -> None:
    """Write a tree of dicts, lists, JSON scalars and arrays. Tuples come back as lists."""
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"A {type(value).__name__} cannot be saved without pickling it.")
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {_ARRAY: name}

    tree = json.dumps({"kind": kind, "version": version, "state": state}, default=set_aside)
    arrays[_TREE] = np.frombuffer(tree.encode(), np.uint8)
    with atomic_write(path) as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)


def load_state(path: Path, *, kind: str, version: int) -> dict[str, Any]:
    """Read what `save_state` wrote. `version` is the newest that the caller understands."""
    arrays = read_arrays(path)
    try:
        tree = json.loads(
            arrays[_TREE].tobytes(),
            object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node,
        )
        found_kind, found_version, state = tree["kind"], int(tree["version"]), tree["state"]
    except (KeyError, ValueError, TypeError):
        raise InputError(f"{path} is not a {kind} file. Name another file.") from None
    if found_kind != kind:
        raise InputError(f"{path} is a {found_kind} file, not a {kind} file. Name another file.")
    check_version(path, found_version, version)
    return dict(state)


def check_version(path: Path, found: int, newest: int) -> None:
    """Refuse a format from the future rather than misread it."""
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {newest}. "
            "Upgrade the package."
        )


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back until the block ends, so that nothing is saved half updated."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
