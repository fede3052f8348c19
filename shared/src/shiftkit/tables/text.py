"""From bytes to lines of text, as they arrive."""

import codecs
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError, argument
from .source import DAMAGE

MAX_LINE = 4_000_000
AUTO = "auto"
_CHUNK = 65_536
# With every encoding to choose from, chardet takes short Western text for something else.
_LIKELY = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp932")
_assumed = AUTO


@contextmanager
def assuming_encoding(encoding: str | None) -> Iterator[None]:
    """Read tables and lists in this encoding while a command runs, unless a call names its own."""
    global _assumed
    before = _assumed
    _assumed = encoding or AUTO
    try:
        yield
    finally:
        _assumed = before


def text_lines(name: str, raw: io.BufferedReader, encoding: str | None = None) -> Iterator[str]:
    """Lines that end in ``\\n``, whatever the file's encoding and line ends."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number = 0
    rest = ""
    try:
        for text in _decoded(name, raw, encoding or _assumed):
            # \x1a is the end-of-file mark that DOS tools add.
            *lines, rest = (rest + newlines.decode(text.replace("\x1a", ""))).split("\n")
            for line in lines:
                number += 1
                yield _checked(name, number, line) + "\n"
            _checked(name, number + 1, rest)
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        number += 1 + before.count(b"\n")
        raise InputError(
            f"{name}, line {number}: this is not a text file in one encoding that could be told. "
            f"Name it with {argument('encoding')}, or save the file as UTF-8."
        ) from None
    except DAMAGE as error:
        raise InputError(f"{name} is damaged after line {number} ({error}).") from None
    if rest:
        yield _checked(name, number + 1, rest)


def _checked(name: str, number: int, line: str) -> str:
    if len(line) > MAX_LINE:
        raise InputError(f"{name}, line {number}: longer than {MAX_LINE:,} characters.")
    if "\0" in line:
        raise InputError(f"{name}, line {number}: this is not a text file.")
    return line.lstrip("\ufeff")  # files joined end to end each bring their own mark


def _decoded(name: str, raw: io.BufferedReader, encoding: str) -> Iterator[str]:
    """Text in pieces. Plain ASCII is the same in any encoding, so it is not shown to chardet."""
    decoder = None if encoding == AUTO else _decoder(encoding)
    while chunk := raw.read1(_CHUNK):
        if decoder is None and not (chunk.isascii() and b"\0" not in chunk):
            if not chunk[-1:].isascii():  # it may end in the middle of a character
                chunk += raw.readline(_CHUNK)
            decoder = _decoder(_detect(name, chunk))
        yield decoder.decode(chunk) if decoder else chunk.decode("ascii")
    if decoder:
        yield decoder.decode(b"", final=True)


def _detect(name: str, sample: bytes) -> str:
    import chardet

    encoding = chardet.detect(sample, include_encodings=_LIKELY)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf"):
        warnings.warn(
            f"{name} is not UTF-8 and was read as {encoding}. "
            f"If letters look wrong, name its encoding with {argument('encoding')}.",
            stacklevel=2,
        )
    return encoding


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "".encode(encoding)  # refuses codecs that are not for text, such as zlib
    except (LookupError, UnicodeError):
        raise InputError(
            f"There is no encoding {encoding!r}. Use a name such as utf-8, cp1251 or shift_jis."
        ) from None
    return codecs.getincrementaldecoder(encoding)()
