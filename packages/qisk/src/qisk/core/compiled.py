"""Compiles functions with Numba, and caches them under a hash of all the code that they can hold.

Numba's own cache notices only a change to a function's file. A compiled function also holds the
constants and the functions of other files, which would go stale at an upgrade.
"""

import gc
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parents[1]
COMPILED_PARTS = ("alerts", "core", "served")


def source_hash(package: Path) -> str:
    """Return a hash of every file that compiled code can take a constant or a function from."""
    files = sorted(path for part in COMPILED_PARTS for path in (package / part).glob("*.py"))
    return hashlib.blake2b(b"\0".join(map(Path.read_bytes, files)), digest_size=8).hexdigest()


@cache
def cache_folder() -> Path | None:
    """Return the first of the usual folders that is writable. With none, nothing is cached."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    name = f"qisk-{source_hash(_PACKAGE)}"
    for place in (os.environ.get("NUMBA_CACHE_DIR"), _PACKAGE / "__pycache__", home):
        if place:
            with suppress(OSError):
                (folder := Path(place, name)).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def is_cached() -> bool:
    """Whether an earlier process has left compiled code for this version."""
    folder = cache_folder()
    return folder is not None and any(folder.rglob("*.nbi"))


@contextmanager
def no_collections() -> Iterator[None]:
    """Pause the garbage collector, which Numba's many small objects would set off all the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compiled(
    *, fastmath: bool | set[str] = False, inner: bool = False
) -> Callable[[_Function], _Function]:
    """`numba.njit`, with our cache. An `inner` function can be called only from compiled code.

    Write compiled functions as loops over scalars. Each array expression, reduction or assignment
    to a slice adds up to a second to a user's first run. They cannot allocate, so the caller gives
    them room: counting references to their many arrays would take longer than the arithmetic.
    """
    options = {
        "_nrt": False,
        "fastmath": fastmath,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
    }

    def decorate(function: _Function) -> _Function:
        if inner:
            return numba.njit(no_cpython_wrapper=True, **options)(function)
        folder = cache_folder()
        config: Any = numba.config
        usual = config.CACHE_DIR
        config.CACHE_DIR = str(folder)  # Numba reads it as the function is decorated
        try:
            return numba.njit(cache=folder is not None, **options)(function)
        finally:
            config.CACHE_DIR = usual

    return decorate
