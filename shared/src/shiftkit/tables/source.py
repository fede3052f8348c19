"""From a path or stdin to lines of text: unpacks, finds the encoding, and bounds line length."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ..errors import InputError

MAX_LINE = 4_000_000
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


def open_bytes(path: Path, stack: ExitStack) -> io.BufferedReader:
    """Open `path`, or stdin for ``-``. Compression is known by content, not by name."""
    raw: Any
    if str(path) == "-":
        raw = _stdin()
    elif path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    elif not path.exists():
        raise InputError(f"There is no file {path}.")
    else:
        raw = stack.enter_context(path.open("rb"))
    magic = raw.peek(10)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an Excel workbook. Save it as CSV.")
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
    except (*_DAMAGE, OSError, RuntimeError) as error:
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
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{path} is a spreadsheet workbook. Save it as CSV.")
    names = [n for n in names if not n.endswith("/") and not n.startswith(("__MACOSX", "."))]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Unpack it and name one.")
    return archive.open(names[0])


def text_lines(name: str, raw: io.BufferedReader) -> Iterator[str]:
    """Lines that end in ``\\n``, whatever the file's encoding and line ends."""
    head = raw.peek(4)[:256]
    encoding = next((codec for bom, codec in _BOMS if head.startswith(bom)), "utf-8")
    if encoding == "utf-8" and head.count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    text = io.TextIOWrapper(raw, encoding, errors)
    number, warned = 0, False
    try:
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise InputError(f"{name}, line {number}: longer than {MAX_LINE:,} characters.")
            if "\0" in line:
                raise InputError(f"{name}, line {number}: this is not a text file.")
            if not line.isascii():
                line = line.lstrip("\ufeff")
                if (legacy := _as_windows_text(line)) is not None:
                    line = legacy
                    if not warned:
                        warned = True
                        warnings.warn(
                            f"{name}, line {number} is not UTF-8 and was read as Windows-1252. "
                            "If letters look wrong, save the file as UTF-8.",
                            stacklevel=2,
                        )
            yield line.replace("\x1a", "")  # the end-of-file mark that DOS tools add
    except UnicodeError:
        raise InputError(f"{name} is not text in a known encoding. Save it as UTF-8.") from None
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged after line {number} ({error}).") from None
    finally:
        if not raw.closed:
            text.detach()  # closing is up to whoever opened it; stdin stays open


def _as_windows_text(line: str) -> str | None:
    try:
        line.encode()
    except UnicodeEncodeError:
        return line.encode(errors="surrogateescape").decode("cp1252", "replace")
    return None
