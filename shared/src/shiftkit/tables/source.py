"""From a path or stdin to bytes, unpacked if need be."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ..errors import InputError

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def open_bytes(path: Path, stack: ExitStack) -> io.BufferedReader:
    """Open `path`, or stdin for ``-``."""
    if str(path) == "-":
        return _stdin()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    return stack.enter_context(path.open("rb"))


def unpack(path: Path, raw: io.BufferedReader, stack: ExitStack) -> io.BufferedReader:
    """What an archive holds, or `raw` itself. Compression is known by content, not by name."""
    magic = raw.peek(10)
    if magic.startswith(b"\x28\xb5\x2f\xfd"):
        raise InputError(f"{path} is packed with zstd. Pipe it in: zstd -dc FILE | COMMAND -")
    unpacked: Any
    try:
        if magic.startswith(b"\x1f\x8b"):
            unpacked = gzip.GzipFile(fileobj=raw)
        elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
            unpacked = bz2.BZ2File(raw)
        elif magic.startswith(b"\xfd7zXZ"):
            unpacked = lzma.LZMAFile(raw)  # noqa: SIM115
        elif magic.startswith(b"PK\x03\x04"):
            unpacked = _only_member(path, raw)
        else:
            return raw
        buffered = stack.enter_context(io.BufferedReader(unpacked))
        buffered.peek(1)
    except (*DAMAGE, OSError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path} ({error}). Use a whole copy.") from None
    return buffered


def _stdin() -> Any:
    # A reader of our own: Python aborts at exit if a thread still waits on that of sys.stdin.
    try:
        return io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
    except OSError:  # it has been replaced, as in a notebook
        return io.BufferedReader(io.BytesIO(sys.stdin.buffer.read()))


def _only_member(path: Path, raw: IO[bytes]) -> IO[bytes]:
    if not raw.seekable():
        raise InputError("A zip archive cannot be read from a pipe. Name the file.")
    archive = zipfile.ZipFile(raw)
    names = archive.namelist()
    names = [n for n in names if not n.endswith("/") and not n.startswith(("__MACOSX", "."))]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Unpack it and name one.")
    return archive.open(names[0])
