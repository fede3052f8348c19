"""Refuses, before any work, an output that would destroy something or cannot be written."""

import os
import re
import stat
import sys
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import IO

from .errors import InputError

# No table, state or report is a photo, so one under an output's name is an input or a mistake.
_PHOTO_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|mpo|png|webp|hei[cf]|hif|avif|gif|bmp|tiff?|p[pg]m|dng|cr[23]|nef|arw|raf|orf)"
)
_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftyp", re.DOTALL
)


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Fail if an output cannot be written, or would replace an input, a photo or another output.

    Files are told apart by what they are, not by name, so links and redirections are seen through.
    ``-`` is stdin among the inputs, and stdout among the outputs.
    """
    claimed: dict[Hashable, Path] = {}
    for path in filter(None, outputs):
        identity = _identity(path, sys.stdout)
        if identity is None:
            continue
        if identity in claimed:
            raise InputError(f"{path} is already another output of this run. Name another file.")
        claimed[identity] = path
    for source in filter(None, inputs if claimed else ()):
        if clash := claimed.get(_identity(source, sys.stdin)):
            raise InputError(f"{clash} is an input of this run. Name another file.")
    for path in filter(None, outputs):
        if str(path) != "-":
            _check_writable(path)


def _identity(path: Path, stream: IO[str]) -> Hashable | None:
    """What makes a file the same under any name. None for a device, a pipe or a folder."""
    try:
        status = os.fstat(stream.fileno()) if str(path) == "-" else path.stat()
    except (OSError, ValueError, AttributeError):  # it is not there yet, or the stream is replaced
        return None if str(path) == "-" else os.path.realpath(path)
    if not stat.S_ISREG(status.st_mode):
        return None
    # Some network drives number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(12)
        if _PHOTO_SUFFIX.fullmatch(path.suffix.lower()) or _PHOTO_START.match(start):
            raise InputError(f"{path} is a photo, and may be an input. Name another file.")
        # The mode is read too, since os.access lets the superuser write anything.
        if not os.access(path, os.W_OK) or not path.stat().st_mode & 0o222:
            raise InputError(f"{path} is read-only. Name another file, or allow writing to it.")
    elif path.exists():
        return
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")
